"""Proofs about the elements of tensors."""

from collections import Counter
from dataclasses import replace
from itertools import count, islice

import pytest

import relayspec as rs
from relayspec.checker.compare.proving import by_proof
from relayspec.proofs.equivalence import prove_equivalent
from relayspec.syntax import OpCall, map_nodes
from tests import networks
from tests.proofs import doubtful_pairs, network_rewrites, scaled_rewrites
from tests.proofs.rewrite_pairs import REWRITES, program

# Far more than any of them needs, so that a busy machine does not fail a test.
SECONDS = 120


def verdict(before, after, exact=True):
    return by_proof(before, after, exact=exact, fuel=1000, seconds=SECONDS)


@pytest.mark.parametrize("name", [*REWRITES][::3])
def test_a_true_rewrite_is_proved_and_its_twin_differs(name):
    rewrite = REWRITES[name]
    before, after, twin = rewrite.modules()
    proof = verdict(before, after, rewrite.exact)
    assert proof.status == "proved"
    assert ("over the reals" in proof.message) == (not rewrite.exact)
    assert verdict(before, twin, rewrite.exact).status == "differs"


@pytest.mark.parametrize(
    "name",
    [
        "a 1x1 kernel is enlarged",
        "a patch embedding is a dense layer",
        "a batch norm folds into the next layer",
        "a sigmoid passes max pooling",
        "a variance is two means",
    ],
)
def test_a_rewrite_of_a_whole_layer_is_proved(name):
    assert verdict(*network_rewrites.REWRITES[name].modules()[:2], exact=False).status == "proved"


ANY_BATCH = scaled_rewrites.rewrites(scaled_rewrites.ANY_BATCH, "int8")


@pytest.mark.parametrize("name", [*ANY_BATCH][4::5])
def test_a_rewrite_is_proved_for_every_size_and_its_twin_differs(name):
    before, after, twin = ANY_BATCH[name].modules()
    assert verdict(before, after).message == "equivalent on all inputs"
    assert verdict(before, twin).status == "differs"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("sum(%x + %y)", "sum(%x) + sum(%y)"),
        ("strided_slice(%x, begin=[0], end=[100])", "%x"),
        ("sum(strided_slice(%x, begin=[0], end=[100]))", "sum(%x)"),
        ("sum(%x) + sum(%y)", "sum(%x) + sum(%y) + sum(%x + %y) * 0"),
        ("sum(%x)", "let %unused = max(%x); sum(%x)"),
    ],
)
def test_a_rewrite_that_fails_at_some_size_is_not_proved(before, after):
    assert not is_proved(before, after, "int32", params="x:? y:?")


def test_a_proof_for_some_sizes_only_names_them():
    before, after = (program("x:?", x, "int32") for x in ("prod(%x)", "prod(reverse(%x, axis=0))"))
    found = verdict(before, after)
    assert found.status == "inconclusive"
    assert "where the ? sizes of the inputs are (1) or (2) or (3)" in found.message


NAMED_SIZES = """
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor(("b", "s", 16), "int32"), y: R.Tensor(("b", "s", 16), "int32")):
        b, s = T.int64(), T.int64()
        return {}
"""


def test_the_named_sizes_of_relax_are_known_to_be_equal(tmp_path):
    pytest.importorskip("tvm")

    def load(body):
        (tmp_path / "module.py").write_text(NAMED_SIZES.format(body))
        return rs.load(tmp_path / "module.py")

    bodies = "R.sum(R.reshape(R.add(x, y), (b * s, 16)), axis=[0])", "R.sum(x, [0, 1]) + R.sum(y, [0, 1])"
    assert verdict(*(load(each) for each in bodies)).status == "proved"


def test_moving_data_needs_no_reals_even_where_they_are_allowed():
    before, after, _ = REWRITES["transpose through add"].modules()
    assert rs.equivalent(before, after, prove=True, exact=False, runs=2).message == "equivalent on all inputs"


NEVER = [
    ("float32", "exp(log(%x))", "%x"),
    ("float32", "sqrt(%x) * sqrt(%x)", "%x"),
    ("float32", "%x / %y * %y", "%x"),
    ("float32", "log(%x) * 0f", "%x * 0f"),
    ("float32", "%x + sqrt(%y) - sqrt(%y)", "%x"),
    ("float32", "log(%x * %y)", "log(%x) + log(%y)"),
    ("float32", "where(less(log(%x), 0f), %x, %y)", "where(greater_equal(log(%x), 0f), %y, %x)"),
    ("float32", 'cast(cast(%x, dtype="float16"), dtype="float32")', "%x"),
    ("float32", 'cast(cast(%x, dtype="int32"), dtype="float32")', "%x"),
    ("float32", "%x * 1.0000001f", "%x"),
    ("int32", "%x * 2 / 2", "%x"),
    ("int32", "less(%x + 1, %y + 1)", "less(%x, %y)"),
    ("int32", "%x", "%x + %x / %y * 0"),
    ("int32", 'cast(cast(%x, dtype="int16"), dtype="int32")', "%x"),
    ("int32", 'cast(cast(%x, dtype="float32"), dtype="int32")', "%x"),
    ("int8", 'cast(cast(%x, dtype="uint16"), dtype="int32")', 'cast(%x, dtype="int32")'),
    ("int8", 'cast(sum(%x), dtype="int32")', 'sum(cast(%x, dtype="int32"))'),
]
ONLY_OVER_THE_REALS = [
    ("(%x + %y) + %y", "%x + (%y + %y)"),
    ("%x + 0f", "%x"),
    ("%x * 0f", "zeros_like(%x)"),
    ("%x - %x", "zeros_like(%x)"),
    ("negative(%x - %y)", "%y - %x"),
    ("sum(reverse(%x, axis=0))", "sum(%x)"),
    ("where(less(%x, %y), %y, %x)", "maximum(%x, %y)"),
    ("nn.softmax(%x + max(%y))", "nn.softmax(%x)"),
    ("log(nn.softmax(%x))", "nn.log_softmax(%x)"),
]


def is_proved(before, after, dtype="float32", exact=True, params="x:3 y:3", seconds=SECONDS):
    modules = (program(params, body, dtype) for body in (before, after))
    with doubtful_pairs.trying_every_candidate():
        return prove_equivalent(*modules, exact=exact, seconds=seconds).proved


@pytest.mark.parametrize(("dtype", "before", "after"), NEVER)
def test_a_rewrite_that_fails_on_some_finite_input_is_not_proved(dtype, before, after):
    assert not is_proved(before, after, dtype, exact=False, seconds=5)


@pytest.mark.parametrize(("before", "after"), ONLY_OVER_THE_REALS)
def test_float_algebra_is_proved_only_where_rounding_is_free(before, after):
    assert not is_proved(before, after, seconds=2)
    assert verdict(program("x:3 y:3", before), program("x:3 y:3", after), exact=False).over_the_reals


@pytest.mark.parametrize(
    ("before", "after"),
    [("%x * 1f", "%x"), ("%x * 2f", "%x + %x"), ("%x / 4f", "%x * 0.25f"), ("-max(%x)", "min(%x * -1f)")],
)
def test_a_law_of_ieee_arithmetic_is_proved_for_every_bit(before, after):
    assert is_proved(before, after)
    assert rs.equivalent(program("x:3", before), program("x:3", after), runs=20).status == "passed"


def test_an_integer_division_keeps_its_trap_when_it_is_moved():
    before, after = (
        program("x:2x3 y:2x3", each, "int32")
        for each in ("transpose(%x / %y)", "transpose(%x) / transpose(%y)")
    )
    assert verdict(before, after).status == "proved"


def test_the_mean_of_nothing_is_not_zero():
    assert not is_proved("mean(%x, axis=[0])", "sum(%x, axis=[0])", exact=False, params="x:0x3")


def test_nothing_is_proved_from_one_value_of_an_unknown_size():
    assert not is_proved("reverse(%x, axis=0)", "%x", params="x:?")


def test_an_operator_that_replaces_a_built_in_one_does_not_get_its_formula():
    table = rs.OPERATORS.extend(replace(rs.OPERATORS["add"], kernel=lambda attrs, x, y: x + y * (x != 48271)))
    header = "def @main(%x: Tensor[(3), int32], %y: Tensor[(3), int32])"
    modules = (rs.parse(f"{header} {{ {body} }}", operators=table) for body in ("%x + %y", "%y + %x"))
    assert not prove_equivalent(*modules).proved


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("where(equal(%x, 48271), %y, %x)", "%x"),
        ("where(equal(%x * 3 + 1, 144814), %y, %x)", "%x"),
        ("if (equal(sum(%x), 48271)) { %y } else { %x }", "%x"),
        (
            "strided_slice(equal(transpose(%x), 48271), begin=[2, 3], end=[3, 4])",
            'zeros(shape=[1, 1], dtype="bool")',
        ),
    ],
)
def test_a_difference_behind_one_value_of_one_element_is_found(before, after):
    assert verdict(*(program("x:4x5 y:4x5", body, "int32") for body in (before, after))).status == "differs"


def test_one_rewrite_inside_a_network_is_proved():
    before = rs.parse(networks.resnet(width=4, size=16))
    additions = count()

    def rule(node):
        is_add = isinstance(node, OpCall) and node.op == "add"
        return node.with_children(node.args[::-1]) if is_add and next(additions) == 3 else node

    after = map_nodes(before, rule)
    assert str(after) != str(before)
    assert verdict(before, after).message == "equivalent on all inputs"


@pytest.mark.parametrize("exact", [True, False])
def test_no_mutant_is_proved_that_a_run_refutes(exact):
    pairs = islice(doubtful_pairs.mutated(exact), 40)
    with doubtful_pairs.trying_every_candidate():
        found = Counter(doubtful_pairs.judge_mutant(*pair, exact, seconds=0.5) for pair in pairs)
    assert not found["refuted"]
    assert found["unproved"] >= 10


def test_no_pair_that_agrees_at_one_size_is_proved_if_another_refutes_it():
    pairs = islice(doubtful_pairs.alike_at_one_size(0), 20)
    with doubtful_pairs.trying_every_candidate():
        found = Counter(doubtful_pairs.judge_at_many_sizes(*pair) for pair in pairs)
    assert not found["refuted"]
    assert found["proved"] and found["unproved"]


@pytest.mark.parametrize(("dtype", "exact"), [("float32", False), ("int8", True)])
def test_no_lookalike_is_proved_that_a_special_value_refutes(dtype, exact):
    pairs = islice(doubtful_pairs.lookalikes(0, dtype), 30)
    with doubtful_pairs.trying_every_candidate():
        found = Counter(doubtful_pairs.judge_lookalikes(*pair, dtype, exact) for pair in pairs)
    assert not found["refuted"]
    assert found["proved"] >= 3


def test_a_report_says_which_proofs_are_over_the_reals():
    report = rs.validate(program("x:3", "%x + 0f"), "simplify", prove=True)
    assert "proved: over the reals, ignoring rounding and overflow (1)" in str(report)
