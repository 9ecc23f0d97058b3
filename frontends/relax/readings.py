"""What a Relax call means in our operators where the table's renaming is not enough.

A reading takes the call's `Site` and its operands.
"""

from __future__ import annotations

import math
import string
from collections.abc import Callable
from typing import Any, Final

import numpy as np

from ...spec.operators import Settings, Term
from ...spec.operators.indexing import positions, scatter_back
from ...spec.operators.terms import Builder
from ...spec.types import TupleType

Reading = Callable[..., Term]
READINGS: Final[dict[str, Reading]] = {}


class Site(Settings):
    """The parameters of one Relax call, with its operator's `name`, its `result` type and a `builder`."""

    name: str
    result: Any
    builder: Builder


def _reading(*names: str) -> Callable[[Reading], Reading]:
    def register(reading: Reading) -> Reading:
        READINGS.update(dict.fromkeys(names, reading))
        return reading

    return register


def _reshaped(data: Term, shape: tuple[int, ...]) -> Term:
    return data if data.shape == shape else data.apply("reshape", newshape=shape, allowzero=True)


@_reading("grad.no_grad", "grad.start_checkpoint", "grad.end_checkpoint", "shape_to_tensor")
def _identity(site: Site, data: Term) -> Term:
    return data


@_reading("reshape", "expand_dims", "flatten")
def _reshape(site: Site, data: Term) -> Term:
    return _reshaped(data, site.result.shape)


@_reading("sum", "mean", "prod", "max", "min")
def _reduction(site: Site, data: Term) -> Term:
    """An empty list is no axes to Relax, and all of them to Relay."""
    return data if site.axis == () else data.apply(site.name, axis=site.axis, keepdims=site.keepdims)


@_reading("argmax", "argmin")
def _position(site: Site, data: Term) -> Term:
    return data.apply(site.name, axis=site.axis, keepdims=site.keepdims).cast(site.result.dtype)


@_reading("variance")
def _variance(site: Site, data: Term) -> Term:
    if site.axis == ():
        return data.apply("zeros_like")
    mean = data.apply("mean", axis=site.axis, keepdims=True)
    return data.apply("variance", mean, axis=site.axis, keepdims=site.keepdims)


@_reading("square")
def _square(site: Site, data: Term) -> Term:
    return data * data


@_reading("shape_of")
def _shape_of(site: Site, data: Term) -> Term:
    return data.apply("shape_of", dtype="int64")


@_reading("size")
def _size(site: Site, data: Term) -> Term:
    return data.apply("ndarray_size", dtype="int64")


@_reading("arange")
def _arange(site: Site) -> Term:
    bounds = [site.builder.constant(each, "float64") for each in (site.start, site.end, site.step)]
    return site.builder.call(
        "arange", *bounds, start=site.start, stop=site.end, step=site.step, dtype=site.dtype
    )


@_reading("collapse_sum_to")
def _collapse(site: Site, data: Term) -> Term:
    return data.apply("collapse_sum_to", site.builder.constant(site.shape, "int64"), shape=site.shape)


@_reading("split")
def _split(site: Site, data: Term) -> Term:
    parts = data.apply("split", indices_or_sections=site.indices_or_sections, axis=site.axis)
    return parts if isinstance(site.result, TupleType) else parts[0]


@_reading("layout_transform")
def _layout_transform(site: Site, data: Term) -> Term:
    names = string.ascii_uppercase[: data.rank]
    axes = (
        f"{size}{names[axis].lower()}" if part == "%" else names[axis]
        for axis, part, size in site.index_map.axes
    )
    return data.apply("layout_transform", src_layout=names, dst_layout="".join(axes))


def _coordinates_first(indices: Term) -> Term:
    return indices.apply("transpose", axes=[indices.rank - 1, *range(indices.rank - 1)])


@_reading("gather_nd")
def _gather_nd(site: Site, data: Term, indices: Term) -> Term:
    return data.apply("gather_nd", _coordinates_first(indices), batch_dims=site.batch_dims)


@_reading("scatter_nd")
def _scatter_nd(site: Site, data: Term, indices: Term, updates: Term) -> Term:
    return data.apply("scatter_nd", _coordinates_first(indices), updates, mode=site.reduction)


@_reading("grad.take_backward")
def _take_backward(site: Site, upstream: Term, data: Term, indices: Term) -> Term:
    """It has no mode: it adds at the indices as they are."""
    return scatter_back(upstream, positions(data).apply("take", indices, axis=site.axis, mode="fast"), data)


@_reading("one_hot")
def _one_hot(site: Site, indices: Term) -> Term:
    dtype = site.result.dtype
    values = (site.builder.constant(each, dtype) for each in (site.on_value, site.off_value))
    return indices.apply("one_hot", *values, depth=site.depth, axis=site.axis, dtype=dtype)


@_reading("nn.pad")
def _pad(site: Site, data: Term) -> Term:
    pairs = list(zip(site.pad_width[::2], site.pad_width[1::2], strict=True))
    return data.apply(
        "nn.pad", site.pad_value, pad_width=pairs, pad_mode=site.pad_mode.replace("replicate", "edge")
    )


@_reading("nn.layer_norm")
def _layer_norm(site: Site, data: Term, gamma: Term, beta: Term) -> Term:
    (axis,) = site.axes
    return data.apply(
        site.name, gamma, beta, axis=axis, epsilon=site.epsilon, center=site.center, scale=site.scale
    )


@_reading("matmul")
def _matmul(site: Site, left: Term, right: Term) -> Term:
    """numpy's: a vector is a row on the left and a column on the right, and batches broadcast."""
    if right.rank == 2:
        return left.apply("nn.matmul", right, out_dtype=site.out_dtype)
    left = _reshaped(left, (1, *left.shape)) if left.rank == 1 else left
    right = _reshaped(right, (*right.shape, 1)) if right.rank == 1 else right
    batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    left, right = (
        _reshaped(
            each.apply("broadcast_to", shape=batch + each.shape[-2:]), (math.prod(batch), *each.shape[-2:])
        )
        for each in (left, right)
    )
    return _reshaped(left.apply("nn.batch_matmul", right, out_dtype=site.out_dtype), site.result.shape)
