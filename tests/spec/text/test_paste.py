"""Relay as people have it: pasted, cut short, without metadata, and in every spelling that TVM reads."""

import html

import numpy as np
import pytest

from relayspec.interp import run
from relayspec.spec.errors import InputError, ParseError, TypeCheckError
from relayspec.spec.text import parse
from relayspec.spec.text.metadata import write_metadata
from relayspec.spec.typecheck import typecheck

BARE = 'def @main(%x: int32)\n-> int32 {\n  %0 = cast(%x, dtype="int32");\n  @twice(%0)\n}\n'
BARE += "\ndef @twice(%y: int32) {\n  add(%y, %y)\n}\n"
STORED = "def @main() {\n  meta[relay.Constant][0]\n}\n" + write_metadata([np.int8([1, 2])]).replace(
    ",", ",\n"
)
FN = "v0.0.4\nfn (%x: int32) {\n  negative(%x)\n}\n"
BOUNDS = 'start=meta[relay.Constant][0], stop=meta[relay.Var][0], step=meta[relay.Constant][1], dtype="int32"'
LETS = "free_var %x: int32;\nlet %y = %x + 1;\nmultiply(%y, %y)\n"


def _lines(text):
    return text.removeprefix("v0.0.4\n").split("\n")


PASTES = {
    "fence": lambda text: (
        f"It's wrong (I think):\n```python\nprint(mod\n```\ngives\n```\n{text}\n```\nWhy? 50% {{"
    ),
    "log": lambda text: (
        f"[12:00:01] a.cc:7: Warning: it's slow (\n{text}\n[12:00:02] done }}\nTraceback (most"
    ),
    "prefix": lambda text: (
        f'INFO:root:after InferType: #[version = "0.0.5"]\n{text.removeprefix("v0.0.4")}\n$ '
    ),
    "colours": lambda text: text.replace("%", "\x1b[1;32m%").replace("(", "\x1b[0m("),
    "quoted": lambda text: "You wrote:\n" + "".join(f"> {line}\n" for line in text.split("\n")) + "Thanks",
    "pytest": lambda text: "E   TVMError:\n" + "".join(f"E   {line}\n" for line in text.split("\n")),
    "windows": lambda text: f"Here:\n{text}\nBye".replace("\n", "\r\n"),
    "lost escapes": lambda text: text.replace("%", "[1;32m%").replace("(", "^[[0m("),
    "web page": lambda text: f"\u200b{html.escape(text)}",
    "times": lambda text: "".join(
        f"[10:00:{at}.5Z] INFO {line}\n" for at, line in enumerate(['#[version = "0.0.5"]', *_lines(text)], 8)
    ),
    "curly quotes": lambda text: text.replace('"int32"', "\u201cint32\u201d"),
}


@pytest.mark.parametrize("text", [BARE, STORED, FN, LETS], ids=["globals", "metadata", "fn", "lets"])
@pytest.mark.parametrize("paste", PASTES)
def test_a_paste_is_the_program_in_it(paste, text):
    assert str(parse(PASTES[paste](text))) == str(parse(text))


@pytest.mark.parametrize(
    ("text", "line", "complaint"),
    [
        (f"before:\n{BARE}after:\n{BARE}", 12, "2 programs, at lines 2, 12"),
        (f"before:\n{FN[7:]}after:\n{FN[7:]}", 6, "a second program"),
        ("see\n```\ndef @main() {\n  mulitply(1, 2)\n}\n```", 4, "unknown operator"),
        ("def @main() {\n  %0 = exp(1f);\n  ...\n  %9\n}", 3, "left out"),
        ("def @main() {\n  let %x = 1;\n}", 3, "ends with a binding and its `;`"),
        ("df @main(%x: int32) {\n  let %y = 1;\n  %y\n}", 1, "unknown operator `df`"),
        ("def @main() { 1 }\ndf @other() { 2 }", 2, "expected `def`"),
        ("def @main() {\n  1\n}\n  + %x\n", 4, "expected `def`"),
        ("%5 = add(%3, %4) /* ty=float32 */;", 1, "excerpt needs the type"),
        ('%5 = cast(%4, dtype="int8") /* ty=int8 */;', 1, "excerpt needs the type"),
        ("let %a = %b /* ty=int32 */;\nlet %b = 1;\n%a", 1, "unbound variable"),
        ("fn (%x: int) { let %a = memory.kill(%x);\n%x + 1 }", 2, "used after `memory.kill`"),
        ("fn (%x: bool) { if (%x) { memory.kill(%x) } else { () };\n(%x,) }", 2, "used after"),
        ("fn (%x: int) { vm.invoke_tvm_op(%x) }", 1, "before it is lowered"),
        ("fn (%x: float) { %x + meta[relay.Constant][0] }", 1, "nor its type"),
        ("exp(meta[relay.Constant][0])", 1, "nor its type"),
        ("(meta[relay.Constant][0] /* ty=int8 */,\nmeta[relay.Constant][0] /* ty=bool */)", 2, "int8 above"),
    ],
)
def test_what_is_not_read_names_its_cause(text, line, complaint):
    with pytest.raises(ParseError) as caught:
        parse(text)
    assert complaint in caught.value.message
    assert caught.value.span.line == line


@pytest.mark.parametrize(
    "body",
    [
        "%0 = add(%a, %b) Incompatible broadcast type TensorType([3], float32); ;\n  exp(%0)",
        "add(%a, %b) unable to unify: `Tensor[(3), float32]` and `it's`; ",
        "%0 = add(%a, %b) an internal invariant was violated [1] a.cc:3: (\nStack trace:\n  [bt] (0) x\n; ;\n  %0",
    ],
)
def test_an_old_dump_with_its_error_inside_gets_our_error(body):
    text = f"Error(s) have occurred.\nIn `main`:\nv0.0.4\nfn (%a: Tensor[(3), float32], %b: Tensor[(2), float32]) {{\n  {body}\n}}\n"
    with pytest.raises(TypeCheckError, match="add") as caught:
        typecheck(parse(text))
    assert caught.value.span.line == 5


@pytest.mark.parametrize(
    ("text", "signature"),
    [
        (
            "%8 = tanh(%7) /* ty=Tensor[(2), float32] */;\n%9 = sum(%8);",
            "fn (Tensor[(2), float32]) -> float32",
        ),
        ("...\n%8 = exp(%x) /* ty=float64 span=a:0:0 */;\nless(%8, %x)\n}\n", "fn (float64) -> bool"),
        ("free_var %3: int8;\n%5 = add(%3, %w /* ty=int8 */);", "fn (int8, int8) -> int8"),
        ("fn (%a: int, %b:float, %c: Tensor[(), uint]) { %c; }", "fn (int32, float32, uint32) -> uint32"),
        ('v0.0.4\nfree_var %x: int8\ncast(%x, dtype="float")', "fn (int8) -> float32"),
        ("def @main(%x: int8, target=meta[Target][0]) { %x };", "fn (int8) -> int8"),
        (
            "fn (%s: Storage[], %n: int64) { memory.alloc_storage(%n, 0, 64); 1 }",
            "fn (ref((Tensor[(?), uint8], Tensor[(?), bool])), int64) -> int32",
        ),
        (f"fn (%n: int) {{ arange(0, %n, 1, {BOUNDS}) }}", "fn (int32) -> Tensor[(?), int32]"),
        (
            "fn (%x: Tensor[(1, 3, 3, 4), int8], %w, %b) { nn.bias_add(nn.conv2d(%x, %w, channels=6, groups=2, "
            "kernel_size=[3, 2], data_layout=NHWC, kernel_layout=HWIO), %b, axis=3) }",
            "fn (Tensor[(1, 3, 3, 4), int8], Tensor[(3, 2, 2, 6), int8], Tensor[(6), int8]) -> Tensor[(1, 1, 2, 6), int8]",
        ),
        (
            "%6 = tanh(%5) /* ty=Tensor[(8), float32] */;\n%7 = nn.dense(%6, %fc.weight, units=3);",
            "fn (Tensor[(8), float32], Tensor[(3, 8), float32]) -> Tensor[(3), float32]",
        ),
        ("type int { Z } def @main(%a: int) { %a }", "fn (int[]) -> int[]"),
        (
            "fn (%m/c;m/b[0]: (int8,), %m/c;m: bool) { let %a = %m/c;m; %m/c;m/b[0].0 }",
            "fn ((int8,), bool) -> int8",
        ),
        ("fn (%x: int8, param_virtual_devices=[meta[VirtualDevice][0]]) { %x }", "fn (int8) -> int8"),
    ],
)
def test_types(text, signature):
    module = parse(text)
    assert str(typecheck(module)) == str(typecheck(parse(str(module)))) == signature


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("let %l = Some(8); match %l { None => 0, Some(%n) => %n }", 8),
        ("match (Some(1), 2) { (Some(%a), %b) => %a - %b, _ => 0 }", -1),
        ('%0 = fn (%g) { %g * %g }; %0(3, name="f", attrs_type_key="attrs.TestAttrs")', 9),
        ("let %id = fn [T](%x: T) -> T { %x }; if (%id(True)) { %id(4) } else { 0 }", 4),
        ("let %k = 5; let %f = fn [T](%x: T) -> (T, int32) { (%x, %k) }; %f(True).1", 5),
        ("%0 = ref(0); let %f = fn [T](%x: T) { ref_write(%0, 7) }; %f(1); ref_read(%0)", 7),
        (
            "let %n: fn [A](List[A]) -> int = fn [A](%l: List[A]) -> int {"
            " match %l { Nil => 0, Cons(_, %r) => 1 + %n(%r) } }; %n(Cons(1f, Nil)) + %n(Cons((), Nil))",
            2,
        ),
        ("on_device((1, 2), virtual_device=VirtualDevice(device_type=2, id=0), constrain_body=True).1", 2),
        (f"(arange(1, 6, 2, {BOUNDS}) + arange(6, 1 + 0, -2, {BOUNDS}))", [7, 7, 7]),
        ("def @f(%a: int, %b: int) { %a - %b } def @main() { call_lowered(@f, (5, 3)) }", 2),
        ("let %x = True; if (%x) { memory.kill(%x); False } else { %x }", False),
        ("vm.shape_of(vm.reshape_tensor(1, meta[relay.Constant][0], newshape=[1, 1]))", [1, 1]),
        ("device_copy(3, meta[relay.attrs.DeviceCopyAttrs][0])", 3),
        ("nn.pad(ones(shape=[1], dtype=int8), pad_width=[[2, 1]])", [0, 0, 1, 0]),
        ("nn.pad(ones(shape=[1], dtype=float64), pad_value=0.1f, pad_width=[[1, 0]])", [0.1, 1]),
    ],
)
def test_values(text, value):
    assert run(parse(text)).tolist() == value


def test_omitted_constants_are_the_last_parameters_of_each_global_that_needs_them():
    module = parse(
        """def @scale(%y: int32) { %y * meta[relay.Constant][2] /* ty=int32 span=a:1:1 */ }
        def @main(%x: int32) {
          %0 = @scale(%x) - meta[relay.Constant][0] /* ty=int32 */;
          (%0, @hd(@map(@scale, Cons(meta[relay.Constant][0], Nil))))
        }"""
    )
    assert [each.name for each in module.main.params] == ["x", "meta.Constant_0", "meta.Constant_2"]
    assert run(parse(str(module)), 5, 3, 10) == (47, 30)
    with pytest.raises(InputError, match="no metadata"):
        run(module, 5)


def test_the_type_of_an_omitted_constant_may_follow_from_its_use():
    module = parse("fn (%w: Tensor[(2), int8]) { %w }(meta[relay.Constant][0])")
    assert str(module.main.params[0].annotation) == "Tensor[(2), int8]"
