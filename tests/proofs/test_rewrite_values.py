"""A right rewrite of a pass is proved to keep values, and a wrong one of the right type is refuted."""

from dataclasses import replace

import pytest

from relayspec.passes import layout, simplify
from relayspec.proofs import prove, theorems
from relayspec.proofs.rewrite_values import rewrite_value_theorem

RULES = {rule.name: rule for rule in (*simplify.RULES, *layout.RULES)}


@pytest.mark.parametrize("name", ["simplify/merge-casts", "simplify/merge-transposes", "layout/pad"])
def test_a_rewrite_keeps_values(name):
    (result,) = prove(theorems(f"{name}/values"))
    assert result.extent == "at 8 shapes"


def test_every_rewrite_has_the_theorem():
    names = {each.name for each in theorems("simplify", "layout")}
    assert sum(name.endswith("/values") for name in names) == len(RULES)


@pytest.mark.parametrize(
    ("name", "change"),
    [("double-negation", {"rewrite": lambda site: site.data}), ("zero-plus", {"ops": ("subtract",)})],
)
def test_a_rewrite_that_changes_values_is_refuted(name, change):
    rule = replace(RULES[name], **change)
    (result,) = prove([rewrite_value_theorem("wrong", rule, rule.ops)])
    assert result.status == "refuted"
