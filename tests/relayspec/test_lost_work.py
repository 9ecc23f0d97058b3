"""No finding, list or input is lost."""

import errno
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

import relayspec as rs
from relayspec.checker.findings import storage
from relayspec.cli import main

PROGRAM = "def @main(%x: int32, %y: int32) { %x + %y }"
PASS = """
from relayspec.syntax import OpCall, map_nodes
def run(module):
    return map_nodes(module, lambda n: OpCall({!r}, n.args) if getattr(n, "op", "") == "add" else n)
"""
ONE = ("--corpus", "t.relay", "--programs", "1", "--jobs", "1")
RELAYSPEC = (sys.executable, "-m", "relayspec")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("t.relay").write_text(PROGRAM)
    Path("p.py").write_text(PASS.format("subtract"))


def relayspec(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def test_two_passes_with_one_name_get_two_folders():
    Path("q.py").write_text(PASS.format("subtract"))
    for address in ("p.py:run", "q.py:run", "q.py:run"):
        assert relayspec("check", address, *ONE).exit_code == 1
    saved = rs.load_findings("relayspec-findings")
    assert sorted(each.subjects[0]["address"] for each in saved) == ["p.py:run", "q.py:run"]


def test_campaigns_that_share_a_directory_keep_each_others_findings():
    (finding,) = rs.check("p.py:run", corpus="t.relay", programs=1, jobs=1).findings
    first, second = storage.FindingsDirectory(Path("saved")), storage.FindingsDirectory(Path("saved"))
    first.update([finding], final=False)
    (kept,) = second.update([finding], final=True)
    first.update([], final=True)
    assert list(Path("saved").iterdir()) == [kept.folder]


def test_a_finding_that_cannot_be_saved_is_still_printed(monkeypatch):
    def disk_full(path, text):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(storage, "write_through", disk_full)
    result = relayspec("check", "p.py:run", *ONE)
    assert result.exit_code == 1
    assert "differs in run" in result.stdout
    assert "not saved" in result.stdout
    assert "saved: relayspec" not in result.stdout


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_report_that_cannot_be_written_does_not_stop_the_others():
    result = relayspec("check", "p.py:run", *ONE, "--junit", "/dev/full", "--html", "r.html")
    assert (result.exit_code, Path("r.html").exists()) == (1, True)
    assert "No space" in result.stderr
    assert relayspec("check", "dce", *ONE, "--junit", "/dev/full").exit_code == 2


@pytest.mark.parametrize(
    "command",
    [
        "reduce t.relay p.py:run -o p.py",
        "reduce t.relay p.py:run -o link",
        "reduce t.relay --predicate p.py:run -o p.py",
        "reduce t.relay dce -i inputs.json -o inputs.json",
        "reduce t.relay dce --operators ops.py -o ops.py",
        "opt t.relay p.py:run -o p.py",
        "opt link dce -o link",
        "check --corpus t.relay --html t.relay",
        "check --corpus . --junit link",
        "check p.py:run --write-known p.py",
        "check --command ./p.py --html p.py",
        "check --known known.json --html known.json",
        "check --html o --junit ./o",
        "check --html o --save o",
    ],
)
def test_an_output_that_is_an_input_or_another_output_is_refused(command):
    Path("link").symlink_to("t.relay")
    Path("p.py").chmod(0o755)
    Path("inputs.json").write_text("[1, 2]")
    Path("known.json").write_text(storage.known_list([]))
    Path("ops.py").write_text(
        "import dataclasses, relayspec as rs\nX = dataclasses.replace(rs.OPERATORS['exp'], name='x')"
    )
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = relayspec(*command.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert "is an input" in result.stderr or "both write" in result.stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_ctrl_c_leaves_the_known_list_whole():
    relayspec("check", "p.py:run", *ONE, "--write-known", "k.json")
    listed = Path("k.json").read_text()
    Path("p.py").write_text("import time\ndef run(module):\n    open('started', 'w')\n    time.sleep(100)")
    command = [
        *RELAYSPEC,
        "check",
        "p.py:run",
        *ONE,
        "--known",
        "k.json",
        "--write-known",
        "k.json",
        "--json",
    ]
    with subprocess.Popen([*command, "--patience", "100"], stdout=subprocess.PIPE) as process:
        wait_until(Path("started").exists)
        process.send_signal(signal.SIGINT)
        report = json.loads(process.communicate(timeout=60)[0])
    assert (process.returncode, len(report["unchecked"])) == (130, 1)
    assert Path("k.json").read_text() == listed


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


@pytest.mark.parametrize("jobs", ["0", "1"])
def test_sigterm_gives_the_report_and_ends_the_command(jobs):
    slow = "if grep -q add; then sleep 100 & echo $! > pid; wait; fi"
    command = [*RELAYSPEC, "check", "--command", slow, *ONE, "--jobs", jobs, "--junit", "r.xml"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        wait_until(lambda: Path("pid").exists() and Path("pid").read_text())
        process.terminate()
        output = process.communicate(timeout=60)[0]
    assert (process.returncode, Path("r.xml").exists()) == (130, True)
    assert "interrupted" in output
    wait_until(lambda: not is_running(Path("pid").read_text().strip()))


def test_junit_on_standard_output_is_utf8_whatever_the_locale():
    Path("p.py").write_text("def run(module):\n    raise ValueError('caf\\xe9 \\u2192')")
    command, latin = [*RELAYSPEC, "check", "p.py:run", *ONE], os.environ | {"PYTHONIOENCODING": "latin-1"}
    done = subprocess.run([*command, "--junit", "-"], capture_output=True, env=latin)
    assert "café →" in ElementTree.fromstring(done.stdout).find(".//failure").text
    done = subprocess.run(command, capture_output=True, env=latin)
    assert (done.returncode, b"caf\xe9" in done.stdout) == (1, True)
