"""Opening a local page in headless Chromium, with no network."""

import os
import shutil
import subprocess
import tempfile

import pytest

_FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND"),
    *("--virtual-time-budget=10000", "--dump-dom"),
)


def rendered(url):
    """The document after its scripts have run."""
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        pytest.skip("chromium is not on PATH")
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [browser, *_FLAGS, *as_root, f"--user-data-dir={profile}", url]
        return subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
