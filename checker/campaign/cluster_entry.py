"""The first code that a dask worker runs for a task.

It is sent by value and imports nothing of relayspec at the top, so it also runs on a worker that has another
relayspec, or none, and can say so.
"""

from __future__ import annotations

import hashlib
import importlib
import os
import pickle
import socket
from pathlib import Path
from typing import TypeAlias

# The pickled result, and why there is none if the second is not empty.
Reply: TypeAlias = tuple[bytes, str]


def run(client_digest: str, pickled_call: bytes) -> Reply:
    worker = f"a dask worker on {socket.gethostname()}"
    try:
        if code_digest() != client_digest:
            return (
                b"",
                f"{worker} has other relayspec code than this client; install the same, and restart it",
            )
        return pickle.dumps(pickle.loads(pickled_call)()), ""
    except BaseException as error:
        return b"", f"{worker} cannot run the campaign: {type(error).__name__}: {error}"


def code_digest() -> str:
    """A hash of relayspec's source. It is kept, since a process goes on running the code it has imported."""
    package = importlib.import_module("relayspec")
    if "_code_digest" not in vars(package):
        root, digest = Path(package.__path__[0]), hashlib.sha256()
        files = (Path(folder, name) for folder, _, names in os.walk(root, followlinks=True) for name in names)
        for path in sorted(each for each in files if each.suffix == ".py"):
            digest.update(path.relative_to(root).as_posix().encode() + path.read_text("utf-8").encode())
        vars(package)["_code_digest"] = digest.hexdigest()
    return str(vars(package)["_code_digest"])
