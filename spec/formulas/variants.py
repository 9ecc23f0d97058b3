"""The cases that an operator's page shows: a typical one, and one for each other mode of an attribute."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Final, NamedTuple

from ..operators import Attribute, Axes, Axis, Choice, Flag, Integers, Operator
from ..operators.attributes import REQUIRED
from ..operators.drawing import DrawnCall
from ..operators.examples import drawn_calls, improved, result_of, tensors_in
from ..operators.layouts import LayoutName
from ..types import TensorType
from .general import Case, general_case, plain_kind, retyped

_RANK: Final = 3


def variants(
    operator: Operator, operators: Mapping[str, Operator], *, on_vectors: bool = False
) -> Iterator[Case]:
    """`on_vectors` gives every operand one axis of one size, which says all about an elementwise operator."""
    oddness = partial(_oddness, operator)
    calls = sorted(drawn_calls(operator), key=oddness)
    calls[:0] = [improved(operator, each, oddness) for each in calls[:1]]
    if on_vectors:
        calls = [
            (tuple(TensorType([2], x.dtype) for x in tensors_in(types)), attrs) for types, attrs in calls
        ]
        calls = [each for each in calls if result_of(operator, each)]
    if not calls:
        return
    yield (first := general_case(operator, operators, calls[0], on_vectors))
    for attribute in operator.attributes:
        for call, mode in _other_modes(operator, attribute, calls):
            case = general_case(operator, operators, call, on_vectors)
            if not isinstance(mode, _Code) or str(mode.number) in re.findall(
                r"-?[0-9]+", case.settings.get(attribute.name, "")
            ):
                yield case
    types, attrs = calls[0]
    for at in range(1, len(types)):
        mixed = (*types[:at], retyped(types[at], "float32", "int32"), *types[at + 1 :]), attrs
        if mixed != calls[0] and result_of(operator, mixed):
            case = general_case(operator, operators, mixed, on_vectors)
            yield replace(case, dtypes=f"an int32 `{operator.operands[at].name}`")
    integers = tuple(retyped(each, "float32", "int32") for each in types), attrs
    if {each.dtype for each in tensors_in(types)} == {"float32"} and result_of(operator, integers):
        case = general_case(operator, operators, integers, on_vectors)
        yield from [replace(case, dtypes="integer operands")] * (case.settings == first.settings)


def _other_modes(
    operator: Operator, attribute: Attribute, calls: Sequence[DrawnCall]
) -> Iterator[tuple[DrawnCall, Hashable]]:
    """Each mode that the first call does not have, with a call that is as like the first as may be."""
    values = [getattr(operator.settings(attrs), attribute.name) for _, attrs in calls]
    (types, attrs), seen = calls[0], {_mode(attribute, values[0])}
    for call, value in zip(calls, values, strict=True):
        if (mode := _mode(attribute, value)) not in seen:
            seen.add(mode)
            changed = types, attrs | {attribute.name: value}
            yield changed if result_of(operator, changed) else call, mode


class _Code(NamedTuple):
    """A number in a list of sizes that may have a meaning of its own, as -1 has in a new shape."""

    number: int


def _mode(attribute: Attribute, value: Any) -> Hashable:
    """Values of one mode share a formula."""
    kind = plain_kind(attribute.kind)
    if isinstance(kind, LayoutName):
        return value if attribute.default is REQUIRED and value in kind.typical else None
    if isinstance(kind, Integers) and value and min(value) <= 0:
        return _Code(min(value))
    return value if isinstance(kind, Flag | Choice) else type(value).__name__


def _oddness(operator: Operator, call: DrawnCall) -> float:
    """Low for default modes, a middle axis, and sizes that are neither special nor equal by chance."""
    (types, attrs), result = call, result_of(operator, call)
    assert result is not None
    tensors, settings = tensors_in(types) or tensors_in([result]), operator.settings(attrs)
    changed, sizes = operator.without_defaults(vars(settings)), [n for x in tensors for n in x.shape]
    rank = tensors[0].rank if tensors else 0
    oddness = 4 * abs(rank - _RANK) + 20 * (0 in sizes) + sizes.count(1) / 2 + len(tensors) * 0.1
    oddness += sum(1.5 * abs(each.rank - 2) for each in tensors[1:]) + 9 * any(
        len(x.parts) == 1 for x in types
    )
    oddness += 30 * any(each.dtype != "float32" for each in tensors[:1]) + 9 * (
        len(result.parts) not in (0, 2, 3)
    )
    oddness += 9 * (len({x.dtype for x in tensors}) - 1) + 3 * (tensors[:1] == [result])
    for attribute in operator.attributes:
        value, kind = getattr(settings, attribute.name), plain_kind(attribute.kind)
        if isinstance(kind, Axis):
            oddness += 3 * (value != 1)
        elif isinstance(kind, Axes):
            oddness += 3 * (value != ((1, 2, 0) if kind.permutation else (1,))) + 2 * (not value)
        elif attribute.name in changed and (
            isinstance(kind, LayoutName | Flag | Choice) or attribute.default is None
        ):
            oddness += 8 + len(value) if isinstance(kind, LayoutName) else 8
        if isinstance(kind, Integers) and value is not None:
            oddness += 3 * (min(value, default=0) <= 0) + abs(len(value) - 2)
    return oddness
