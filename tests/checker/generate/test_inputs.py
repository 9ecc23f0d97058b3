import numpy as np
import pytest

from relayspec.checker.generate.inputs import Style, draw_inputs
from relayspec.checker.generate.tensors import EXTREME, PATTERNS, draw_tensor
from relayspec.interp.display import show
from relayspec.interp.entry import run
from relayspec.interp.values import copy_values
from relayspec.spec.errors import InputError, LimitError
from relayspec.spec.operators.choices import SeededChoices
from relayspec.spec.text import parse
from relayspec.spec.types import DTYPES, TensorType


def draws(text, count=100, **settings):
    module = parse(text)
    return module, [draw_inputs(module, SeededChoices(seed), **settings) for seed in range(count)]


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_pattern_gives_the_type_asked_for(dtype):
    for pattern in (*PATTERNS, EXTREME):
        for shape in ((), (0, 2), (2, 3), (30, 30)):
            tensor = draw_tensor(TensorType(shape, dtype), SeededChoices(0), pattern)
            assert (type(tensor), tensor.shape, tensor.dtype) == (np.ndarray, shape, dtype)


def test_floats_include_ties_zeros_narrow_domains_and_extremes():
    _, drawn = draws("def @main(%x: Tensor[(4), float32]) { %x }", 400)
    tensors = [x for (x,) in drawn]
    assert sum(len(set(x.tolist())) == 4 for x in tensors) > 100
    assert sum((x == x.max()).sum() > 1 for x in tensors) > 60
    assert sum(((x > 0) & (x < 1)).all() for x in tensors) > 12
    assert any((np.signbit(x) & (x == 0)).any() for x in tensors)
    assert 0 < sum(not np.isfinite(x).all() for x in tensors) < len(tensors) / 4


def test_integers_include_negatives_counters_and_the_limits():
    _, drawn = draws("def @main(%x: Tensor[(4), int64]) { %x }", 400)
    assert {-1, 0, 1, 3, -(2**63), 2**63 - 1} <= {each for (x,) in drawn for each in x.tolist()}


def test_ordinary_inputs_stay_small():
    _, drawn = draws("def @main(%x: Tensor[(4), float16], %n: int8) { %x }", style=Style.ORDINARY)
    assert all(np.abs(value).max() < 10 for inputs in drawn for value in inputs)


def test_references_alias_sometimes():
    _, drawn = draws("def @main(%a: ref(int32), %b: (ref(int32),)) { () }")
    assert 20 < sum(a is b for a, (b,) in drawn) < 70


def test_a_copy_of_a_function_starts_afresh():
    module, drawn = draws("def @main(%f: fn () -> int32) { (%f(), %f()) }", 30)
    results = [[show(run(module, *copy_values(inputs))) for _ in range(2)] for inputs in drawn]
    assert all(first == second for first, second in results)
    assert any(a != b for a, b in (run(module, *inputs) for inputs in drawn))


@pytest.mark.parametrize(
    "text",
    [
        "def @main(%a: Tensor[(?), float32], %b: Tensor[(?), float32]) { %a + %b }",
        "def @main(%a: Tensor[(?), float32]) { let %b: Tensor[(7), float32] = %a; %b }",
    ],
)
def test_unknown_sizes_fit(text):
    module, drawn = draws(text, 20)
    assert all(run(module, *inputs).shape in [each.shape for each in inputs] for inputs in drawn)


def test_data_values_vary_and_end_whatever_the_order_of_constructors():
    _, drawn = draws("type T { Fork(T, T, T), Leaf(int32), }\ndef @main(%t: T) { %t }", 50)
    sizes = {show(tree).count("Leaf") for (tree,) in drawn}
    assert 1 in sizes
    assert len(sizes) > 4


def test_a_type_that_holds_itself_behind_a_function_has_values():
    text = """type Stream { Next(int32, fn () -> Stream), }
    def @main(%s: Stream) { match (%s) { Next(_, %f) => match (%f()) { Next(%x, _) => %x, }, } }"""
    module, [inputs] = draws(text, 1)
    assert run(module, *inputs).dtype == "int32"


def test_a_type_without_values_is_refused():
    with pytest.raises(InputError, match="cannot draw a value of Loop"):
        draws("type Loop { Again(Loop), }\ndef @main(%x: Loop) { () }")


def test_a_huge_parameter_is_refused_before_it_is_allocated():
    with pytest.raises(LimitError):
        draws("def @main(%x: Tensor[(100000, 100000), float32]) { () }")
