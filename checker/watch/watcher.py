"""Watching TVM: recording its passes while other code runs, and checking them afterwards."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Final

from ...spec.errors import InputError
from ..findings import load_findings
from ..findings.files import require_writable
from ..reports.report import Report
from .application import Application
from .collector import Collector
from .import_hook import after_import
from .judging import Judged, WatchSettings, judge

# Recorded modules take memory, so a long run is checked in parts.
_MOST_PENDING: Final = 500


class Watcher:
    """While it is `watching`, it records passes under the name `origin`, or none at all if `paused`.

    `flush` checks what was recorded, and gives the verdicts to `on_verdicts`.
    """

    def __init__(self, on_verdicts: Callable[[list[Judged]], None], settings: WatchSettings) -> None:
        if not hasattr(os, "fork"):
            raise InputError("watching TVM needs fork, which this system lacks")
        self.on_verdicts = on_verdicts
        self.settings = settings
        self.origin = ""
        self.paused = False
        self.pending: list[Application] = []

    @contextmanager
    def watching(self) -> Iterator[None]:
        """TVM is not imported for this: the watched code may have to set its environment first."""
        with ExitStack() as stack:

            def install() -> None:
                from .recorder import Recorder

                stack.enter_context(Recorder(self._add, lambda: self.origin).installed())

            stack.enter_context(after_import("tvm", install))
            yield

    def _add(self, applications: list[Application]) -> None:
        if not self.paused:
            self.pending += applications
        if len(self.pending) > _MOST_PENDING:
            self.flush()

    def flush(self) -> None:
        applications, self.pending = self.pending, []
        if applications:
            # Here, so that each forked process does not import it again.
            importlib.import_module("..compilers.relax.stages", __package__)
            self.on_verdicts(judge(applications, self.settings))


@contextmanager
def watch_tvm(
    *,
    known: str | os.PathLike[str] | None = None,
    save: str | os.PathLike[str] | None = None,
    save_corpus: str | os.PathLike[str] | None = None,
    prove: bool = False,
    patience: float = WatchSettings.patience,
) -> Iterator[Report]:
    """Check every Relax pass that TVM applies inside the block. The report is filled in when the block ends.

    `known`, `save` and `prove` are as for `check`. `patience` is the seconds that checking one application
    may take. The modules that passes changed are saved in the folder `save_corpus`, for `check`'s `corpus`.
    """
    require_tvm_is_installed()
    collector = Collector([] if known is None else load_findings(known), writable_folder(save))
    settings = WatchSettings(prove, patience, writable_folder(save_corpus), collector.listed)
    watcher, report = Watcher(collector.add, settings), Report(watched=True)
    interrupted = False
    try:
        with watcher.watching():
            yield report
    except KeyboardInterrupt:
        interrupted = True
        raise
    finally:
        try:
            if not interrupted:
                watcher.flush()
        except KeyboardInterrupt:
            interrupted = True
            raise
        finally:
            vars(report).update(vars(collector.report(interrupted=interrupted)))


def writable_folder(path: str | os.PathLike[str] | None) -> Path | None:
    """The path made absolute, since the watched code may change the working directory."""
    if path is None:
        return None
    require_writable(Path(path), directory=True)
    return Path(path).absolute()


def require_tvm_is_installed() -> None:
    if find_spec("tvm") is None:
        raise InputError('watching TVM needs TVM: pip install "relayspec[tvm]"')
