import json
import os

import pytest
from click.testing import CliRunner

import relayspec as rs
from relayspec.cli import main

PROGRAM = """
def @main(%a: Tensor[(4, 3), float32], %b: Tensor[(3), float32]) {
  let %total = ref(tanh(%a));
  let %add = fn () { ref_write(%total, ref_read(%total) + %b) };
  let %done = %add();
  (ref_read(%total), exp(%b))
}"""

PLUGIN = """
import os

def has_tanh(module):
    print("noise")
    return "tanh" in str(module)

def broken(module):
    raise KeyError("oops")

def dies_on_tanh(module):
    if "tanh" in str(module):
        os._exit(9)
    if "exp" not in str(module):
        raise ValueError("another bug")
    return module

def interrupted(module, failing=[]):
    if len(failing) == 3:
        raise KeyboardInterrupt
    failing += [module] * ("tanh" in str(module))
    return "tanh" in str(module)
"""


@pytest.fixture
def reduce(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "big.relay").write_text(PROGRAM)
    (tmp_path / "mine.py").write_text(PLUGIN)

    def run(*args):
        result = CliRunner().invoke(main, ["reduce", "big.relay", *args], catch_exceptions=False)
        assert (tmp_path / "big.relay").read_text() == PROGRAM
        return result

    return run


def test_a_fault_is_reduced_and_the_output_is_a_program(reduce):
    result = reduce("--fault", "gnf-ignores-effects")
    assert result.exit_code == 1
    assert rs.size(rs.parse(result.stdout)) <= 8
    assert "// expected" in result.stdout and "// actual" in result.stdout


def test_a_pipeline_loses_its_innocent_passes_and_keeps_its_kind_of_failure(reduce):
    result = reduce("anf,mine.py:dies_on_tanh,dce", "--json")
    report = json.loads(result.stdout)
    assert report["finding"]["pipeline"] == ["dies_on_tanh"]
    assert "status 9" in report["finding"]["message"]
    assert "tanh(" in report["program"]
    assert report["nodes"] == 3 < report["original_nodes"]


@pytest.mark.parametrize(
    "test",
    [
        ["--predicate", "mine.py:has_tanh"],
        ["--test", "grep -q tanh {}"],
        ["--test", "! grep -q tanh '{}'"],
        ["--test", "cat {}; false", "--match", r"tanh\("],
        ["--test", "if grep -q tanh {}; then echo first bug at $$ >&2; else echo other bug >&2; fi; exit 3"],
    ],
)
def test_functions_and_commands(reduce, test):
    result = reduce(*test)
    assert result.exit_code == 1
    assert str(rs.parse(result.stdout)).split("{")[1].split() == ["tanh(%x)", "}"]


def test_a_hang_is_a_failure_to_keep(reduce, tmp_path):
    (tmp_path / "small.relay").write_text("def @main(%x: float32) { exp(tanh(%x)) }")
    args = ["reduce", "small.relay", "--test", "grep -q tanh {} && sleep 60", "--timeout", "1"]
    result = CliRunner().invoke(main, args)
    assert "did not finish" in result.stderr
    assert "tanh" in result.stdout and "exp" not in result.stdout


def test_an_awkward_path_stays_one_word(reduce, tmp_path, monkeypatch):
    folder = tmp_path / "a b; touch $x 'c"
    folder.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    assert rs.size(rs.parse(reduce("--test", "grep -q tanh {}").stdout)) == 3


def test_ctrl_c_leaves_the_best_so_far(reduce):
    result = reduce("--predicate", "mine.py:interrupted", "-o", "small.relay")
    assert result.exit_code == 130
    assert "tanh" in str(rs.load("small.relay"))
    assert rs.size(rs.load("small.relay")) < rs.size(rs.parse(PROGRAM))


@pytest.mark.parametrize(
    ("args", "complaint"),
    [
        ([], "give one test"),
        (["anf", "--test", "true {}"], "give one test"),
        (["anf,dce"], "does not fail"),
        (["--test", "grep -q sigmoid {}"], "does not fail"),
        (["--test", "grep -q tanh"], "needs a {}"),
        (["--test", "./missing {}"], "cannot be run"),
        (["--test", "cat {}", "--match", "("], "not a regular expression"),
        (["--predicate", "mine.py:broken"], "raised KeyError"),
        (["--predicate", "mine.py"], "FUNCTION"),
        (["--fault", "nothing"], "no fault"),
        (["--fault", "gnf-ignores-effects", "-o", "./big.relay"], "never overwritten"),
        (["--fault", "gnf-ignores-effects", "-o", "missing/small.relay"], "folder that exists"),
    ],
)
def test_refusals(reduce, args, complaint):
    result = reduce("-o", "small.relay", *args)
    assert result.exit_code == 2
    assert complaint in result.stderr
    assert not os.path.exists("small.relay")


def test_a_program_that_always_traps_decides_nothing():
    result = CliRunner().invoke(main, ["reduce", "-", "anf"], input="def @main(%x: int32) { (%x + 1) / 0 }")
    assert result.exit_code == 3
    assert "trapped" in result.stderr


def test_inexact_reaches_a_command(tmp_path):
    (tmp_path / "a.relay").write_text("def @main(%x: float32) { multiply(%x, 3f) }")
    line = ["reduce", str(tmp_path / "a.relay"), "--command", "sed s/3f/3.000001f/", "--seconds", "0.1"]
    assert CliRunner().invoke(main, line).exit_code == 1
    assert "does not fail" in CliRunner().invoke(main, [*line, "--inexact"]).stderr
