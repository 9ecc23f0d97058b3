"""benchmarks/faults.py hunts every fault. These tests hold the faults themselves to account."""

from collections import Counter
from functools import partial

import pytest

import relayspec as rs
from relayspec.checker.faults import FAULTS, dead_code, normal_forms, select
from relayspec.passes.effects import Effects
from relayspec.passes.typed_anf import Lowering

REPORTS = {"zero gradient", "if and tuples", "value for gradient", "bias shape", "concatenate"}


def test_the_catalogue_covers_each_place_and_each_report():
    places = Counter(each.place for each in FAULTS.values())
    assert places["pass"] >= 35
    assert places["rule"] + places["relation"] >= 25
    assert {each.report for each in FAULTS.values()} == REPORTS | {""}
    assert all(select(name).description() == {"kind": "fault", "name": name} for name in FAULTS)


@pytest.mark.parametrize(
    "scaffold",
    [partial(normal_forms._anf, Lowering), partial(normal_forms._gnf, Effects), dead_code._dce],
    ids=["anf", "gnf", "dce"],
)
def test_without_its_fault_a_variant_is_sound(scaffold):
    rs.assert_sound(scaffold, programs=60, jobs=0)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("anf-changes-its-input", "mutation"),
        ("anf-drops-copies", "invalid"),
        ("anf-nests-lets", "postcondition"),
        ("gnf-ignores-effects", "differs"),
        ("dce-drops-writes", "differs"),
        ("gradient-is-the-value", "gradient"),
    ],
)
def test_a_fault_is_caught_for_its_own_reason(name, kind):
    (finding,) = rs.check(select(name), programs=500, max_findings=1).findings
    assert finding.kind == kind
    assert rs.size(finding.program) <= 15


def test_an_unknown_fault_is_named():
    with pytest.raises(rs.InputError, match="did you mean dce-drops-writes"):
        select("dce-drop-writes")
