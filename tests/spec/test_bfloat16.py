"""bfloat16, which numpy does not count as a float, through every part that handles values."""

import numpy as np
import pytest

import relayspec as rs
from relayspec.checker.generate import Options, example
from relayspec.interp.json_values import from_json, to_json
from relayspec.interp.leaves import leaves, map_leaves
from relayspec.spec.operators.choices import SeededChoices
from relayspec.spec.operators.drawing import NoCall
from relayspec.spec.types import INTEGERS, is_float_dtype
from tests.checker.operator_calls import draw_program

VECTOR = "Tensor[(4), bfloat16]"


def program(body, type_=VECTOR):
    return rs.parse(f"def @main(%x: {type_}, %y: {type_}) {{ {body} }}")


def in_float32(value):
    return map_leaves(lambda each: each.astype("float32") if is_float_dtype(each.dtype) else each, value)


@pytest.mark.parametrize("name", rs.OPERATORS)
def test_a_kernel_and_its_gradient_are_those_of_float32_rounded(name):
    choices = SeededChoices(name)
    for _ in range(2):
        try:
            module, inputs = draw_program(
                rs.OPERATORS[name], choices, ("bfloat16", *INTEGERS[:2], "bool"), ties=True
            )
        except NoCall:
            continue
        wide = rs.parse(str(module).replace("bfloat16", "float32"))
        if any(is_float_dtype(each.dtype) for each in leaves(tuple(inputs))):
            module, wide = rs.gradient(module), rs.gradient(wide)
        try:
            expected = rs.run(wide, *map(in_float32, inputs))
        except rs.Trap:
            continue
        for got, want in zip(leaves(rs.run(module, *inputs)), leaves(expected), strict=True):
            assert got.dtype == ("bfloat16" if want.dtype == "float32" else want.dtype)
            scale = np.abs(np.nan_to_num(want * 1.0, posinf=0, neginf=0)).max(initial=1)
            if scale < 1e38:
                np.testing.assert_allclose(got.astype(float), want, 0, scale / 64, err_msg=str(module))


def test_a_sum_does_not_stall_at_256():
    assert rs.run(rs.parse('def @main() { sum(ones(shape=[1024], dtype="bfloat16")) }')) == 1024


def test_constants_and_values_keep_their_bits_as_text_and_as_json():
    folded = rs.transform(rs.parse('def @main() { cast(exp(1f), dtype="bfloat16") }'), "fold")
    value = rs.run(rs.parse(str(folded)))
    assert (value.dtype, float(value)) == ("bfloat16", 2.71875)
    assert from_json(to_json(value)).tobytes() == value.tobytes()


def test_python_numbers_are_rounded_but_must_be_in_range():
    assert float(rs.run(program("%x", "bfloat16"), 257, 0.1)) == 256
    with pytest.raises(rs.InputError):
        rs.run(program("%x", "bfloat16"), 1e39, 0)


@pytest.mark.parametrize("type_", ["bfloat16", VECTOR])
def test_programs_are_compared_exactly_or_up_to_its_rounding(type_):
    first, second = program("(%x + %y) + %x", type_), program("(%x + %x) + %y", type_)
    assert rs.equivalent(first, second).status == "differs"
    assert rs.equivalent(first, second, exact=False).status in ("passed", "proved")
    assert rs.equivalent(first, program("%x + %y", type_), exact=False).status == "differs"


def test_random_programs_have_it_only_on_request():
    assert not any("bfloat16" in str(example(seed, Options())) for seed in range(20))
    assert any("bfloat16" in str(example(seed, Options(dtypes=["bfloat16", "bool"]))) for seed in range(5))


@pytest.mark.parametrize("pipeline", ["fold,simplify,pe", "gradient"])
def test_our_passes_are_checked_on_it(pipeline):
    options = Options(dtypes=["bfloat16", "float32", "int32", "bool"])
    report = rs.check(pipeline, programs=25, jobs=1, options=options)
    assert not report.findings
