import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import relayspec as rs
from relayspec.cli import main
from relayspec.passes import PASSES

ROOT = Path(__file__).parents[2]


def test_every_linked_folder_goes_into_the_wheel():
    """.ci/installs builds the wheel, and runs it outside the checkout."""
    folders = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]
    linked = {
        f"relayspec.{each.name}": each.name for each in (ROOT / "relayspec").iterdir() if each.is_symlink()
    }
    assert folders == {"relayspec": "relayspec", **linked}


def test_every_public_name_exists_and_is_documented():
    page = (ROOT / "docs/python.md").read_text("utf-8")
    assert [name for name in rs.__all__ if getattr(rs, name) is None or f"rs.{name}" not in page] == []


def test_every_command_and_pass_is_documented():
    page = (ROOT / "docs/commands.md").read_text("utf-8")
    assert [name for name in main.list_commands(None) if f"| `relayspec {name}" not in page] == []
    assert [name for name in PASSES if f"`{name}`" not in page] == []


def test_importing_loads_nothing_optional_or_slow():
    code = "import sys, relayspec.cli; print(*{'torch', 'tvm', 'distributed', 'z3', 'hypothesis', 'numpy'} & set(sys.modules))"
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
        == "\n"
    )


@pytest.mark.parametrize("name", ["gradient", "run", "size", "split", "transform", "typecheck", "vjp"])
def test_text_in_place_of_a_module(name):
    with pytest.raises(rs.InputError, match=f"{name} takes a module, not str"):
        getattr(rs, name)("def @main() { 1 }")
