"""What the entries for the operators of TVM's importers share. They are not listed: see the manual."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .attributes import Attribute
from .definition import Operand, Operator
from .terms import Term


def composite(
    name: str,
    summary: str,
    operands: Sequence[Operand],
    decomposition: Callable[..., Term],
    *attributes: Attribute,
    **others: Any,
) -> Operator:
    """An unlisted entry. Its decomposition states its own constraints with `builder.constrain`."""
    return Operator(
        name=name,
        summary=summary,
        operands=tuple(operands),
        attributes=attributes,
        decomposition=decomposition,
        listed=False,
        specialised=True,
        **others,
    )


def attributes_of(family: Iterable[Operator], name: str, without: Sequence[str] = ()) -> list[Attribute]:
    (operator,) = (each for each in family if each.name == name)
    return [each for each in operator.attributes if each.name not in without]


def along(vector: Term, axis: int, rank: int) -> Term:
    """A vector, shaped to broadcast along `axis` of a tensor of this rank."""
    trailing = rank - 1 - axis
    return vector.apply("expand_dims", axis=1, num_newaxis=trailing) if trailing else vector


def counts(like: Term, axis: int) -> Term:
    """Each element's index along `axis`, as int64."""
    return like.cast("int64").apply("ones_like").apply("cumsum", axis=axis, dtype="int64", exclusive=True)


def count_to(count: Term) -> Term:
    """The int64 vector 0, 1, ..., count - 1, for a count that is known only at run time."""
    return counts(count.cast("int64").apply("reshape", newshape=[1]).apply("dyn.zeros", dtype="int64"), 0)
