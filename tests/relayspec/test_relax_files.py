"""The commands, on Relax files."""

import pytest
from click.testing import CliRunner

import relayspec as rs
from relayspec.cli import main
from tests.relax_scripts import tvm

MODULE = """
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor(("n",), "float32")):
        y = R.multiply(x, R.const(3.0))
        return y

    @R.function
    def product(x: R.Tensor((3, 3), "float32"), a: R.Tensor((3, 3), "float32"), b: R.Tensor((3,), "float32")):
        with R.dataflow():
            e = R.exp(x)
            w = R.add(a, b)
            y = R.matmul(e, w)
            z = R.tanh(y)
            R.output(z)
        return z
"""


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.py").write_text(MODULE)
    (tmp_path / "m.json").write_text(tvm.ir.save_json(tvm.script.from_source(MODULE)))
    return lambda *words, **options: CliRunner().invoke(main, words, **options)


def test_run_type_grad_and_opt(command):
    assert command("run", "-", "-i", "x=[1, 2]", input=MODULE).stdout == "[3.0, 6.0]\n"
    assert command("type", "m.json:product").stdout.endswith("-> Tensor[(3, 3), float32]\n")
    assert "gradient of %x: [3.0]" in command("grad", "m.py", "-i", "x=[1]").stdout
    assert rs.run(rs.parse(command("opt", "m.py", "dce").stdout), [2]).tolist() == [6]


def test_equiv_compares_each_public_function(command, tmp_path):
    (tmp_path / "other.py").write_text(MODULE.replace("R.tanh", "R.sin"))
    assert command("equiv", "m.py", "m.json", "--runs", "4").exit_code == 0
    assert command("equiv", "m.py:main", "other.py", "--runs", "4").exit_code == 0
    different = command("equiv", "m.py", "other.py", "--runs", "4")
    assert different.exit_code == 1 and "in product:" in different.stdout and "%b" in different.stdout


@pytest.mark.parametrize(
    "arguments",
    [
        ("m.py", "ExpandMatmulOfSum"),
        ("m.py", "--test", "grep -q R.matmul {}"),
        ("m.json", "--test", "grep -q relax.matmul {}"),
        ("m.py", "--predicate", "test.py:fails"),
    ],
)
def test_reduce_keeps_relax_as_relax(arguments, command, tmp_path):
    (tmp_path / "test.py").write_text("def fails(module): return 'R.matmul' in module.script()")
    result = command("reduce", *arguments, "-o", "small")
    assert result.exit_code == 1, result.output
    assert (tmp_path / "small").read_text().startswith("{" if arguments[0] == "m.json" else "from ")
    small = str(rs.load(tmp_path / "small"))
    assert "matmul" in small and "tanh" not in small and "exp" not in small
