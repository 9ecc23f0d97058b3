"""Moving blocks between axes, mirrored padding, grids and `einsum`, as decompositions."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Final

import numpy as np

from ..types import NUMBERS, Size, Tensor, TensorType, TupleType
from . import nn_shaping
from .attributes import Attribute, Cases, Choice, Integer, Integers, Kind, Number
from .choices import Choices
from .composite import along, attributes_of, composite, counts
from .definition import Operand, Settings
from .drawing import Draw, Proposal
from .numerics import widened
from .sizes import all_of
from .terms import Term

(_PAD_WIDTH,) = attributes_of(nn_shaping.OPERATORS, "nn.pad", without=["pad_mode"])
_BLOCK: Final = (
    Attribute("block_size", Integer(1), 1, "The side of a block."),
    Attribute("layout", Choice("NCHW", "NHWC"), "NCHW", "The layout of the data and the result."),
)
_BLOCK_SHAPE: Final = Attribute("block_shape", Integers(1), (1, 1), "A block's size along each spatial axis.")
_WHOLE_BLOCKS: Final = {
    "rank": "The data has the rank that the attributes describe.",
    "whole-blocks": "Each axis that is split holds a whole number of blocks.",
}


class _SpatialWidths(nn_shaping.Widths):
    def cover(self, cases: Cases) -> tuple[tuple[Size, ...], ...]:
        return tuple((cases.integer(None), cases.integer(None)) for _ in range(cases.each((1, 2))))


def _channels_last(attrs: Settings, data: Term) -> Term:
    data.builder.constrain("rank", data.rank == 4)
    return data.apply("transpose", axes=(0, 2, 3, 1)) if attrs.layout == "NCHW" else data


def _in_layout(attrs: Settings, data: Term) -> Term:
    return data.apply("transpose", axes=(0, 3, 1, 2)) if attrs.layout == "NCHW" else data


def _depth_to_space(attrs: Settings, data: Term) -> Term:
    data, block = _channels_last(attrs, data), attrs.block_size
    data.builder.constrain("whole-blocks", data.shape[3] % (block * block) == 0)
    # In a shape, 0 keeps a size, -4 splits an axis and -3 merges two, so sizes may be `?`.
    if attrs.mode == "DCR":
        split = data.apply("reshape", newshape=(0, 0, 0, -4, block * block, -1))
    else:
        split = data.apply("reshape", newshape=(0, 0, 0, -4, -1, block * block))
        split = split.apply("transpose", axes=(0, 1, 2, 4, 3))
    split = split.apply("reshape", newshape=(0, 0, 0, -4, block, block, 0))
    moved = split.apply("transpose", axes=(0, 1, 3, 2, 4, 5))
    return _in_layout(attrs, moved.apply("reshape", newshape=(0, -3, -3, 0)))


def _space_to_depth(attrs: Settings, data: Term) -> Term:
    data, block = _channels_last(attrs, data), attrs.block_size
    data.builder.constrain("whole-blocks", all_of(size % block == 0 for size in data.shape[1:3]))
    split = data.apply("reshape", newshape=(0, -4, -1, block, -4, -1, block, 0))
    moved = split.apply("transpose", axes=(0, 1, 3, 2, 4, 5)).apply("reshape", newshape=(0, 0, 0, -3, 0))
    return _in_layout(attrs, moved.apply("reshape", newshape=(0, 0, 0, -3)))


def _draw_blocks(source: Draw) -> Proposal:
    data, block = source.first(4, 4, 1), source.integer(1, 2)
    factors = (1, 1, 1, block * block) if source.operator.name == "nn.depth_to_space" else (1, *[block] * 3)
    shape = [size * factor for size, factor in zip(data.shape, factors, strict=True)]
    return [TensorType(shape, data.dtype)], {"block_size": block}


def _spatial_padding(data: Term, blocks: Sequence[int], widths: Sequence[Any], fill: Term) -> Term:
    data.builder.constrain("rank", len(widths) == len(blocks) < data.rank)
    rest = [(0, 0)] * (data.rank - 1 - len(blocks))
    return data.apply("nn.pad", fill, pad_width=[(0, 0), *widths, *rest])


def _space_to_batch(attrs: Settings, data: Term) -> Term:
    blocks, count = attrs.block_shape, len(attrs.block_shape)
    data = _spatial_padding(data, blocks, attrs.paddings, data.builder.constant(attrs.pad_value, "float64"))
    pairs = zip(data.shape[1:], blocks, strict=False)
    data.builder.constrain("whole-blocks", all_of(size % block == 0 for size, block in pairs))
    split = data.apply("reshape", newshape=(0, *(code for each in blocks for code in (-4, -1, each)), -2))
    order = [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count, 2), *range(2 * count + 1, split.rank)]
    result = split.apply("transpose", axes=order)
    for _ in blocks:
        result = result.apply("reshape", newshape=(-3, -2))
    return result


def _batch_to_space(attrs: Settings, data: Term) -> Term:
    blocks, count = attrs.block_shape, len(attrs.block_shape)
    data.builder.constrain("rank", count < data.rank)
    for done, block in enumerate(blocks):
        data.builder.constrain("whole-blocks", data.shape[done] % block == 0)
        data = data.apply("reshape", newshape=(*[0] * done, -4, block, -1, -2))
    paired = [axis for each in range(count) for axis in (count + 1 + each, each)]
    moved = data.apply("transpose", axes=[count, *paired, *range(2 * count + 1, data.rank)])
    whole = moved.apply("reshape", newshape=(0, *[-3] * count, -2))
    crops = [(-before, -after) for before, after in attrs.crops]
    return _spatial_padding(whole, blocks, crops, whole.scalar(0))


def _draw_batches(source: Draw) -> Proposal:
    data = source.first(2, 3, 1)
    blocks = tuple(source.integer(1, 2) for _ in range(source.integer(1, data.rank - 1)))
    widths = tuple((source.integer(0, 1), source.integer(0, 1)) for _ in blocks)
    return [data], {"block_shape": blocks, source.operator.attributes[1].name: widths}


def _mirror_pad(attrs: Settings, data: Term) -> Term:
    if attrs.mode == "REFLECT":
        return data.apply("nn.pad", 0, pad_width=attrs.pad_width, pad_mode="reflect")
    data.builder.constrain("widths", len(attrs.pad_width) == data.rank)
    for axis, (before, after) in enumerate(attrs.pad_width):
        size = data.shape[axis]
        data.builder.constrain("widths", all_of((each >= 0) & (each <= size) for each in (before, after)))
        mirror = data.apply("reverse", axis=axis)
        tripled = data.builder.pack([mirror, data, mirror]).apply("concatenate", axis=axis)
        widths = [(before - size, after - size) if each == axis else (0, 0) for each in range(data.rank)]
        data = tripled.apply("nn.pad", 0, pad_width=widths)
    return data


def _meshgrid(attrs: Settings, data: Term) -> Term:
    data.builder.constrain("vectors", all(each.rank <= 1 for each in data))
    vectors = [each.apply("reshape", newshape=[-1]) for each in data]
    axes = list(range(len(vectors)))
    if attrs.indexing == "xy":
        axes[:2] = reversed(axes[:2])
    spread = [along(each, axis, len(axes)) for each, axis in zip(vectors, axes, strict=True)]
    zeros = [each.apply("zeros_like").cast("int32") for each in spread]
    grid = sum(zeros[1:], zeros[0])
    return data.builder.pack(each.apply("broadcast_to_like", grid.cast(each.dtype)) for each in spread)


def _draw_meshgrid(source: Draw) -> Proposal:
    return [TupleType(source.first(1, 1) for _ in range(source.integer(1, 3)))], {}


@dataclass(frozen=True)
class _Equation(Kind):
    examples = ("ij,jk->ik", "ij->ji", "...i,...i", "ij,j", "i,j->ij", "ij->", "ii->i")

    def normalise(self, value: Any) -> str:
        labels = r"[a-zA-Z]*(\.\.\.[a-zA-Z]*)?"
        equation = str(value).replace(" ", "")
        if not re.fullmatch(rf"{labels}(,{labels})*(->{labels})?", equation):
            raise ValueError
        return equation

    def draw(self, choices: Choices, rank: int) -> str:
        return choices.pick(self.examples)

    def cover(self, cases: Cases) -> str:
        return cases.each(self.examples)

    def __str__(self) -> str:
        return 'an equation, such as "ij,jk->ik"'


def _labels(equation: str, data: Term) -> tuple[list[list[str]], list[str]]:
    """The labels of each operand's axes and of the result's. Those of `...` are numbers."""

    def written_out(text: str, unnamed: int) -> list[str]:
        before, dots, after = text.partition("...")
        return [*before, *(map(str, range(-unnamed, 0)) if dots else ()), *after]

    left, arrow, right = equation.partition("->")
    data.builder.constrain("labels", len(left.split(",")) == len(data.type.parts))
    pairs = list(zip(left.split(","), data, strict=True))
    spare = [each.rank - len(text.replace(".", "")) for text, each in pairs]
    inputs = [written_out(text, count) for (text, _), count in zip(pairs, spare, strict=True)]
    once = "".join(sorted(each for each in left if each.isalpha() and left.count(each) == 1))
    output = written_out(right if arrow else f"...{once}", max(spare))
    fit = all(len(labels) == each.rank for labels, each in zip(inputs, data, strict=True))
    kept = {*written_out("...", max(spare))} <= {*output} <= {label for each in inputs for label in each}
    data.builder.constrain("labels", len(set(output)) == len(output) and fit and kept)
    return inputs, output


def _diagonal(labels: Sequence[str], factor: Term) -> tuple[list[str], Term]:
    """The distinct labels, and the elements whose indices agree wherever a label is repeated."""
    for axis in reversed(range(len(labels))):
        if (first := labels.index(labels[axis])) < axis:
            factor.builder.constrain("labels", factor.shape[first] == factor.shape[axis])
            on_diagonal = counts(factor, first).apply("equal", counts(factor, axis))
            factor = on_diagonal.where(factor, 0).apply("sum", axis=(axis,))
    return list(dict.fromkeys(labels)), factor


def _einsum(attrs: Settings, data: Term) -> Term:
    inputs, output = _labels(attrs.equation, data)
    every = list(dict.fromkeys([*output, *(label for each in inputs for label in each)]))
    factors = []
    for labels, factor in map(_diagonal, inputs, data):
        factor = factor.apply("expand_dims", axis=-1, num_newaxis=len(every) - len(labels))
        present = [*labels, *(each for each in every if each not in labels)]
        factors.append(factor.apply("transpose", axes=[present.index(each) for each in every]))
    data.builder.constrain("same-dtype", len({each.dtype for each in factors}) == 1)
    product = factors[0].widened()
    for factor in factors[1:]:
        product *= factor.widened()
    if len(every) > len(output):
        product = product.apply("sum", axis=range(len(output), len(every)))
    return product.cast(factors[0].dtype)


def _einsum_kernel(attrs: Settings, data: Sequence[Tensor]) -> Any:
    """The decomposition would hold every product in memory at once."""
    return np.einsum(attrs.equation, *map(widened, data)).astype(data[0].dtype)


def _draw_einsum(source: Draw) -> Proposal:
    equation, dtype = source.attribute("equation"), source.dtype(NUMBERS)
    sizes = {label: source.size() for label in "ijk."}
    texts = equation.partition("->")[0].replace("...", ".").split(",")
    return [TupleType(TensorType(map(sizes.get, each), dtype) for each in texts)], {"equation": equation}


OPERATORS: Final = (
    composite(
        "nn.depth_to_space",
        "Spreads the channels of each pixel over a square block of pixels.",
        [Operand("data")],
        _depth_to_space,
        *_BLOCK,
        Attribute("mode", Choice("DCR", "CRD"), "DCR", "Whether the channel varies fastest, or the column."),
        constraints=_WHOLE_BLOCKS,
        draw=_draw_blocks,
    ),
    composite(
        "nn.space_to_depth",
        'The inverse of `nn.depth_to_space` in the mode "DCR".',
        [Operand("data")],
        _space_to_depth,
        *_BLOCK,
        Attribute("mode", Choice("", "DCR"), "", "It has no effect."),
        constraints=_WHOLE_BLOCKS,
        draw=_draw_blocks,
    ),
    composite(
        "nn.space_to_batch_nd",
        "Pads the axes after the first, and makes a batch of each position within a block.",
        [Operand("data")],
        _space_to_batch,
        _BLOCK_SHAPE,
        Attribute("paddings", _SpatialWidths(), summary="The widths before and after each spatial axis."),
        Attribute("pad_value", Number(), 0.0, "What is added."),
        constraints=_WHOLE_BLOCKS,
        draw=_draw_batches,
    ),
    composite(
        "nn.batch_to_space_nd",
        "The inverse of `nn.space_to_batch_nd`.",
        [Operand("data")],
        _batch_to_space,
        _BLOCK_SHAPE,
        Attribute("crops", _SpatialWidths(), summary="What is cut before and after each spatial axis."),
        constraints=_WHOLE_BLOCKS,
        draw=_draw_batches,
    ),
    composite(
        "nn.mirror_pad",
        "Extends each axis with its mirror image.",
        [Operand("data")],
        _mirror_pad,
        _PAD_WIDTH,
        Attribute(
            "mode", Choice("SYMMETRIC", "REFLECT"), "SYMMETRIC", "Whether the edge is repeated or not."
        ),
        constraints={"widths": "Each axis has two widths, from 0 up to its size."},
    ),
    composite(
        "meshgrid",
        "Each vector, repeated over the grid that all of them span.",
        [Operand("data", is_tuple=True)],
        _meshgrid,
        Attribute("indexing", Choice("ij", "xy"), "ij", '"xy" swaps the first two axes.'),
        constraints={"vectors": "Each tensor is a vector or a scalar."},
        draw=_draw_meshgrid,
    ),
    composite(
        "einsum",
        "The sum of products that `equation` describes, as in numpy.",
        [Operand("data", NUMBERS, is_tuple=True)],
        _einsum,
        Attribute("equation", _Equation(), summary="The labels of the operands' axes and the result's."),
        constraints={
            "labels": "Each axis has a label, and one that a tensor repeats has one size. The result's "
            "labels are distinct, occur in the operands, and include `...` if they do.",
            "same-dtype": "The tensors have the same dtype.",
        },
        kernel=_einsum_kernel,
        draw=_draw_einsum,
    ),
)
