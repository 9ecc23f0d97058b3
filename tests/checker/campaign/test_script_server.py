"""Scripts run in forks of one fresh interpreter."""

import signal
import sys

import pytest

from relayspec.checker.campaign.script_server import run_script


def run(script, imports="import colorsys", seconds=60):
    return run_script(sys.executable, imports, script, seconds)


@pytest.mark.parametrize(
    ("script", "status"),
    [
        ("", 0),
        ("raise SystemExit(3)", 3),
        ("1 / 0", 1),
        ("import os; os.kill(os.getpid(), 9)", -signal.SIGKILL),
    ],
)
def test_a_script_ends_as_it_would_alone(script, status):
    ended = run(f"print('begun', flush=True)\n{script}")
    assert (ended.status, ended.stdout) == (status, b"begun\n")
    assert (b"ZeroDivisionError" in ended.stderr) == (status == 1)


def test_a_script_that_does_not_end_is_stopped():
    assert run("while True: pass", seconds=0.05).status is None


def test_scripts_share_the_imports_and_nothing_else():
    script = "import sys; print(hasattr(sys.modules['colorsys'], 'seen'), 'relayspec' in sys.modules)"
    run("import colorsys; colorsys.seen = True")
    assert run(script).stdout == b"False False\n"


def test_an_import_that_fails_is_the_scripts_own_error():
    assert b"No module named 'absent'" in run("import absent", "import absent").stderr
