"""The generator as a Hypothesis strategy, and single examples of it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from hypothesis import reject
from hypothesis.strategies import SearchStrategy

from ...spec.module import Module
from .engine import ChoicesStrategy, HypothesisChoices, new_test_case
from .grammar import generate
from .options import Options
from .pruning import pruned


def programs(options: Options | None = None, **settings: Any) -> SearchStrategy[Module]:
    """A strategy of well-typed, terminating modules. The keywords are the fields of `Options`."""
    chosen = replace(options or Options(), **settings)

    def build(choices: HypothesisChoices) -> Module:
        return pruned(generate(choices, chosen), chosen, choices.keep) or reject()

    return ChoicesStrategy(build, "programs()")


def example(seed: int | str, options: Options | None = None) -> Module:
    """The program that Hypothesis draws from this seed."""
    return generate(new_test_case(seed), options)
