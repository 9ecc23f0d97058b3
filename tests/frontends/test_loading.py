"""Opening Relax files: every form in which people have them, and none of their code run."""

import json
import subprocess
import sys

import numpy as np
import pytest

import relayspec as rs
from relayspec.frontends.loading import program_files
from tests.relax_scripts import floats, main, tvm

FUNCTION = """\
@R.function
def double(x: R.Tensor(("n", 2), "float32")):
    y = R.multiply(x, R.const([2.0, 2.0]))
    return y
"""
MODULE = "@I.ir_module\nclass Module:\n" + "".join(f"    {line}\n" for line in FUNCTION.splitlines())
SCRIPT = """\
import sys
import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as Ir, relax as Rx
import something_that_is_not_installed

sys.exit(1)
ROWS, DTYPE = "n", "float32"
COLUMNS = len([0, 0])
twos = relax.const(np.full((COLUMNS,), 2).astype(DTYPE))
unrelated = open("missing")

def test_it():
    @Ir.ir_module
    class Model:
        @Rx.function(private=True)
        def helper(x: Rx.Tensor((ROWS, COLUMNS), DTYPE)) -> Rx.Tensor((ROWS, COLUMNS), DTYPE):
            return Rx.multiply(x, twos)

        @Rx.function
        def forward(input: Rx.Tensor((ROWS, COLUMNS), DTYPE)):
            cls = Model
            return cls.helper(input)

    tvm.compile(Model, "llvm")
"""


def shown(module, capsys):
    module.show(show_meta=True)
    return capsys.readouterr().out


FORMS = {
    "a class": lambda module, capsys: MODULE,
    "a bare function": lambda module, capsys: FUNCTION,
    "a script": lambda module, capsys: SCRIPT,
    "indented": lambda module, capsys: "".join(f"    {line}\n" for line in MODULE.splitlines()),
    "from Windows": lambda module, capsys: "\ufeff" + SCRIPT.replace("\n", "\r\n"),
    "printed": lambda module, capsys: module.script(show_meta=True),
    "shown": shown,
    "saved": lambda module, capsys: tvm.ir.save_json(module),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_a_module_opens(form, tmp_path, capsys):
    text = FORMS[form](tvm.script.from_source(MODULE), capsys)
    (path := tmp_path / "model.txt").write_bytes(text.encode())
    for module in (rs.load(path), rs.parse(text)):
        assert rs.run(module, [[1, 2]]).tolist() == [[2, 4]]


def test_what_tvm_prints_opens_even_where_its_own_parser_fails():
    parameters = 'x: R.Tensor((2,), "float32"), t: R.Tuple(R.Prim("int64"), R.Prim("bool"))'
    module = main(
        parameters,
        'y = R.maximum(x, R.const(float("-inf")))',
        'R.grad.take_backward(R.sum(y), x, R.const(1, "int64"), 0)',
    )
    assert rs.run(rs.parse(module.script()), [1, 2], (1, True)).tolist() == [0, 3]


def test_a_module_without_its_constants_is_refused_with_the_remedy():
    with pytest.raises(rs.ParseError, match=r"(?s)the name metadata.*show_meta=True"):
        rs.parse(tvm.script.from_source(MODULE).script())


def test_one_of_several_modules_is_chosen_by_name(tmp_path):
    (path := tmp_path / "pair.py").write_text(
        MODULE + MODULE.replace("Module", "After").replace("2.0", "3.0")
    )
    with pytest.raises(rs.InputError, match=r"Module \(line 2\), After \(line 8\); choose one"):
        rs.load(path)
    for choice in ("After", "After.double"):
        assert rs.run(rs.load(f"{path}:{choice}"), [[1, 2]]).tolist() == [[3, 6]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "R.multiply(",
            "R.ccl.allreduce(x) + R.multiply(",
            r"operator ccl.allreduce, at \w+ in double \(m.py:5:",
        ),
        ("R.multiply", "R.multiplyy", "m.py:5:13: cannot read R.multiplyy"),
        ("[2.0, 2.0]", "[2, 2]", "m.py:5:.*TVM cannot parse"),
        ("return y", "return y)", "m.py:6:.*not valid Python"),
        ("@", "#", "has no @I.ir_module"),
    ],
)
def test_a_mistake_is_named_with_its_place(old, new, message):
    with pytest.raises(rs.RelayError, match=message):
        rs.parse(MODULE.replace(old, new), name="m.py")


WRITE = "open('ran', 'w')"
KERNEL = f"""{MODULE}
    @T.prim_func(s_tir=True)
    def kernel(a: T.Buffer(("n", "n * 2"), "float32")):
        a[0, 0] = T.float32(0)
"""


def test_a_kernel_may_quote_its_sizes():
    assert rs.run(rs.parse(KERNEL), [[1, 2]]).tolist() == [[2, 4]]


@pytest.mark.parametrize(
    "text",
    [
        MODULE.replace("return y", f"{WRITE}\n        return y"),
        MODULE.replace("return y", f"open = {WRITE}\n        return y"),
        MODULE.replace('"n"', f'"{WRITE}"'),
        MODULE.replace('"n"', f'"op" + "{WRITE[2:]}"'),
        MODULE.replace('R.Tensor(("n", 2), "float32")', f'R.Shape(["{WRITE}"])'),
        MODULE.replace("R.const([2.0, 2.0])", "R.add.__globals__['__builtins__']['open']('ran', 'w')"),
        MODULE.replace("R.const([2.0, 2.0])", "tvm.ir.base.json.codecs.open('ran', 'w')"),
        MODULE.replace("return y", "import os\n        return y"),
        MODULE.replace("def double(x", f"def double(z={WRITE}, *, x"),
        KERNEL.replace('"n"', f'"{WRITE}"'),
        KERNEL.replace("):", ") -> T.Buffer(('open'(name, mode),)):").replace(
            "@I", "name, mode = 'ran', 'w'\n@I"
        ),
        f"f = lambda: 0; g = {WRITE}\n" + MODULE.replace("2.0", "R.function(f)"),
        f"two = {WRITE}\n" + MODULE.replace("2.0", "two"),
        "two = 2.0\nif True:\n    two = 3.0\n" + MODULE.replace("2.0", "two"),
        "import numpy as np\n" + MODULE.replace("[2.0, 2.0]", "np.ones(2).tofile('ran')"),
    ],
)
def test_what_would_take_running_the_file_is_refused(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "m.py").write_text(text)
    with pytest.raises(rs.ParseError):
        rs.load(path)
    assert list(tmp_path.iterdir()) == [path]


def test_json_that_holds_more_than_ir_is_refused():
    saved = json.loads(tvm.ir.save_json(tvm.script.from_source(MODULE)))
    saved["nodes"].append({"type": "ffi.Module", "data": ""})
    with pytest.raises(rs.ParseError, match=r"holds a ffi\.Module"):
        rs.parse(json.dumps(saved))
    for text in ('{"x": 1}', tvm.ir.save_json(tvm.relax.const(1)), json.dumps(saved)[:-9]):
        with pytest.raises(rs.ParseError):
            rs.parse(text)


def test_without_tvm_the_message_says_what_to_install():
    code = f"import sys; sys.modules['tvm'] = None; import relayspec as rs; rs.parse({MODULE!r})"
    assert (
        'pip install "relayspec[tvm]"'
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )


def test_a_folder_gives_the_files_that_hold_programs(tmp_path):
    saved = tvm.ir.save_json(tvm.script.from_source(MODULE))
    texts = {
        "a.relay": "",
        "b.py": SCRIPT,
        "c.json": saved,
        "conftest.py": "import tvm",
        "finding.json": "{}",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    assert [each.name for each in program_files(tmp_path)] == ["a.relay", "b.py", "c.json"]


def test_functions_take_a_live_module():
    module = main('x: R.Tensor((2,), "float32")', "R.multiply(x, x)")
    assert str(rs.typecheck(module)) == "fn (Tensor[(2), float32]) -> Tensor[(2), float32]"
    assert rs.run(rs.transform(module, "dce"), [1, 2]).tolist() == rs.run(module, [1, 2]).tolist() == [1, 4]
    assert rs.run(rs.gradient(module), [1, 2])[1][0].tolist() == [2, 4]


def test_a_parameter_of_unknown_rank_and_dtype_takes_any_argument():
    module = main("x: R.Tensor", "R.add(x, x)")
    for program in (module, rs.parse(module.script())):
        for argument in (floats(), floats(1, 2, 3), np.arange(3)):
            np.testing.assert_array_equal(rs.run(program, argument), argument * 2, strict=True)
