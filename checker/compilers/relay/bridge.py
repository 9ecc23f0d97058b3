"""Our end of the worker that runs TVM in another Python."""

from __future__ import annotations

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Final, NamedTuple

from ....spec.errors import InputError

# Without the first, TVM tries to download tuning logs. Its threads would not survive a fork.
ENVIRONMENT: Final = {"TOPHUB_LOCATION": "NONE", "TVM_NUM_THREADS": "1", "TVM_BACKTRACE": "0"}

HOW_TO_GET_IT: Final = (
    "--subject relay needs --python PATH: the Python of an environment with TVM 0.19 or older "
    "(later versions have no Relay; for those, use --subject relax)"
)
_OUTPUT_KEPT: Final = 4000
_DETAIL_KEPT: Final = 300


class Step(NamedTuple):
    """Python that reads or sets `mod`. With `show`, its answer has the module's text.

    With `only_if_changed` too, that is empty if the step left the module as it was.
    """

    code: str
    show: bool = False
    only_if_changed: bool = False


@dataclass(frozen=True)
class Answer:
    """`complaint` is None if the step succeeded."""

    text: str = ""
    complaint: str | None = None


class Bridge:
    """One worker per process of ours, started on first use."""

    def __init__(self, python: str) -> None:
        self.python = python
        self._owner: int | None = None
        self._facts: dict[str, Any] = {}

    @property
    def facts(self) -> dict[str, Any]:
        """TVM's `version`, `operators`, `differentiable` operators, and `passes` with their docstrings."""
        if not self._facts:
            self.start()
        return self._facts

    def start(self) -> None:
        if self._owner == os.getpid() and self._worker.poll() is None:
            return
        self._output = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        try:
            self._worker: subprocess.Popen[bytes] = subprocess.Popen(
                [self.python, str(Path(__file__).with_name("worker.py"))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._output,
                env={**os.environ, **ENVIRONMENT},
            )
        except OSError as error:
            raise InputError(f"cannot run {self.python}: {error.strerror}", notes=[HOW_TO_GET_IT]) from None
        self._owner = os.getpid()
        greeting = self._receive()
        if "version" not in greeting:
            reason = greeting.get("error") or self._printed().strip() or "it gave no answer"
            self.stop()
            raise InputError(f"{self.python} cannot import tvm.relay: {reason}", notes=[HOW_TO_GET_IT])
        self._facts = greeting

    def stop(self) -> None:
        if self._owner == os.getpid():
            self._owner = None
            # Its child ends too, when it finds its input closed.
            self._worker.kill()
            with suppress(OSError), self._worker, self._output:
                pass

    def ask(self, program: str, steps: Sequence[Step]) -> list[Answer]:
        """An answer for each step, up to the first that fails."""
        self.start()
        self._output.truncate(self._output.seek(0))
        request = {"program": program, "steps": [step._asdict() for step in steps]}
        answers: list[Answer] = []
        try:
            self._send(request)
            while len(answers) < len(steps) and not (answers and answers[-1].complaint):
                answers.append(self._answer(self._receive()))
        except BaseException:
            self.stop()
            raise
        return answers

    def _send(self, request: dict[str, Any]) -> None:
        assert self._worker.stdin is not None
        with suppress(BrokenPipeError):
            self._worker.stdin.write(json.dumps(request).encode() + b"\n")
            self._worker.stdin.flush()

    def _receive(self) -> dict[str, Any]:
        assert self._worker.stdout is not None
        for line in self._worker.stdout:
            # A wrapper script or a site hook may print before the worker has its channel.
            with suppress(ValueError):
                if isinstance(fields := json.loads(line), dict):
                    return fields
        self._worker.wait()
        return {"died": "an unknown cause"}

    def _answer(self, fields: dict[str, Any]) -> Answer:
        if "died" in fields:
            return Answer(complaint=f"TVM died of {fields['died']}")
        if "error" in fields:
            return Answer(complaint=cause_of(fields["error"], self._printed()))
        return Answer(fields["text"] or "")

    def _printed(self) -> str:
        return os.pread(self._output.fileno(), _OUTPUT_KEPT, 0).decode(errors="replace")


@cache
def bridge_to(python: str) -> Bridge:
    """All subjects in one environment share a worker."""
    return Bridge(python)


def cause_of(error: str, printed: str) -> str:
    """TVM's exception or, if that points to them, its diagnostics. The first line quotes no program."""
    plain = re.sub(r"\x1b\[[0-9;]*m", "", printed)
    if "diagnostic" in error.lower():
        reported = re.search(r"(?m)^error: (.+)", plain) or re.search(r"(?m)^(?!note|\[)(\S.+)", plain)
        return reported[1].strip() if reported else "TVM reported an error, and printed no reason"
    # An exception from C++ holds a traceback, then its type and message again.
    own_message = (
        re.sub(r"(?m)\A.*Traceback.*\n|^ +(?:\[bt\]|File |\d+: |at ).*\n?", "", error).strip() or error
    )
    headline, *details = re.split(r" is false:| \(\S+ vs\. \S+\) :|\n", own_message, maxsplit=1)
    return "\n".join([headline.rstrip(": "), " ".join("".join(details).split())[:_DETAIL_KEPT]]).strip()
