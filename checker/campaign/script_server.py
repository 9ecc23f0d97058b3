"""Run the scripts of findings in forks of a fresh interpreter, which imports their compiler only once.

That interpreter runs this very file, and holds nothing else of ours, so a script behaves as it does alone.
"""

from __future__ import annotations

import json
import os
import runpy
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, NoReturn


class Ended(NamedTuple):
    """`status` is None if the script did not end in time, and negative if a signal ended it."""

    status: int | None
    stdout: bytes
    stderr: bytes


_servers: dict[tuple[int, str, str], subprocess.Popen[str]] = {}


def run_script(python: str, imports: str, script: str, seconds: float) -> Ended:
    """Run a script with the interpreter `python`. `imports` are statements that the script begins with."""
    key = os.getpid(), python, imports
    if key not in _servers or _servers[key].poll() is not None:
        pipe = subprocess.PIPE
        _servers[key] = subprocess.Popen([python, __file__, imports], stdin=pipe, stdout=pipe, text=True)
    server = _servers[key]
    assert server.stdin and server.stdout
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "reproduce.py").write_text(script, encoding="utf-8")
        try:
            print(json.dumps([folder, seconds, os.getcwd()]), file=server.stdin, flush=True)
            status = int(server.stdout.readline())
        except BaseException:
            # A late answer would be taken for that of the next script.
            _servers.pop(key).kill()
            raise
        output = (Path(folder, name).read_bytes() for name in ("1", "2"))
        return Ended(None if status == -signal.SIGALRM else status, *output)


def _serve(imports: str) -> None:
    """Answer each line of standard input with the exit status of a script."""
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    del sys.path[0]
    # The script then fails in the same way, and says why.
    with suppress(Exception):
        exec(imports, {})
    for line in sys.stdin:
        pid = os.fork()
        if not pid:
            answers.close()
            _run(*json.loads(line))
        status = os.waitpid(pid, 0)[1]
        code = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
        print(code, file=answers, flush=True)
    os._exit(0)


def _run(folder: str, seconds: float, directory: str) -> NoReturn:
    status = 1
    try:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        for stream in (1, 2):
            os.dup2(os.open(Path(folder, str(stream)), os.O_WRONLY | os.O_CREAT), stream)
        os.chdir(directory)
        signal.setitimer(signal.ITIMER_REAL, seconds)
        runpy.run_path(str(Path(folder, "reproduce.py")), run_name="__main__")
        status = 0
    except SystemExit as ended:
        status = ended.code if isinstance(ended.code, int) else int(ended.code is not None)
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        sys.stdout.flush()
        os._exit(status)


if __name__ == "__main__":
    _serve(sys.argv[1])
