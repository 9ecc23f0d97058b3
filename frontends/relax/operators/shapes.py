"""Operators that read shapes, or rearrange elements under a new one."""

from __future__ import annotations

import math

import numpy as np

from ....spec.operators import Term
from ..builder import is_static
from .registry import RelaxCall, operator
from .scattering import scatter


@operator("shape_of")
def _shape_of(call: RelaxCall, data: Term) -> Term:
    sizes = call.builder.sizes(data)
    return call.builder.vector(sizes) if is_static(sizes) else data.apply("shape_of", dtype="int64")


@operator("tensor_to_shape")
def _tensor_to_shape(call: RelaxCall, vector: Term) -> Term:
    return vector.cast("int64")


@operator("size")
def _size(call: RelaxCall, data: Term) -> Term:
    return data.apply("ndarray_size", dtype="int64")


@operator("reshape")
def _reshape(call: RelaxCall, data: Term, shape: Term) -> Term:
    return call.builder.reshape(data, call.builder.elements(shape))


@operator("flatten")
def _flatten(call: RelaxCall, data: Term) -> Term:
    return data.apply("reshape", newshape=[-1])


@operator("expand_dims")
def _expand_dims(call: RelaxCall, data: Term) -> Term:
    rank = data.rank + len(call.attrs.axis)
    for axis in sorted(each % rank for each in call.attrs.axis):
        data = data.apply("expand_dims", axis=axis)
    return data


@operator("squeeze")
def _squeeze(call: RelaxCall, data: Term) -> Term:
    """A listed axis whose size is a number other than 1 stays, as in PyTorch."""
    if call.attrs.axis is None:
        return data.apply("squeeze")
    sizes = data.shape
    axes = [axis for axis in call.attrs.axis if not isinstance(sizes[axis], int) or sizes[axis] == 1]
    return data.apply("squeeze", axis=axes)


@operator("broadcast_to")
def _broadcast_to(call: RelaxCall, data: Term, shape: Term) -> Term:
    return call.builder.broadcast_to(data, call.builder.elements(shape))


@operator("collapse_sum_to")
def _collapse_sum_to(call: RelaxCall, data: Term, shape: Term) -> Term:
    return data.apply("collapse_sum_like", call.builder.zeros(call.builder.elements(shape), data.dtype))


@operator("concat")
def _concat(call: RelaxCall, parts: Term) -> Term:
    if call.attrs.axis is None:
        parts = call.builder.pack([_flatten(call, each) for each in parts])
    return parts.apply("concatenate", axis=call.attrs.axis or 0)


@operator("stack")
def _stack(call: RelaxCall, parts: Term) -> Term:
    return parts.apply("stack", axis=call.attrs.axis or 0)


@operator("repeat")
def _repeat(call: RelaxCall, data: Term) -> Term:
    axis = call.attrs.axis
    return (_flatten(call, data) if axis is None else data).apply(
        "repeat", repeats=call.attrs.repeats, axis=axis or 0
    )


@operator("layout_transform")
def _layout_transform(call: RelaxCall, data: Term) -> Term:
    """Each element goes where the index map sends it. Positions that none reaches hold `pad_value`."""
    builder = call.builder
    sizes = builder.sizes(data)
    sources = builder.coordinates(sizes)
    targets = call.attrs.index_map.indices(sources)
    origins = [each.expr for each in sources]
    if len(targets) == data.rank and {each.expr for each in targets} == set(origins):
        return data.apply("transpose", axes=[origins.index(each.expr) for each in targets])
    places = [builder.broadcast_to(each.cast("int64"), sizes) for each in targets]
    padding = builder.scalar(call.attrs.pad_value or 0, data.dtype)
    padded = builder.zeros(call.attrs.index_map.shape(sizes), data.dtype).apply("full_like", padding)
    return scatter(padded, builder.pack(places).apply("stack", axis=0), data, "update")


@operator("inspect.tensor_shape_i", "inspect.tensor_stride_i")
def _size_or_stride(call: RelaxCall, data: Term, axis: Term) -> Term:
    sizes = call.builder.sizes(data)
    strides = [math.prod(sizes[at + 1 :]) for at in range(data.rank)]
    return call.builder.vector(sizes if "shape" in call.name else strides).apply("take", axis, mode="fast")


@operator(*(f"inspect.tensor_{each}" for each in ("ndim", "dtype_code", "dtype_bits", "dtype_lanes")))
def _type_field(call: RelaxCall, data: Term) -> Term:
    """A field of the tensor's DLPack header."""
    dtype = np.dtype(data.dtype)
    fields = {
        "ndim": (data.rank, "int32"),
        "code": ({"i": 0, "u": 1, "f": 2, "V": 4, "b": 6}[dtype.kind], "uint8"),
        "bits": (8 * dtype.itemsize, "uint8"),
        "lanes": (1, "uint16"),
    }
    return call.builder.constant(*fields[call.name.rpartition("_")[2]])
