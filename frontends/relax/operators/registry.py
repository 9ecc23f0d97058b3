"""The table of Relax operators.

An operator that one of ours matches is a line, with our name first and our attributes first:

    rename("nn.leaky_relu=nn.leakyrelu", "alpha")

Those of `mappings.py`, which are written as well as read, need not even that. Any other is a function of
the call and of one `Term` for each argument. A shape is an int64 vector, and a scalar has rank 0:

    @operator("nn.silu")
    def _silu(call: RelaxCall, data: Term) -> Term:
        return data * data.apply("sigmoid")

A size in `term.shape` may be `UNKNOWN`. `call.builder.sizes(term)` gives sizes that always have a value,
and the builder's other methods take those. A rule raises `Unsupported("what")` for a call it cannot read.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Final, TypeAlias, TypeVar

from ....spec.errors import Unsupported
from ....spec.operators import Settings, Term
from ..builder import BlockBuilder
from ..mappings import THEIRS, OperatorMapping, mapping

Rule: TypeAlias = Callable[..., Term]
R = TypeVar("R", bound=Rule)


@dataclass(frozen=True)
class RelaxCall:
    """One call. `name` is without `relax.`."""

    name: str
    attrs: Settings
    builder: BlockBuilder

    def number(self, scalar: Term) -> Any:
        """The value of an argument that must be a constant."""
        known = self.builder.known(scalar)
        if known is None:
            raise Unsupported(f"{self.name} with an argument that is known only at run time")
        return known


def _renamed(entry: OperatorMapping, call: RelaxCall, *operands: Term) -> Term:
    attrs = entry.from_relax(vars(call.attrs))
    if attrs is None:
        raise Unsupported(f"{call.name} with these attributes")
    return call.builder.call(entry.ours, *operands, **attrs)


RULES: Final[dict[str, Rule]] = {name: partial(_renamed, entry) for name, entry in THEIRS.items()}


def rename(names: str, attrs: str = "", **fixed: Any) -> None:
    """Each name is `ours=theirs`, or written once. `fixed` has the only values that we read."""
    entry = mapping(names, attrs, **fixed)
    RULES[entry.theirs] = partial(_renamed, entry)


def operator(*names: str) -> Callable[[R], R]:
    def register(rule: R) -> R:
        RULES.update(dict.fromkeys(names, rule))
        return rule

    return register


def rule_for(name: str) -> Rule:
    if name not in RULES:
        raise Unsupported(f"the operator {name}")
    return RULES[name]
