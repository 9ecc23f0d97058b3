"""Green must be earned: each kind of wrong `passed`, and each kind of false alarm."""

from itertools import islice

import numpy as np
import pytest

import relayspec as rs
from relayspec.checker.compare.status import Skip
from relayspec.checker.compare.tolerance import tolerance_of
from tests import networks
from tests.mutated_pairs import gross_pairs

V, Q = "Tensor[(3), float32]", "Tensor[(?), float32]"
IMAGE = "Tensor[(1, 3, 32, 32), float32]"
XY = f"%x: {V}, %y: {V}"
COUNT = "def @count(%n: int32) -> int32 { if (%n <= 0) { 0 } else { 1 + @count(%n - 1) } }\n"
LOOP = "def @loop(%n: int32) -> int32 { @loop(%n) }\n"


def verdict(parameters, before, after, prelude="", **settings):
    modules = (rs.parse(f"{prelude}def @main({parameters}) {{ {body} }}") for body in (before, after))
    return rs.equivalent(*modules, **{"seconds": 600, **settings})


def batch_norms(depth, last):
    vector = "Tensor[(16), float32]"
    parameters = f"%x: Tensor[(2, 16), float32], %gain: {vector}, %shift: {vector}, %centre: {vector}"
    parameters += "".join(f", %v{level}: {vector}" for level in range(depth))
    layers = "".join(
        f"let %x = nn.batch_norm(%x, %gain, %shift, %centre, %v{level}).0; " for level in range(depth)
    )
    return rs.parse(f"def @main({parameters}) {{ {layers} {last} }}")


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_inputs_are_drawn_inside_the_domains(exact, seed):
    before, after = batch_norms(40, "negative(sum(%x))"), batch_norms(40, "sum(%x)")
    assert rs.equivalent(before, after, exact=exact, seed=seed, runs=3).status == "differs"


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_a_deep_network_gives_numbers(exact, seed):
    text = networks.resnet(width=8, size=32)
    before, after = rs.parse(text), rs.parse(text.replace("nn.relu", "negative"))
    assert rs.equivalent(before, after, exact=exact, seed=seed, runs=2).status == "differs"


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("%x * log(-1f)", "%y * log(-1f)"),
        ("(%x, %x * log(-1f))", "(%x, %y * log(-1f))"),
        ("sqrt(-1f - abs(%x))", "sqrt(-2f - abs(%y))"),
    ],
)
def test_nan_against_nan_is_no_comparison(before, after, exact):
    found = verdict(XY, before, after, exact=exact, runs=10)
    assert (found.status, found.reason) == ("inconclusive", Skip.NOT_A_NUMBER)


@pytest.mark.parametrize("inner", ["acos(%x * 3f)", "log(%x - 15f)", "sqrt(-%x)", "acosh(%x)"])
def test_a_narrow_domain_is_found(inner):
    assert verdict("%x: Tensor[(500), float32]", f"sum({inner})", f"-sum({inner})").status == "differs"


def test_a_nan_that_no_input_can_change_is_compared():
    assert verdict(XY, "(%x, log(-1f))", "(%x, 0f / 0f)", runs=3).status == "passed"


def test_a_value_that_the_tolerance_swallows_is_no_comparison():
    swallowed = "(sigmoid({}) + 1e9f) - 1e9f".format
    found = verdict(XY, f"(%y, {swallowed('%x')})", "(%y, sigmoid(%x) + 0.25f)", exact=False, runs=10)
    assert (found.status, found.reason) == ("inconclusive", Skip.ROUNDING)


NARROW = {
    "a clip on an image": (f"%x: {IMAGE}", "clip(%x, a_min=0f, a_max=6f)", "nn.relu(%x)"),
    "a clip on a vector": ("%x: Tensor[(8), float32]", "clip(%x, a_min=0f, a_max=6f)", "nn.relu(%x)"),
    "a bound in the target alone": (f"%x: {V}", "%x", "minimum(%x, 250000f)"),
    "a bound on a multiple": (f"%x: {V}", "%x * 1e-3f", "minimum(%x * 1e-3f, 40f)"),
    "tanh of an image": (f"%x: {IMAGE}", "tanh(%x)", "%x"),
    "small values flushed": (f"%x: {V}", "%x", "where(abs(%x * 100f) < 1e-3f, zeros_like(%x), %x)"),
    "a narrow window": ("%x: float32", "%x", "if (abs(%x - 77f) < 0.5f) { 0f } else { %x }"),
    "a sum of the first four": (
        f"%x: {Q}",
        "sum(%x)",
        "sum(strided_slice(%x, begin=[0], end=[4], strides=[1]))",
    ),
    "a sum of the first 5,000": (
        f"%x: {Q}",
        "sum(%x)",
        "sum(strided_slice(%x, begin=[0], end=[5000], strides=[1]))",
    ),
    "two unknown sizes": (f"%x: {Q}, %y: {Q}", 'shape_of(%x, dtype="int64")', 'shape_of(%y, dtype="int64")'),
    "a long list": ("%l: List[float32]", "@length(%l)", "minimum(@length(%l), 10)"),
    "a closure's argument": (
        "",
        "fn (%x: float32) { %x }",
        "fn (%x: float32) { minimum(%x * 1e-3f, 9f) * 1e3f }",
    ),
    "one of many parameters": (
        ", ".join(f"%p{n}: {V}" for n in range(30)),
        "nn.relu(%p21)",
        "clip(%p21, a_min=0f, a_max=6f)",
    ),
    "a narrowing cast": ("%n: int32", "%n", 'cast(cast(%n, dtype="int16"), dtype="int32")'),
    "the upper half": ("%n: int64", "%n", 'cast(cast(%n, dtype="int32"), dtype="int64")'),
    "wrapping": ("%n: uint8", "(%n + %n) / 2u8", "%n"),
    "one integer": ("%n: int32", "0", "if (%n == 48271) { 1 } else { 0 }"),
    "a strict comparison": (f"%x: {V}", "%x > 0.3f", "%x >= 0.3f"),
}


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("name", NARROW)
def test_inputs_reach_what_a_program_can_tell_apart(name, exact):
    assert verdict(*NARROW[name], exact=exact).status == "differs"


MASKED = "nn.softmax(where(%y > 0f, %x, full_like(%x, {})))".format
NO_SLACK = {
    "an unused infinity": ("let %u = log(0f); %x + %y", "%x - %y"),
    "an infinity in another field": ("(log(%x * 0f), %x + %y)", "(log(%x * 0f), %x - %y)"),
    "an infinity in another element": ("concatenate((%x / 0f, %x))", "concatenate((%x / 0f, %x * 1.01f))"),
    "a large value in another element": ("concatenate((%x * 1e30f, %x))", "concatenate((%x * 1e30f, %y))"),
    "a jump at a constant": ("%x * floor(2f)", "%x * 3f"),
    "a jump at a sum of constants": ("%x * floor(1f + 1f)", "%x * floor(1f + 2f)"),
    "a jump in another field": ("(floor(%y * 0.1f * 10f), %x)", "(floor(%y), %x * 1.001f)"),
    "a branch that rounding decides": (
        "let %u = if (sum(%y * 0.1f) * 10f > sum(%y)) { 1 } else { 2 }; %x",
        "%x * 1.001f",
    ),
    "tiny values": ("%x * 1e-8f", "%x * -1e-8f"),
    "tinier values": ("%x * 1e-30f", "%x * 1.01e-30f"),
    "a masked softmax": (MASKED("log(0f)"), MASKED("0f")),
    "an infinity for a number": ("%x", "%x / 0f"),
    "a NaN made of a new infinity": ("%x", "%x + 0f * log(0f)"),
    "a NaN outside a domain": ("sqrt(%x) * sqrt(%x)", "%x"),
    "a small error": ("%x + %y", "(%x + %y) * 1.0001f"),
}


@pytest.mark.parametrize("name", NO_SLACK)
def test_a_tolerance_belongs_to_one_element(name):
    assert verdict(XY, *NO_SLACK[name], exact=False).status == "differs"


H = "Tensor[(3), float16]"
ROUNDING_ONLY = {
    "a long sum in order": ("%x: Tensor[(100000), float32]", "sum(%x)", "take(cumsum(%x), 99999)"),
    "a long sum of one number": (
        "%x: Tensor[(200000), float32]",
        "sum(%x * 0f + 0.1f)",
        "take(cumsum(%x * 0f + 0.1f), 199999)",
    ),
    "a long sum in float64": (
        "%x: Tensor[(100000), float64]",
        "sum(%x * 0f64 + 0.1f64)",
        "take(cumsum(%x * 0f64 + 0.1f64), 99999)",
    ),
    "folded constants": (XY, "(%x + 1073741824f) + 1f", "%x + 1073741824f"),
    "a reciprocal": (XY, "floor(%x / 3f)", "floor(%x * 0.33333334f)"),
    "distribution": (XY, "(%x + %y) * %x", "%x * %x + %y * %x"),
    "distribution over a quotient": (XY, "tanh((%x + 1f) / %y)", "tanh(%x / %y + 1f / %y)"),
    "the sign of a zero": (XY, "atan(1f / (%x + 0f))", "atan(1f / %x)"),
    "an overflow": (f"%x: {H}", "(%x * 300f16) * 300f16 / 300f16", "%x * 300f16"),
    "an underflow": (XY, "log(exp(%x))", "%x"),
    "log of softmax": (XY, "log(nn.softmax(%x))", "nn.log_softmax(%x)"),
    "a saturated function": (XY, "1f - sigmoid(%x)", "sigmoid(-%x)"),
    "an absorbed term": (XY, "(%y + %x * 1e-20f) - %y", "%x * 1e-20f"),
    "softmax written out": (XY, "nn.softmax(%x)", "exp(%x) / sum(exp(%x))"),
    "variance written out": (
        XY,
        "mean((%x - mean(%x)) * (%x - mean(%x)))",
        "mean(%x * %x) - mean(%x) * mean(%x)",
    ),
    "an index that rounding decides": (XY, "argmax(%x * 0.1f * 7f + %y)", "argmax(%x * 0.7f + %y)"),
    "a constructor that rounding decides": (
        "%x: float32",
        "if (%x * 0.1f * 10f > %x + 1f - 1f) { Some(%x) } else { None }",
        "if (%x > %x + 1f - 1f) { Some(%x) } else { None }",
    ),
}


@pytest.mark.parametrize("name", ROUNDING_ONLY)
def test_rounding_is_no_alarm(name):
    runs = 8 if "long" in name else 100
    assert verdict(*ROUNDING_ONLY[name], exact=False, runs=runs).status == "passed"


def test_a_target_that_passes_the_memory_limit_is_no_pass():
    huge = 'sum(zeros(shape=[100000, 100000, 100], dtype="float32"))'
    found = verdict("%b: bool", "0f", f"if (%b) {{ 0f }} else {{ {huge} }}", runs=10)
    assert (found.status, found.reason, found.inputs) == ("inconclusive", Skip.TARGET_OVER_LIMIT, (False,))
    found = verdict("%b: bool", f"if (%b) {{ 0f }} else {{ {huge} }}", "if (%b) { 0f } else { 1f }", runs=10)
    assert (found.status, found.reason) == ("inconclusive", Skip.SOURCE_OVER_LIMIT)


@pytest.mark.parametrize(
    "source",
    ["if (%b) { 3 } else { @count(20000) }", '@count(3 + cast(logical_not(%b), dtype="int32") * 19997)'],
)
def test_a_source_gets_the_fuel_that_it_needs(source):
    found = verdict("%b: bool", source, "3", COUNT, runs=6)
    assert (found.status, found.inputs, found.expected) == ("differs", (False,), 20000)


def test_a_target_gets_the_fuel_that_it_needs():
    found = verdict("%b: bool", "3", "if (%b) { 3 } else { @count(3000) }", COUNT, runs=4)
    assert (found.status, found.actual) == ("differs", 3000)


def test_a_branch_that_never_finished_is_no_pass():
    found = verdict("%b: bool", "if (%b) { 3 } else { @loop(0) }", "3", LOOP, runs=6, fuel=500)
    assert (found.status, found.reason) == ("inconclusive", Skip.SOURCE_OUT_OF_FUEL)


def test_a_loop_that_is_long_for_some_inputs_passes_on_the_others():
    found = verdict("%n: int32", "@count(%n)", "maximum(%n, 0)", COUNT, runs=30, fuel=200)
    assert found.status == "passed"
    assert found.skipped[Skip.SOURCE_OUT_OF_FUEL] > 0


def test_the_tolerance_for_another_compiler_covers_its_order_of_summation():
    module = rs.parse("def @main(%x: Tensor[(2, 5000), float32]) { sum(%x, axis=[1]) }")
    x = np.random.default_rng(0).uniform(0, 1, (2, 5000)).astype(np.float32) * np.float32([[1e-9], [1e9]])
    result, bounds = rs.run(module, x), tolerance_of(module, [x])
    assert (abs(np.cumsum(x, axis=1)[:, -1] - result) < bounds).all()
    assert (bounds < 1e-3 * result).all()


def test_a_gross_difference_that_one_mutation_made_is_found():
    """benchmarks/verdicts.py does this for 20,000 pairs."""
    pairs = list(islice(gross_pairs(seed=0, searches=24), 100))
    assert any(is_network for _, _, is_network in pairs)
    for exact in (True, False):
        verdicts = [rs.equivalent(source, mutant, exact=exact, seconds=600) for source, mutant, _ in pairs]
        assert sum(each.status == "differs" for each in verdicts) >= 98


@pytest.mark.parametrize("name", ["a clip on a vector", "a sum of the first four", "a narrow window"])
def test_a_program_of_the_corpus_gets_enough_inputs(name):
    source, target = (rs.parse(f"def @main({NARROW[name][0]}) {{ {body} }}") for body in NARROW[name][1:])

    def rewrite(module):
        return target if str(module) == str(source) else module

    assert rs.check(rewrite, corpus=source, programs=1, jobs=0).exit_status == 1
