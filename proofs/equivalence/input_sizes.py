"""What the source requires of the `?` sizes of its inputs. A proof may assume that, as a trap excuses all."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final

from ...interp.leaves import leaves
from ...interp.values import Value
from ...spec.operators.sizes import Condition
from .logic import Model, Term, Theory, both, negation
from .sizes import Sizes
from .values import Symbolic

_LARGEST_SAMPLE: Final = 256


def size_terms(inputs: Value) -> list[Term]:
    tensors = (each for each in leaves(inputs) if isinstance(each, Symbolic))
    return [size for each in tensors for size in each.shape if not isinstance(size, int)]


def typical_values(theory: Theory, returns: Term, terms: Sequence[Term], preferred: int) -> list[int] | None:
    """Small sizes on which the source may return, as many as possible the preferred one."""
    model: Model | None = None
    for term in terms:
        wishes = (both(term >= low, term <= high) for low, high in _ranges(preferred))
        for wish in wishes:
            if (model := theory.find_model(both(returns, wish), share=0.2)) is not None:
                returns = both(returns, wish)
                break
        else:
            return None
    return [model.eval(term, model_completion=True).as_long() for term in terms] if model else None


def _ranges(preferred: int) -> list[tuple[int, int]]:
    return [(preferred, preferred), (preferred, 16), (preferred, _LARGEST_SAMPLE), (1, _LARGEST_SAMPLE)]


def assuming(theory: Theory, terms: Sequence[Term], values: Sequence[int]) -> Sizes:
    """The sizes with these values. The theory is then about such inputs only."""
    sizes = Sizes()
    for term, value in zip(terms, values, strict=True):
        theory.know(term == value)
        sizes.define(term, value)
    return sizes


def required(
    theory: Theory, returns: Term, terms: Sequence[Term], values: Sequence[int], seen: Sizes
) -> Sizes:
    """The sizes with what follows from `returns`. The theory is then about such inputs only.

    `values` are sizes on which it can hold. The constraints that were `seen` in the source are candidates.
    """

    def learn(fact: Term) -> bool:
        if follows := theory.rules_out(both(returns, negation(fact))):
            theory.know(fact)
        return follows

    sizes, inputs = Sizes(), {name: term for name, term in seen.variables.items() if any(map(term.eq, terms))}
    # The variables get the names that they have in the constraints.
    for term in seen.variables.values():
        sizes.of(term)
    for at, (term, value) in enumerate(zip(terms, values, strict=True)):
        sizes.samples[sizes.of(term).head] = value
        alike = (other for other, its in zip(terms[:at], values, strict=False) if its == value)
        if (same := next((each for each in (value, *alike) if learn(term == each)), None)) is not None:
            sizes.facts.append(sizes.of(term) == sizes.of(same))
            sizes.define(term, sizes.of(same))
    candidates: list[Condition] = [each for each in seen.constraints if {*each.variables} <= inputs.keys()]
    sizes.facts += [each for each in candidates if learn(seen.term(each))]
    return sizes
