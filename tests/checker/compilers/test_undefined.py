"""What TVM's kernels leave undefined excuses a difference only where the difference depends on it."""

import numpy as np
import pytest

from relayspec.checker.compilers.undefined import fatal_in_constants, fatal_in_run, undefined_cause
from relayspec.checker.subjects.failure import Failure, Kind
from relayspec.interp import run
from relayspec.spec.text import parse


def difference(body, given, wrong_field=None):
    """A failure in which the result, or one field of it, is replaced by another value."""
    given = np.asarray(given)
    module = parse(f"def @main(%x: Tensor[{given.shape or '()'}, {given.dtype}]) {{ {body} }}")
    expected = run(module, given)

    def other(value):
        return np.asarray(value == 0, value.dtype)

    if wrong_field is None:
        actual = other(expected)
    else:
        actual = tuple(other(each) if at == wrong_field else each for at, each in enumerate(expected))
    return Failure(Kind.DIFFERS, "", module, None, (given,), expected, actual)


@pytest.mark.parametrize(
    ("body", "given", "cause"),
    [
        ("add(%x, %x)", np.int32(1 << 30), "overflow"),
        ("greater(add(%x, %x), 0)", np.int32(1 << 30), "overflow"),
        ("sum(%x)", np.int32([1 << 30, 1 << 30, -(1 << 30)]), "overflow"),
        ("add(%x, %x)", np.int32(1 << 29), None),
        ("subtract(%x, 1i64)", np.int64(-(1 << 63)), "overflow"),
        ("subtract(%x, 1i64)", np.int64((1 << 63) - 1), None),
        ("add(%x, %x)", np.uint8(200), None),
        ("multiply(%x, %x)", np.int16(300), None),
        ('cast(%x, dtype="int8")', np.int32(300), None),
        ('cast(%x, dtype="int8")', np.float32(200), "cast"),
        ('cast(%x, dtype="int8")', np.float32(-100.5), None),
        ('cast(log(%x), dtype="int32")', np.float32(-1), "cast"),
        ("maximum(log(%x), 1f)", np.float32(-1), "NaN"),
        ("add(log(%x), 1f)", np.float32(-1), None),
        ("minimum(exp(%x), 100000f)", np.float32(1000), None),
        ("max(log(%x))", np.float32([0, 0]), "infinite"),
        ("max(log(%x))", np.float32([0, 2]), None),
        ("not_equal(log(%x), log(%x))", np.float32(-1), "NaN"),
        ("argsort(log(%x))", np.float32([-1, 2]), "NaN"),
        ("argsort(log(%x))", np.float32([1, 2]), None),
        ("topk(log(%x), k=1).1", np.float32([-1, 2]), "NaN"),
        ("sum(%x)", np.float16([6e4, 6e4, -6e4]), "sum"),
        ("prod(%x)", np.float16([300, 300, 0.01]), "sum"),
        ("take(cumprod(%x), 2)", np.float16([300, 300, 0]), "sum"),
        ("mean(%x)", np.float16([6e4, 6e4]), "sum"),
        ("mean(%x)", np.float16([3e4, 3e4]), None),
        # Only the first row's sum overflows, and both are wrong.
        ("mean(%x, axis=1)", np.float16([[6e4, 6e4], [1, 2]]), None),
        ("sum(log(%x))", np.float32([0, 1]), None),
        ("nn.conv1d_transpose(%x, log(%x))", np.float32([[[0, 2]]]), "times a zero"),
        ("nn.conv1d_transpose(%x, log(%x))", np.float32([[[3, 2]]]), None),
        ("nn.dense(%x, log(%x))", np.float32([[0, 2]]), "times a zero"),
        ("round(%x)", np.float32(2.5), None),
        # Only the first element overflows, and both are wrong.
        ("add(%x, %x)", np.int32([1 << 30, 1]), None),
    ],
)
def test_what_is_undefined(body, given, cause):
    found = undefined_cause(difference(body, given))
    assert cause in found if cause else found is None


def test_an_undefined_value_excuses_only_what_depends_on_it():
    body, given = "(add(%x, %x), subtract(%x, 1))", np.int32(1 << 30)
    assert "overflow" in undefined_cause(difference(body, given, wrong_field=0))
    assert undefined_cause(difference(body, given, wrong_field=1)) is None


def test_folding_is_excused_only_by_calls_on_constants():
    assert undefined_cause(difference("add(%x, %x)", np.int32(1 << 30)), only_constants=True) is None
    assert undefined_cause(difference("add(2000000000, 2000000000)", np.int32(0)), only_constants=True)


def test_what_kills_compiled_code():
    module = parse("def @main(%x: int32) { mod(%x, -1) }")
    assert "division" in fatal_in_run(module, [np.array(-(1 << 31), "int32")])
    assert fatal_in_run(module, [np.array(5, "int32")]) is None
    text = "def @main(%x: int32) {{ let %z = (subtract(2, {}), 1); if (False) {{ divide(7, %z.0) }} else {{ 1 }} }}"
    assert "division" in fatal_in_constants(parse(text.format(2)))
    assert fatal_in_constants(parse(text.format(1))) is None
