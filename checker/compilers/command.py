"""Any program that reads Relay text and writes Relay text."""

from __future__ import annotations

import shlex
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE
from typing import Final

from ...spec.errors import InputError, ParseError, Unsupported
from ...spec.module import Module
from ...spec.text import parse
from ..sandbox.shell import NOT_STARTED, ending, process_group
from ..sandbox.worker import in_worker
from ..subjects.compiler import Compiler
from ..subjects.failure import Crash, Malformed
from ..subjects.subject import Description, ModulePass, Subject

__all__ = ["Command", "rebuild", "select"]

# The status with which a command says that a program is outside what it supports, as for Automake's tests.
UNSUPPORTED_STATUS: Final = 77

_FILE: Final = "{}"
_SECONDS_TO_START: Final = 2.0
_KILLED_BY_SIGNAL: Final = 128
_SHOWN_LINES: Final = 6


class _CommandCompiler(Compiler):
    outside = True
    patience = 20.0


class Command(ModulePass):
    """A shell command. It gets the program on standard input, or as a file wherever it says `{}`."""

    compiler = _CommandCompiler()

    def __init__(self, command: str) -> None:
        if not command.strip():
            raise InputError("--command needs a shell command that reads and writes Relay text")
        self.name = self.command = command

    def description(self) -> Description:
        return {"kind": "command", "command": self.command}

    def transform(self, module: Module) -> Module:
        done = self.execute(str(module))
        said = _last_lines(done.stderr)
        if done.returncode == UNSUPPORTED_STATUS:
            raise Unsupported(said[-1] if said else "the command refused it")
        if done.returncode:
            # Findings are told apart by the first line, and a complaint's last line usually says the most.
            headline = f"the command {_ending(done.returncode)}"
            raise Crash(f"{headline}: {said[-1]}" if said else headline, notes=said[:-1])
        try:
            return parse(done.stdout, name="<output>", operators=module.operators)
        except ParseError as error:
            raise Malformed(f"the output does not parse: {error.message}", error.span) from None

    def execute(self, text: str, timeout: float | None = None) -> subprocess.CompletedProcess[bytes]:
        if _FILE not in self.command:
            return _run(self.command, text.encode(), timeout)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "program.relay")
            path.write_text(text, encoding="utf-8")
            line = self.command.replace(_FILE, shlex.quote(str(path)))
            return _run(line, b"", timeout)


def _run(line: str, given: bytes, timeout: float | None) -> subprocess.CompletedProcess[bytes]:
    """In a worker it stays in the worker's process group, and ends with the worker."""
    if timeout is None and in_worker():
        return subprocess.run(line, shell=True, input=given, capture_output=True)
    with process_group(line, stdin=PIPE, stdout=PIPE, stderr=PIPE) as process:
        output, errors = process.communicate(given, timeout)
    return subprocess.CompletedProcess(line, process.returncode, output, errors)


def _last_lines(output: bytes) -> list[str]:
    return [line for line in output.decode(errors="replace").splitlines() if line.strip()][-_SHOWN_LINES:]


def _ending(status: int) -> str:
    """The shell reports a child's signal as a status."""
    number = status - _KILLED_BY_SIGNAL
    return ending(-number if number in set(signal.Signals) else status)


def select(passes: str | None, *, command: str = "", **others: str) -> list[Subject]:
    if passes or others:
        raise InputError("--command takes neither passes nor --python; put them in the command")
    subject = Command(command)
    # A command that is still running has started, which is all that is asked here.
    with suppress(subprocess.TimeoutExpired):
        done = subject.execute("def @main(%x: float32) -> float32 {\n  %x\n}\n", _SECONDS_TO_START)
        if done.returncode in NOT_STARTED:
            raise InputError(f"cannot run `{command}`", notes=_last_lines(done.stderr))
    return [subject]


def rebuild(description: Description) -> Subject:
    return Command(description["command"])
