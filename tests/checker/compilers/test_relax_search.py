"""The search reaches what Relax passes look for."""

import pytest

import relayspec as rs

pytest.importorskip("tvm")

from relayspec.checker.compilers.relax import select
from relayspec.checker.compilers.relax.driver import RelaxCompiler
from relayspec.checker.search import mentions_of
from relayspec.checker.subjects.pipeline import stages_of
from relayspec.checker.subjects.program import as_program


@pytest.mark.parametrize(
    ("attribute", "shown"),
    [
        ("num_input=1", '"num_input": 1'),
        ("named_size=3", "R.Tensor((n, 2)"),
        ("match_cast=0", "R.match_cast("),
        ("kernels=1", "R.call_tir("),
    ],
)
def test_a_feature_is_written_and_keeps_the_meaning(attribute, shown):
    module = rs.parse(
        f"def @main(%x: Tensor[(3, 2), float32], %w: Tensor[(2), float32], {attribute}) {{ add(negative(%x), %w) }}"
    )
    written = RelaxCompiler().translate(as_program(module))
    assert shown in written.ir.script()
    assert rs.run(written.module, [[1, 2]] * 3, [5, 5]).tolist() == [[4, 3]] * 3


def test_a_pass_is_steered_by_its_name():
    (subject,) = select("ReorderPermuteDimsAfterConcat")
    assert mentions_of(stages_of(subject), rs.OPERATORS).operators == {"transpose", "concatenate"}


def test_a_rewrite_of_two_calls_fires_with_no_hint():
    assert rs.check("ExpandMatmulOfSum", subject="relax", programs=150, jobs=1, max_findings=1).total.changed
