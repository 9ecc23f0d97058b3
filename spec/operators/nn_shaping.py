"""Padding and flattening."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Final

import numpy as np

from ..types import Size, Tensor, TensorType
from .attributes import Attribute, Cases, Choice, Integers, Kind
from .choices import Choices
from .common_formulas import reshaped
from .definition import Operand, Operator, Require, Settings
from .drawing import Draw, Proposal
from .formula import Clamped, Input, Output, Scalar, Within, cases, named
from .indexing import positions, scatter_back
from .numerics import convert
from .precision import sum_back
from .sizes import all_of, product
from .terms import Backward, Term
from .traits import index_map, reshaping


@dataclass(frozen=True)
class Widths(Kind):
    def normalise(self, value: Any) -> tuple[tuple[Size, ...], ...]:
        if not isinstance(value, tuple | list):
            raise ValueError
        return tuple(Integers(lengths=(2,)).normalise(pair) for pair in value)

    def draw(self, choices: Choices, rank: int) -> tuple[tuple[int, ...], ...]:
        return tuple(tuple(choices.pick((0, 0, 0, 1, 1, 2, -1)) for _ in range(2)) for _ in range(rank))

    def cover(self, cases: Cases) -> tuple[tuple[Size, ...], ...]:
        return tuple((cases.integer(None), cases.integer(None)) for _ in range(cases.rank))

    def __str__(self) -> str:
        return "a list of pairs of integers"


def _pad_relation(require: Require, attrs: Settings, data: TensorType, value: TensorType) -> TensorType:
    require("scalar-value", value.rank == 0)
    require("pair-per-axis", len(attrs.pad_width) == data.rank)
    axes = list(zip(data.shape, attrs.pad_width, strict=True))
    shape = [before + size + after for size, (before, after) in axes]
    require("size-not-negative", all_of(size >= 0 for size in shape))
    if attrs.pad_mode != "constant":
        reflects = attrs.pad_mode == "reflect"
        sides = ((size, width) for size, pair in axes for width in pair)
        require(
            "enough-data", all_of((width <= 0) | (size > (width if reflects else 0)) for size, width in sides)
        )
    return TensorType(shape, data.dtype)


def _pad_formula(attrs: Settings, out: Output, data: Input, value: Input) -> Scalar:
    index, inside = [], []
    for axis, (before, after) in enumerate(attrs.pad_width):
        at = named(f"j{axis}", out.at[axis] - before)
        if ((before <= 0) & (after <= 0)) is not True:
            nearest = Clamped(at, 0, data.shape[axis] - 1)
            inside += [Within(at, 0, data.shape[axis])] if attrs.pad_mode == "constant" else []
            at = {"constant": at, "edge": nearest, "reflect": nearest * 2 - at}[attrs.pad_mode]
        index.append(at)
    return cases(inside, data[index], value[()].cast(data.dtype))


def _pad(attrs: Settings, data: Tensor, value: Tensor) -> Tensor:
    axes = list(zip(data.shape, attrs.pad_width, strict=True))
    shape = [before + size + after for size, (before, after) in axes]
    if attrs.pad_mode == "constant" or 0 in shape:
        result = np.full(shape, convert(value, data.dtype.name))
        kept = [(max(0, -before), max(0, size + min(0, after)), before) for size, (before, after) in axes]
        if all(start < end for start, end, _ in kept):
            written = tuple(slice(start + shift, end + shift) for start, end, shift in kept)
            result[written] = data[tuple(slice(start, end) for start, end, _ in kept)]
        return result
    for axis, (size, (before, after)) in enumerate(axes):
        read = np.arange(-before, size + after)
        if attrs.pad_mode == "reflect":
            read = size - 1 - np.abs(size - 1 - np.abs(read))
        data = data.take(read, axis, mode="clip")
    return data


def _pad_gradient(call: Backward, data: Term, value: Term) -> list[Term | None]:
    upstream, widths = call.upstream, call.attrs.pad_width
    if call.attrs.pad_mode == "constant":
        inverse = [(-before, -after) for before, after in widths]
        is_added = data.apply("zeros_like").apply("nn.pad", 1, pad_width=widths).cast("bool")
        return [upstream.apply("nn.pad", 0, pad_width=inverse), sum_back(is_added.where(upstream, 0), value)]
    # Padding each element's own position tells where every element of the result came from.
    origins = positions(data).apply("nn.pad", 0, **vars(call.attrs))
    return [scatter_back(upstream, origins, data), None]


def _draw_pad(source: Draw) -> Proposal:
    data = source.first(0, 3)
    dtype = source.dtype(("int32", data.dtype)) if source.chance(10) else data.dtype
    return [data, TensorType((), dtype)], {}


def _flatten_relation(require: Require, attrs: Settings, data: TensorType) -> TensorType:
    require("not-scalar", data.rank >= 1)
    return TensorType((data.shape[0], product(data.shape[1:])), data.dtype)


OPERATORS: Final = (
    Operator(
        name="nn.pad",
        summary="Adds elements before and after each axis, or removes them where a width is negative.",
        operands=(Operand("data"), Operand("pad_value")),
        attributes=(
            Attribute("pad_width", Widths(), summary="For each axis, the widths before and after."),
            Attribute(
                "pad_mode",
                Choice("constant", "edge", "reflect"),
                "constant",
                "What is added: `pad_value` cast to the data's dtype, the nearest element, or the mirror "
                "image in the nearest element.",
            ),
        ),
        constraints={
            "scalar-value": "`pad_value` is a scalar.",
            "pair-per-axis": "`pad_width` has one pair for each axis.",
            "size-not-negative": "No more is removed from an axis than it has.",
            "enough-data": 'An axis that "edge" extends is not empty; one that "reflect" extends is longer '
            "than the width.",
        },
        relation=_pad_relation,
        formula=_pad_formula,
        kernel=_pad,
        gradient=_pad_gradient,
        draw=_draw_pad,
        traits=index_map(0, 1, converts=(1,)),
    ),
    Operator(
        name="nn.batch_flatten",
        summary="A matrix: the first axis stays, and the others are merged.",
        operands=(Operand("data"),),
        constraints={"not-scalar": "The data has at least one axis."},
        relation=_flatten_relation,
        formula=reshaped,
        kernel=lambda attrs, data: data.reshape(len(data), product(data.shape[1:])),
        gradient=lambda call, data: [call.upstream.apply("reshape_like", data)],
        traits=reshaping(),
    ),
)
