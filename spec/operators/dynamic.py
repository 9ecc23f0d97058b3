"""The `dyn` operators: each is a static operator with some attributes given as operands."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Final

import numpy as np

from ..errors import LimitError, Trap, TypeCheckError
from ..limits import MAX_RANK, MAX_TENSOR_BYTES
from ..types import FLOATS, INTEGERS, NUMBERS, Size, Tensor, TensorType, TupleType, Type, type_of_tensor
from .attributes import Attribute, Unused
from .axes import AXIS_IN_RANGE, axis_index, rank_from, with_size
from .composite import attributes_of, composite, count_to
from .definition import Operand, Operator, Require, Settings, not_given
from .drawing import Draw, Proposal
from .indexing import positions, scatter_back
from .precision import sum_back
from .resizing import resized, spatial_axes, upsampled
from .searching import dense_like, draw_sparse, require_sparse
from .sizes import UNKNOWN, all_of, same_shape
from .terms import Backward, Term
from .traits import Traits

_CONSTRAINTS: Final = {
    "operand-shapes": "Each operand that stands for an attribute has a shape that suits the data."
}


@dataclass(frozen=True)
class _Dynamic:
    """`names` has the operands in order. Those that the static operator lacks are its attributes."""

    static: Operator
    names: Sequence[str]

    @property
    def tensors(self) -> Mapping[str, Operand]:
        """A static operand's domain may read an attribute that is an operand here."""
        return {each.name: replace(each, domain=None) for each in self.static.operands}

    def kernel(self, attrs: Settings, *operands: Tensor) -> Any:
        values, kinds = dict(zip(self.names, operands, strict=True)), self.static.attributes
        given = {each.name: getattr(attrs, each.name) for each in kinds if each.name not in values}
        for name in values.keys() - self.tensors.keys():
            is_number = (
                name in ("depth", "k") or name.startswith("scale") or self.static.name == "expand_dims"
            )
            given[name] = values[name].item() if is_number else values[name].tolist()
        tensors = [values[name] for name in self.tensors]
        try:
            settings = self.static.complete(given)
            result = self.static.result_type(settings, tuple(map(type_of_tensor, tensors)))
        except TypeCheckError as error:
            raise Trap(f"dyn.{error.message}", rule=error.rule) from None
        if isinstance(result, TensorType):
            size = math.prod(each or 1 for each in result.shape) * np.dtype(result.dtype).itemsize
            if size > MAX_TENSOR_BYTES:
                raise LimitError(f"{result} is over the limit of {MAX_TENSOR_BYTES:,} bytes")
        return self.static.evaluate(settings, tensors)


def _length(require: Require, vector: TensorType) -> int:
    return rank_from(require, "operand-shapes", vector)


def _require_number(require: Require, number: TensorType) -> None:
    require("operand-shapes", number.rank <= 1 and all_of(size == 1 for size in number.shape))


def _unknown(rank: int, dtype: str) -> TensorType:
    return TensorType([UNKNOWN] * rank, dtype)


def _holding(require: Require, data: TensorType, rank: int) -> Type:
    """The type of the same elements in another shape."""
    require("operand-shapes", rank > 0 or all_of(size == 1 for size in data.shape))
    return _unknown(rank, data.dtype)


def _reshaped(require: Require, attrs: Settings, data: TensorType, shape: TensorType) -> Type:
    return _holding(require, data, _length(require, shape))


def _broadcast(require: Require, attrs: Settings, data: TensorType, shape: TensorType) -> Type:
    rank = _length(require, shape)
    require("operand-shapes", rank >= data.rank)
    return _unknown(rank, data.dtype)


def _filled(require: Require, attrs: Settings, *types: TensorType) -> Type:
    require("operand-shapes", all(each.rank == 0 for each in types[:-1]))
    return _unknown(_length(require, types[-1]), attrs.dtype or types[0].dtype)


def _tiled(require: Require, attrs: Settings, data: TensorType, reps: TensorType) -> Type:
    return _unknown(max(data.rank, _length(require, reps)), data.dtype)


def _expanded(require: Require, attrs: Settings, data: TensorType, axis: TensorType) -> Type:
    _require_number(require, axis)
    require("operand-shapes", attrs.num_newaxis <= MAX_RANK)
    return _unknown(data.rank + attrs.num_newaxis, data.dtype)


def _squeezed(require: Require, attrs: Settings, data: TensorType, axes: TensorType) -> Type:
    count = _length(require, axes)
    require("operand-shapes", count <= data.rank)
    return _holding(require, data, data.rank - count)


def _sliced(require: Require, attrs: Settings, data: TensorType, *bounds: TensorType) -> Type:
    count = max(_length(require, each) for each in bounds)
    require("operand-shapes", count <= data.rank and attrs.axes is None)
    return TensorType([*[UNKNOWN] * count, *data.shape[count:]], data.dtype)


def _padded(
    require: Require, attrs: Settings, data: TensorType, widths: TensorType, fill: TensorType
) -> Type:
    require("operand-shapes", fill.rank == 0 and same_shape(widths.shape, (data.rank, 2)))
    return _unknown(data.rank, data.dtype)


def _one_hot(require: Require, attrs: Settings, indices: TensorType, *scalars: TensorType) -> Type:
    _require_number(require, scalars[2])
    require("operand-shapes", scalars[0].rank == scalars[1].rank == 0)
    axis = axis_index(require, attrs.axis, indices.rank + 1)
    return TensorType([*indices.shape[:axis], UNKNOWN, *indices.shape[axis:]], attrs.dtype)


def _top(require: Require, attrs: Settings, data: TensorType, k: TensorType) -> Type:
    _require_number(require, k)
    shape = with_size(data.shape, axis_index(require, attrs.axis, data.rank), UNKNOWN)
    both = {"values": TensorType(shape, data.dtype), "indices": TensorType(shape, attrs.dtype or "int32")}
    return both.get(attrs.ret_type) or TupleType(both.values())


def _resized(require: Require, attrs: Settings, data: TensorType, *others: TensorType) -> Type:
    axes = spatial_axes(attrs.layout)
    require("operand-shapes", data.rank == len(attrs.layout))
    if hasattr(attrs, "size"):
        require("operand-shapes", same_shape(others[0].shape, (len(axes),)) & (others[1].rank == 1))
    else:
        for each in others:
            _require_number(require, each)
    shape = [UNKNOWN if axis in axes else size for axis, size in enumerate(data.shape)]
    return TensorType(shape, getattr(attrs, "out_dtype", None) or data.dtype)


def _sparse(require: Require, attrs: Settings, *types: TensorType) -> Type:
    rank = _length(require, types[3])
    require_sparse(lambda _, condition: require("operand-shapes", condition), rank, *types[:3])
    return _unknown(rank, types[1].dtype)


def _pixels(count: Term) -> Term:
    return count_to(count).cast("float32")


def _resize(attrs: Settings, data: Term, size: Term, roi: Term) -> Term:
    def elements(vector: Term, count: int) -> list[Term]:
        return [vector.apply("take", data.builder.constant(at, "int64"), axis=0) for at in range(count)]

    return resized(attrs, data, [*map(_pixels, elements(size, 2))], elements(roi.cast("float32"), 4))


def _upsample(attrs: Settings, data: Term, *scales: Term) -> Term:
    pairs = zip(spatial_axes(attrs.layout), scales, strict=True)
    sizes = ((data.cast(scale.dtype).size_of(axis) * scale).apply("round") for axis, scale in pairs)
    return upsampled(attrs, data, [*map(_pixels, sizes)])


def _sparse_to_dense(attrs: Settings, indices: Term, values: Term, default: Term, shape: Term) -> Term:
    return dense_like(shape.apply("dyn.zeros", dtype="int64"), indices, values, default)


def _arange(attrs: Settings, *bounds: Term) -> Term:
    bounds[0].builder.constrain("operand-shapes", all(each.rank == 0 for each in bounds))
    start, stop, step = (each.cast("float64") for each in bounds)
    steps = count_to(((stop - start) / step).apply("ceil").apply("maximum", 0)).cast(attrs.dtype)
    return bounds[0].cast(attrs.dtype) + steps * bounds[2].cast(attrs.dtype)


def _top_gradient(call: Backward, data: Term, k: Term) -> list[Term | None]:
    attrs = call.attrs
    if attrs.ret_type == "indices":
        return [None, None]
    order = data.apply("dyn.topk", k, axis=attrs.axis, is_ascend=attrs.is_ascend, ret_type="indices")
    upstream = call.upstream[0] if attrs.ret_type == "both" else call.upstream
    return [scatter_back(upstream, positions(data).apply("gather", order, axis=attrs.axis), data), None]


def _reshape_back(call: Backward, data: Term, other: Term) -> list[Term | None]:
    return [call.upstream.apply("reshape_like", data), None]


def _sum_back(call: Backward, data: Term, shape: Term) -> list[Term | None]:
    return [sum_back(call.upstream, data), None]


def _collapse_back(call: Backward, data: Term, shape: Term) -> list[Term | None]:
    return [call.upstream.widened().collapse_to(data.widened()).cast(data.dtype), None]


def _scattering(name: str) -> Callable[..., list[Term | None]]:
    def gradient(call: Backward, data: Term, *others: Term) -> list[Term | None]:
        origins = positions(data).apply(f"dyn.{name}", *others, **vars(call.attrs))
        upstream, origins = (each.apply("reshape", newshape=[-1]) for each in (call.upstream, origins))
        return [scatter_back(upstream, origins, data), *[None] * len(others)]

    return gradient


def _pad_gradient(call: Backward, data: Term, widths: Term, fill: Term) -> list[Term | None]:
    # Position 0 is the fill's, and the data's follow it.
    origins = (positions(data) + 1).apply("dyn.nn.pad", widths, 0, **vars(call.attrs))
    is_added = origins.apply("equal", 0)
    room = data.apply("reshape", newshape=[-1]).apply("nn.pad", 0, pad_width=[(1, 0)])
    of_data = scatter_back(call.upstream, origins, room).apply("nn.pad", 0, pad_width=[(-1, 0)])
    return [of_data.apply("reshape_like", data), None, sum_back(is_added.where(call.upstream, 0), fill)]


def _one_hot_gradient(call: Backward, indices: Term, on: Term, off: Term, depth: Term) -> list[Term | None]:
    flags = [call.builder.constant(each, "bool") for each in (True, False)]
    is_on = indices.apply("dyn.one_hot", *flags, depth, axis=call.attrs.axis, dtype="bool")
    upstream = call.upstream
    return [None, sum_back(is_on.where(upstream, 0), on), sum_back(is_on.where(0, upstream), off), None]


def _draw(source: Draw) -> Proposal:
    name, operands = source.operator.name, source.operator.operands
    if name == "dyn.sparse_to_dense":
        types, static = draw_sparse(source)
        return [*types, TensorType((len(static["output_shape"]),), "int32")], {}
    rank = 5 if "3d" in name else 4 if "resize" in name or "upsampling" in name else None
    first = source.first(rank or 0, rank or 3, 1 if rank else 0)
    length = 2 if rank else source.integer(min(first.rank, 1), max(first.rank, 1))

    def type_of(operand: Operand) -> TensorType:
        shapes: dict[str, tuple[Size, ...]] = {"pad_width": (first.rank, 2), "roi": (4,)}
        is_scalar = operand.name.endswith("value") or operand.name.startswith(("scale", "depth", "k"))
        shape = shapes.get(operand.name, () if is_scalar or "expand" in name else (length,))
        return TensorType(shape, first.dtype if operand.domain is None else source.dtype(operand.dtypes))

    is_data = operands[0].name in ("data", "indices")
    attrs = {"axes": None} if "slice" in name else {"dtype": None} if "broadcast" in name else {}
    return [first if is_data else type_of(operands[0]), *map(type_of, operands[1:])], attrs


def dynamic_operators(table: Mapping[str, Operator]) -> list[Operator]:
    """The entries, given a table of the static operators."""

    def entry(
        name: str,
        names: str,
        relation: Callable[..., Type],
        gradient: Callable[..., Sequence[Any]] | None,
        domain: tuple[int, int] = (1, 3),
        decomposition: Callable[..., Term] | None = None,
        **traits: Any,
    ) -> Operator:
        dynamic = _Dynamic(table[name], names.split())
        moved = [each for each in dynamic.names if each not in dynamic.tensors]
        reals = ("roi", "scale_d", "scale_h", "scale_w")
        return Operator(
            name=f"dyn.{name}",
            summary=f"`{name}` with `{'`, `'.join(moved)}` taken from operands. It traps where that call "
            "would be ill-typed.",
            operands=tuple(
                dynamic.tensors.get(each)
                or Operand(each, FLOATS if each in reals else INTEGERS, domain=lambda *_: domain)
                for each in dynamic.names
            ),
            attributes=tuple(
                Attribute(each.name, Unused(), None, "The operand counts.") if each.name in moved else each
                for each in dynamic.static.attributes
            ),
            constraints=_CONSTRAINTS | (AXIS_IN_RANGE if relation in (_one_hot, _top) else {}),
            relation=relation,
            kernel=not_given if decomposition else dynamic.kernel,
            rule="importer-operators.md#dynamic-operators",
            decomposition=decomposition,
            gradient=gradient,
            may_trap=lambda *_: True,
            draw=_draw,
            traits=Traits(**traits),
            listed=False,
            specialised=True,
        )

    def moving(*operands: int) -> dict[str, Any]:
        return {"moves": operands, "linear_in": (operands,), "nonnegative_coefficients": True, "exact": True}

    return [
        composite(
            "dyn.arange",
            "`arange` with its length taken from the operands. TVM writes it as `arange` too.",
            [Operand(name, NUMBERS, domain=lambda *_: (1, 4)) for name in ("start", "stop", "step")],
            _arange,
            *attributes_of(table.values(), "arange", without=("start", "stop", "step")),
            constraints=_CONSTRAINTS,
            draw=lambda source: ([source.first(0, 0)] * 3, {}),
        ),
        entry("reshape", "data newshape", _reshaped, _reshape_back, (-1, 1), **moving(0)),
        entry("expand_dims", "data axis", _expanded, _reshape_back, (0, 1), **moving(0)),
        entry("squeeze", "data axis", _squeezed, _reshape_back, (-1, 1), **moving(0)),
        entry("broadcast_to", "data shape", _broadcast, _collapse_back, **moving(0)),
        entry("tile", "data reps", _tiled, _scattering("tile"), **moving(0)),
        entry("strided_slice", "data begin end strides", _sliced, _scattering("strided_slice"), **moving(0)),
        entry(
            "nn.pad",
            "data pad_width pad_value",
            _padded,
            _pad_gradient,
            (0, 1),
            converts=(2,),
            **moving(0, 2),
        ),
        entry("full", "fill_value shape", _filled, _sum_back, converts=(0,), **moving(0)),
        entry("ones", "shape", _filled, lambda call, shape: [None], exact=True),
        entry(
            "one_hot",
            "indices on_value off_value depth",
            _one_hot,
            _one_hot_gradient,
            converts=(1, 2),
            **moving(1, 2),
        ),
        entry("topk", "data k", _top, _top_gradient, (1, 1), exact=True),
        entry("image.resize2d", "data size roi", _resized, None, decomposition=_resize),
        entry("nn.upsampling", "data scale_h scale_w", _resized, None, decomposition=_upsample),
        entry("nn.upsampling3d", "data scale_d scale_h scale_w", _resized, None, decomposition=_upsample),
        entry(
            "sparse_to_dense",
            "sparse_indices sparse_values default_value output_shape",
            _sparse,
            None,
            decomposition=_sparse_to_dense,
            **moving(1, 2),
        ),
    ]
