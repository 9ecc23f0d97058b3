"""A shell command as the test: a candidate fails if the command ends on it as it did on the original."""

from __future__ import annotations

import re
import shlex
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Final, NamedTuple

from ...spec.errors import InputError
from ..sandbox.shell import NOT_STARTED, ending, process_group
from ..subjects.messages import gist

_OUTPUT_READ: Final = 1 << 20


class CommandResult(NamedTuple):
    """`status` is None after a timeout. `marker` is the output that tells one failure from another."""

    status: int | None
    marker: str

    def __str__(self) -> str:
        if self.status is None:
            return "did not finish in time"
        how = ending(self.status)
        return f"{how} and printed `{self.marker}`" if self.marker else how


class CommandTest:
    """`{}` in `command` stands for the path of a file that holds the candidate, and ends in `suffix`.

    `original` is the text of the failing program, and `empty` that of one with nothing in it.

    The exit status must stay the same. So must a match for `pattern` in the output or, without a pattern,
    a failing command's last line on standard error, apart from numbers and names.
    """

    def __init__(
        self,
        command: str,
        original: str,
        empty: str,
        suffix: str,
        *,
        timeout: float,
        pattern: str | None = None,
    ) -> None:
        if "{}" not in command:
            raise InputError("the test command needs a {} where the program's path goes")
        try:
            self._pattern = None if pattern is None else re.compile(pattern, re.MULTILINE)
        except re.error as error:
            raise InputError(f"`{pattern}` is not a regular expression: {error}") from None
        self._command = command
        self._name = f"candidate{suffix}"
        self._timeout = timeout
        self.ending = self._run(original)
        self._require_a_failure(empty)

    def __call__(self, candidate: str) -> bool:
        return self._run(candidate) == self.ending

    def _require_a_failure(self, empty: str) -> None:
        if self.ending.status in NOT_STARTED:
            raise InputError(f"the test command cannot be run: it {self.ending}")
        if self._pattern and not self.ending.marker:
            raise InputError(f"the test command prints nothing that matches `{self._pattern.pattern}`")
        if self(empty):
            raise InputError(
                "the program does not fail the test: "
                f"the command {self.ending}, as it did for an empty program"
            )

    def _run(self, text: str) -> CommandResult:
        with tempfile.TemporaryDirectory(prefix="relayspec-") as folder:
            program, output, errors = (Path(folder, name) for name in (self._name, "output", "errors"))
            program.write_text(text, encoding="utf-8")
            status = self._status(program, output, errors)
            printed, error_text = (_tail(each).replace(folder, "") for each in (output, errors))
        if self._pattern:
            return CommandResult(
                status, self._pattern.pattern if self._pattern.search(printed + error_text) else ""
            )
        lines = [line for line in error_text.splitlines() if re.search(r"\w", line)]
        return CommandResult(status, gist(lines[-1]) if status and lines else "")

    def _status(self, program: Path, output: Path, errors: Path) -> int | None:
        line = self._command.replace("{}", shlex.quote(str(program)))
        with (
            output.open("wb") as out,
            errors.open("wb") as err,
            process_group(line, stdin=subprocess.DEVNULL, stdout=out, stderr=err) as process,
            suppress(subprocess.TimeoutExpired),
        ):
            return process.wait(self._timeout)
        return None


def _tail(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _OUTPUT_READ))
        return file.read().decode(errors="replace")
