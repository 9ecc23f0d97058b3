"""The commands for one program, and what every command does with bad input."""

import json
import signal
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

import relayspec as rs
from relayspec.cli import main

COMMANDS = main.list_commands(None)
SCALE = 'def @main(%x: Tensor[(2), float32], %n: int32) { %x * cast(%n, dtype="float32") }'
MINE = """
from relayspec import OPERATORS

ADD = OPERATORS["add"]

def same(module):
    print("running")
    return module

def to_add(module): return str(module).replace("multiply", "add")

"""


@pytest.fixture
def relayspec(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scale.relay").write_text(SCALE)
    np.save("x.npy", np.array([1, 2], "float32"))
    np.save("n.npy", np.int32(3))
    return lambda line, stdin=None: CliRunner().invoke(
        main, line.split(), input=stdin, catch_exceptions=False
    )


@pytest.mark.parametrize(
    "inputs",
    [
        "-i x.npy -i n.npy",
        "-i n=3 -i x.npy",
        "-i named.npz",
        "-i ordered.npz",
        "-i named.json",
        "-i ordered.json",
        "-i %x=big.npy -i n=3",
    ],
)
def test_each_form_of_input(relayspec, inputs, tmp_path):
    x, n = np.load("x.npy"), np.load("n.npy")
    np.savez("named.npz", n=n, x=x)
    np.savez("ordered.npz", x, n)
    np.save("big.npy", x.astype(">f4"))
    (tmp_path / "named.json").write_text('\ufeff{"n": 3, "x": [1, 2]}', "utf-8")
    (tmp_path / "ordered.json").write_text('[{"dtype": "float32", "shape": [2], "data": [1, 2]}, 3]')
    assert relayspec(f"run scale.relay {inputs}").stdout == "[3.0, 6.0]\n"


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ("-i x.npy", "no value is given for %n"),
        ("-i x.npy -i n.npy -i n.npy", "too many arguments"),
        ("-i y=1", "%y is unknown"),
        ("-i n=1 -i n=2", "%n is given twice"),
        ("-i x.npy -i n=1.5", "%n needs int32"),
        ("-i n.npy -i n.npy", "%x needs Tensor[(2), float32], but got int32"),
        ("-i x=[1,", "is not JSON"),
        ("-i absent.npz", "No such file"),
        ("-i pickled.npy", "not a readable array"),
        ("-i junk.npz", "not a readable .npz"),
        ("-i huge.npy", "limit on a tensor"),
    ],
)
def test_bad_inputs(relayspec, inputs, message, tmp_path):
    np.save("pickled.npy", np.array([{}], object))
    (tmp_path / "junk.npz").write_text("junk")
    with open("huge.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f4", "fortran_order": False, "shape": (10**12,)}
        )
    result = relayspec(f"run scale.relay {inputs}")
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_a_seed_draws_the_same_arguments_again(relayspec):
    outputs = [relayspec(f"run scale.relay -i n=1 --seed {seed} --json").stdout for seed in (1, 1, 2)]
    assert outputs[0] == outputs[1] != outputs[2]


def test_grad_labels_the_value_and_each_gradient(relayspec):
    assert relayspec("grad scale.relay -i x.npy -i n=2").stdout.splitlines() == [
        "value: [2.0, 4.0]",
        "gradient of %x: [2.0, 2.0]",
        "gradient of %n: 0",
    ]
    document = json.loads(relayspec("grad scale.relay -i x.npy -i n=2 --wrt x --json").stdout)
    assert document["gradients"] == {"x": {"dtype": "float32", "shape": [2], "data": [2, 2]}}


def test_opt_reads_standard_input_and_writes_a_file(relayspec):
    assert relayspec("opt - anf -o out.relay", SCALE).exit_code == 0
    assert str(rs.load("out.relay")) == str(rs.transform(rs.parse(SCALE), "anf"))


@pytest.mark.parametrize(
    ("program", "status", "message"),
    [
        ("def @main() { 1 / 0 }", 1, "trap: <stdin>:1:"),
        ("def @main() -> int32 { @main() }", 3, "out of fuel"),
        ("def @main() { 1 + 1f }", 2, "[add/same-dtype]"),
        ("def @f() { 1 }", 2, "no @main"),
    ],
)
def test_exit_status_of_run(relayspec, program, status, message):
    result = relayspec("run - --fuel 10", program)
    assert result.exit_code == status
    assert message in result.stderr


def test_suite_exports_runs_and_overwrites_nothing(relayspec, tmp_path):
    assert relayspec("suite out --generated 2").exit_code == relayspec("suite out --run").exit_code == 0
    (tmp_path / "out/E-If-one-branch.relay").write_text("// value: 1\ndef @main() { 2 }")
    assert relayspec("suite out --run").exit_code == 1
    assert relayspec("suite out").exit_code == 2


@pytest.mark.parametrize("command", COMMANDS)
def test_help_and_an_unknown_option(relayspec, command):
    assert relayspec(f"{command} --help").exit_code == 0
    assert relayspec(f"{command} --no-such-option").exit_code == 2


@pytest.mark.parametrize(
    "line",
    [
        *(
            "check absent.py:f",
            "check --corpus absent",
            "equiv absent scale.relay",
            "reduce absent gnf",
            "replay absent",
        ),
        *(
            "prove absent",
            "run absent",
            "type absent",
            "opt absent anf",
            "opt scale.relay absent",
            "grad absent",
        ),
        *(
            "spec absent",
            "suite absent --run",
            "opt scale.relay anf -o absent/out",
            "type scale.relay --operators absent",
        ),
    ],
)
def test_what_is_missing_is_named(relayspec, line):
    result = relayspec(line)
    assert result.exit_code == 2
    assert "absent" in result.stderr


@pytest.mark.parametrize(
    ("line", "key"),
    [
        ("type scale.relay --operators mine.py", "types"),
        ("opt scale.relay anf -o -", "program"),
        ("opt scale.relay mine.py:same", "program"),
        ("grad scale.relay --print", "program"),
        ("run -", "trap"),
        ("check mine.py:same --programs 1", "findings"),
        ("check mine.py:same --programs 1 --jobs 0", "findings"),
        ("spec", "chapters"),
        ("spec T-Let", "text"),
        ("suite out", "written"),
    ],
)
def test_json_is_all_that_goes_to_standard_output(relayspec, line, key, tmp_path):
    (tmp_path / "mine.py").write_text(f"{MINE}\nprint('loading')")
    assert key in json.loads(relayspec(f"{line} --json", "def @main() { 1 / 0 }").stdout)


def test_opt_applies_a_users_pass(relayspec, tmp_path):
    (tmp_path / "mine.py").write_text(MINE)
    assert "let %v0 = cast(" in relayspec("opt scale.relay anf,mine.py:to_add").stdout
    assert "add(%x, " in relayspec("opt scale.relay mine.py:to_add").stdout


@pytest.mark.parametrize(
    ("ending", "line", "message"),
    [
        ("raise SystemExit(0)", "type scale.relay --operators mine.py", "SystemExit"),
        ("def f(module): 1 / 0", "opt scale.relay mine.py:f", "mine.py:12: ZeroDivisionError"),
        ("def f(module): pass", "opt scale.relay mine.py:f", "f returned NoneType"),
        ("", "run scale.relay -i 3", "write NAME=3"),
        ("", "check scale.relay", "--corpus"),
        ("", "check anf --corpus .", "library.relay has no @main"),
    ],
)
def test_a_users_slip_is_named(relayspec, ending, line, message, tmp_path):
    (tmp_path / "mine.py").write_text(MINE + ending)
    (tmp_path / "library.relay").write_text("def @f() { 1 }")
    result = relayspec(line)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_a_bug_of_ours_does_not_pass_for_a_finding(relayspec, monkeypatch):
    monkeypatch.setattr("relayspec.cli.type.read_module", lambda *_: {}["key"])
    result = relayspec("type scale.relay")
    assert result.exit_code == 3
    assert result.stderr.startswith("internal error in <lambda> (test_commands.py:")


def test_a_replaced_file_keeps_its_permissions(relayspec, tmp_path):
    (tmp_path / "scale.relay").chmod(0o600)
    assert relayspec("opt scale.relay anf -o scale.relay").exit_code == 0
    assert (tmp_path / "scale.relay").stat().st_mode & 0o777 == 0o600


def start(*args):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = subprocess.Popen([sys.executable, "-m", "relayspec", "run", "-", *args], text=True, **pipes)
    process.stdin.write("def @main() -> int32 { @main() }")
    process.stdin.close()
    process.stdout.readline()
    return process


def test_a_closed_pipe_is_no_error():
    process = start("--trace")
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 141)


def test_ctrl_c_gives_no_traceback():
    process = start("--trace")
    process.send_signal(signal.SIGINT)
    process.stdout.read()
    assert (process.stderr.read(), process.wait()) == ("interrupted\n", 130)
