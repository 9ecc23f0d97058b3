"""`pytest --relayspec`: watching TVM during each test, and reporting at the end.

Verdicts travel on pytest's own reports, so they reach the main process under pytest-xdist too.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Generator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Final

import pytest

from ..checker.findings import load_findings
from ..checker.findings.encoding import Json
from ..checker.reports.report import Report
from ..checker.watch import Collector, Judged, Watcher
from ..checker.watch.judging import WatchSettings
from ..checker.watch.watcher import require_tvm_is_installed, writable_folder
from ..spec.errors import RelayError
from .reporting import Destinations

# The attribute of a test's report that holds its verdicts.
_VERDICTS: Final = "relayspec_verdicts"


def register(config: pytest.Config, marker: str) -> None:
    option = config.option
    try:
        require_tvm_is_installed()
        if not hasattr(config, "workerinput"):
            config.pluginmanager.register(_Reporting(_destinations(config)), "relayspec-reporting")
        settings = WatchSettings(
            option.relayspec_prove,
            option.relayspec_patience or WatchSettings.patience,
            writable_folder(option.relayspec_save_corpus),
            load_findings(option.relayspec_known) if option.relayspec_known else (),
        )
        config.pluginmanager.register(_Watching(config, marker, settings), "relayspec-watching")
    except RelayError as error:
        raise pytest.UsageError(f"relayspec: {error}") from None


def _destinations(config: pytest.Config) -> Destinations:
    names = ("save", "known", "write_known", "html", "junit", "json")
    given: dict[str, Path | None] = {name: getattr(config.option, f"relayspec_{name}") for name in names}
    given["save"] = None if config.option.relayspec_no_save else given["save"] or Path("relayspec-findings")
    if Path("-") in given.values():
        raise pytest.UsageError("relayspec: standard output is pytest's; name a file")
    # Absolute, since a test may change the working directory.
    destinations = Destinations(**{name: path and path.absolute() for name, path in given.items()})
    pytest_report = getattr(config.option, "xmlpath", None)
    if pytest_report and Path(pytest_report).absolute() in vars(destinations).values():
        raise pytest.UsageError(f"relayspec: --junitxml writes to {pytest_report} too; name two files")
    destinations.require_usable(each.partition("::")[0] for each in config.args if not Path(each).is_dir())
    return destinations


class _Watching:
    """The part that runs where the tests do. A test's passes are checked after its teardown."""

    def __init__(self, config: pytest.Config, marker: str, settings: WatchSettings) -> None:
        self.marker = marker
        self.verdicts: list[Judged] = []
        self.from_collection: list[Judged] = []
        self.watcher = Watcher(self.verdicts.extend, settings)
        stack = ExitStack()
        stack.enter_context(self.watcher.watching())
        config.add_cleanup(stack.close)

    def _take_verdicts(self) -> list[Judged]:
        self.watcher.flush()
        taken = list(self.verdicts)
        self.verdicts.clear()
        return taken

    def _exemption(self, item: pytest.Item) -> str | None:
        if (mark := item.get_closest_marker(self.marker)) is None:
            return None
        reason = mark.kwargs.get("reason", mark.args[0] if mark.args else "")
        if not isinstance(reason, str) or not reason.strip():
            raise pytest.UsageError(f'{item.nodeid}: say why, as in @pytest.mark.{self.marker}(reason="...")')
        return reason

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        self.watcher.origin = collector.nodeid

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        for item in items:
            self._exemption(item)
        self.from_collection = self._take_verdicts()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self.watcher.origin, self.watcher.paused = item.nodeid, self._exemption(item) is not None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if call.when == "teardown":
            payload = {
                "test": [each.to_json() for each in self._take_verdicts()],
                "collection": [each.to_json() for each in self.from_collection],
                "exemption": self._exemption(item),
            }
            self.from_collection = []
            setattr(report, _VERDICTS, json.dumps(payload))
        return report


class _Reporting:
    """The part that runs in pytest's main process."""

    def __init__(self, destinations: Destinations) -> None:
        self.destinations = destinations
        known = load_findings(destinations.known) if destinations.known else []
        self.collector = Collector(known, destinations.save)
        self.has_collection = False
        self.exemptions: Counter[str] = Counter()
        self.report: Report | None = None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not hasattr(report, _VERDICTS):
            return
        payload: Json = json.loads(vars(report).pop(_VERDICTS))
        # Every xdist worker collects the tests, and so applies the passes at the top of their files.
        verdicts = payload["test"] + ([] if self.has_collection else payload["collection"])
        self.has_collection |= bool(payload["collection"])
        self.collector.add(map(Judged.from_json, verdicts))
        if payload["exemption"]:
            self.exemptions[payload["exemption"]] += 1

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        self.collector.notes += [f"exempt: {reason} ({count:,})" for reason, count in self.exemptions.items()]
        finished = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        report = self.collector.report(interrupted=not finished or bool(session.shouldfail))
        problems = self.destinations.write_files(report)
        self.report = replace(report, notes=[*report.notes, *(f"error: {each}" for each in problems)])
        if exitstatus == pytest.ExitCode.OK and (report.findings or problems):
            session.exitstatus = (
                pytest.ExitCode.TESTS_FAILED if report.findings else pytest.ExitCode.USAGE_ERROR
            )

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.report:
            terminalreporter.section("relayspec", red=bool(self.report.findings))
            terminalreporter.write_line(str(self.report))
