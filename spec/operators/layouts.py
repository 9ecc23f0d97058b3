"""Layouts, which name the axes of a tensor, and `layout_transform`."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Final

import numpy as np

from ..limits import MAX_RANK
from ..types import Size, Tensor, TensorType
from .attributes import Attribute, Cases, Kind
from .choices import Choices
from .definition import Operand, Operator, Require, Settings
from .drawing import Draw, NoCall, Proposal
from .formula import Index, Input, Number, Output, Scalar, Within, cases
from .sizes import Condition, all_of, ceil_div
from .terms import Backward, Term
from .traits import index_map

LAYOUT_RANK: Final = {"layout-rank": "A tensor has as many axes as its layout names."}
LAYOUT_BLOCKS: Final = {"layout-blocks": "An axis that a layout writes like `4c` has that size."}
FITS_LAYOUT: Final = {**LAYOUT_RANK, **LAYOUT_BLOCKS}

_AXIS: Final = r"[A-Z]|[1-9][0-9]{0,8}[a-z]"


@dataclass(frozen=True)
class Layout:
    """`NCHW4c`: a capital per dimension, and `4c` for a further axis that holds blocks of 4 of dimension C.

    `axes` gives each axis's dimension and its block size, which is 0 for the capital.
    """

    axes: tuple[tuple[str, int], ...]

    @property
    def dimensions(self) -> str:
        return "".join(name for name, block in self.axes if not block)

    @property
    def is_split(self) -> bool:
        return any(block for _, block in self.axes)

    def axis(self, dimension: str) -> int:
        return self.axes.index((dimension, 0))

    def factor(self, dimension: str) -> int:
        return math.prod(block for name, block in self.axes if block and name == dimension)

    def check(self, require: Require, shape: Sequence[Size]) -> None:
        """Check that a shape fits this layout. Requires `FITS_LAYOUT`."""
        require("layout-rank", len(shape) == len(self.axes))
        blocks = (size == block for size, (_, block) in zip(shape, self.axes, strict=True) if block)
        require("layout-blocks", all_of(blocks))

    def sizes(self, shape: Sequence[Size], order: str) -> tuple[Size, ...]:
        """The sizes of the dimensions in `order`, of a tensor with this layout and shape."""
        outer = ((shape[self.axis(name)], self.factor(name)) for name in order)
        return tuple(size if factor == 1 else size * factor for size, factor in outer)

    def shape(self, sizes: Sequence[Size], order: str) -> tuple[Size, ...]:
        """The inverse of `sizes`. A last block that is not full counts."""
        outer = {name: _blocks(size, self.factor(name)) for name, size in zip(order, sizes, strict=True)}
        return tuple(block or outer[name] for name, block in self.axes)

    def has_full_blocks(self, sizes: Sequence[Size], order: str) -> Condition:
        factors = zip(sizes, map(self.factor, order), strict=True)
        return all_of(size % factor == 0 for size, factor in factors if factor != 1)

    def position(self, index: Sequence[Index]) -> dict[str, Index]:
        """The position along each dimension, such as C, of an index into a tensor with this layout."""
        found = {name: at for (name, block), at in zip(self.axes, index, strict=True) if not block}
        for (name, block), at in zip(self.axes, index, strict=True):
            if block:
                found[name] = found[name] * block + at
        return found

    def index(self, position: Mapping[str, Index]) -> list[Index]:
        """The inverse of `position`."""
        rest, inner = dict(position), {}
        for axis, (name, block) in reversed(list(enumerate(self.axes))):
            if block:
                inner[axis], rest[name] = rest[name] % block, rest[name] // block
        return [inner[axis] if block else rest[name] for axis, (name, block) in enumerate(self.axes)]

    def unpack(self, tensor: Tensor, order: str) -> Tensor:
        """A tensor in this layout, with one axis per dimension in `order`. It may be a view."""
        return tensor.transpose(self._grouped(order)).reshape(self.sizes(tensor.shape, order))

    def pack(self, tensor: Tensor, order: str) -> Tensor:
        """The inverse of `unpack`. Zeros fill up the last blocks."""
        shape, grouped = self.shape(tensor.shape, order), self._grouped(order)
        full = self.sizes(shape, order)
        if full != tensor.shape:
            tensor = np.pad(tensor, [(0, want - have) for want, have in zip(full, tensor.shape, strict=True)])
        return tensor.reshape([shape[axis] for axis in grouped]).transpose(np.argsort(grouped))

    def _grouped(self, order: str) -> list[int]:
        """The axes sorted by dimension, each outer axis before its blocks."""
        keys = [(order.index(name), block > 0) for name, block in self.axes]
        return sorted(range(len(keys)), key=keys.__getitem__)


def _blocks(size: Size, factor: int) -> Size:
    return size if factor == 1 else ceil_div(size, factor)


@lru_cache(maxsize=1024)
def parse_layout(text: str) -> Layout:
    """The layout that a name such as `NCHW4c` describes. Raises `ValueError`."""
    parts = re.findall(_AXIS, text)
    layout = Layout(tuple((part[-1].upper(), int(part[:-1] or 0)) for part in parts))
    well_formed = "".join(parts) == text and 0 < len(parts) <= MAX_RANK
    if not well_formed or sorted(layout.dimensions) != sorted({name for name, _ in layout.axes}):
        raise ValueError
    return layout


@dataclass(frozen=True)
class LayoutName(Kind):
    """A layout attribute. It has exactly `dimensions`, if given, and has those in `whole` unsplit.

    Draws and proofs use `typical`.
    """

    typical: tuple[str, ...]
    dimensions: str = ""
    whole: str = ""

    def normalise(self, value: Any) -> str:
        if not isinstance(value, str):
            raise ValueError
        layout = parse_layout(value)
        if self.dimensions and sorted(self.dimensions) != sorted(layout.dimensions):
            raise ValueError
        if any(name not in value or name.lower() in value for name in self.whole):
            raise ValueError
        return value

    def draw(self, choices: Choices, rank: int) -> str:
        return choices.pick(self.typical if choices.chance(50) else self.typical[:2])

    def cover(self, cases: Cases) -> str:
        return cases.each(self.typical)

    def __str__(self) -> str:
        of = f" of {', '.join(self.dimensions)}" if self.dimensions else ""
        whole = f" with unsplit {' and '.join(self.whole)}" if self.whole else ""
        examples = " or ".join(f'"{each}"' for each in self.typical[:3])
        return f"a layout{of}{whole} (such as {examples})"


def draw_with_layout(source: Draw, attribute: str, min_size: int = 0) -> tuple[TensorType, str]:
    """A first operand, and a value of the layout attribute that fits it."""
    kind = source.kind(attribute)
    assert isinstance(kind, LayoutName)
    for name in (kind.draw(source, 0), kind.typical[0]):
        rank = len(parse_layout(name).axes)
        try:
            first = source.first(rank, rank, min_size)
        except NoCall:
            continue
        sizes = zip(first.shape, parse_layout(name).axes, strict=True)
        return TensorType((block or size for size, (_, block) in sizes), first.dtype), name
    raise NoCall(source.operator.name)


def relayout(term: Term, source: str, target: str) -> Term:
    return term if source == target else term.apply("layout_transform", src_layout=source, dst_layout=target)


def _relation(require: Require, attrs: Settings, data: TensorType) -> TensorType:
    source, target = parse_layout(attrs.src_layout), parse_layout(attrs.dst_layout)
    require("same-dimensions", sorted(source.dimensions) == sorted(target.dimensions))
    source.check(require, data.shape)
    order = source.dimensions
    return TensorType(target.shape(source.sizes(data.shape, order), order), data.dtype)


def _formula(attrs: Settings, out: Output, data: Input) -> Scalar:
    source, target = parse_layout(attrs.src_layout), parse_layout(attrs.dst_layout)
    position, order = target.position(out.at), source.dimensions
    sizes = zip(order, source.sizes(data.shape, order), strict=True)
    inside = [
        Within(position[x], 0, size) for x, size in sizes if target.has_full_blocks([size], x) is not True
    ]
    return cases(inside, data[source.index(position)], Number(data.dtype, 0))


def _kernel(attrs: Settings, data: Tensor) -> Tensor:
    source, target = parse_layout(attrs.src_layout), parse_layout(attrs.dst_layout)
    return target.pack(source.unpack(data, source.dimensions), source.dimensions)


def _gradient(call: Backward, data: Term) -> list[Term]:
    restored = relayout(call.upstream, call.attrs.dst_layout, call.attrs.src_layout)
    may_have_grown = parse_layout(call.attrs.dst_layout).is_split
    return [restored.apply("slice_like", data) if may_have_grown else restored]


def _draw(source: Draw) -> Proposal:
    data = source.first(1, 5)
    names = "NCHWD"[: data.rank] if data.rank > 2 else "NC"[-data.rank :]
    spelled = list(names)
    if data.rank > 2 and data.shape[-1] > 0 and source.chance(25):
        names, spelled[-1] = names[:-1], f"{data.shape[-1]}c"
    left = list(names)
    target = [left.pop(source.integer(0, len(left) - 1)) for _ in names]
    if source.chance(30):
        target.append(f"{source.integer(1, 3)}{source.pick(names).lower()}")
    return [data], {"src_layout": "".join(spelled), "dst_layout": "".join(target)}


_ANY_LAYOUT: Final = LayoutName(("NCHW", "NHWC", "NCHW2c", "CNHW3c"))

OPERATORS: Final = (
    Operator(
        name="layout_transform",
        summary="The same elements in another layout. Zeros fill up a last block that is not full.",
        operands=(Operand("data"),),
        attributes=(
            Attribute("src_layout", _ANY_LAYOUT, summary="The layout of `data`."),
            Attribute("dst_layout", _ANY_LAYOUT, summary="The layout of the result."),
        ),
        constraints={"same-dimensions": "The two layouts have the same capital letters.", **FITS_LAYOUT},
        relation=_relation,
        formula=_formula,
        kernel=_kernel,
        gradient=_gradient,
        draw=_draw,
        traits=index_map(0),
    ),
)
