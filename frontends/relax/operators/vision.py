"""Object detection: pooling over regions, decoding boxes, and non-maximum suppression."""

from __future__ import annotations

import math

from ....spec.errors import Unsupported
from ....spec.operators import Term
from ....spec.operators.layouts import relayout
from ..builder import BlockBuilder, Size
from .linear_algebra import matmul
from .registry import RelaxCall, operator
from .sets import true_first, true_positions


def _field(rows: Term, index: int) -> Term:
    return rows.apply("take", rows.builder.constant(index, "int64"), axis=-1, mode="fast")


def _new_axes(data: Term, axis: int = -1, count: int = 1) -> Term:
    return data.apply("expand_dims", axis=axis, num_newaxis=count)


def _both(first: Term, second: Term) -> Term:
    return first.apply("logical_and", second)


# Regions. A row of `rois` is an image's number, then left, top, right and bottom.


def _images(call: RelaxCall, data: Term, rois: Term) -> Term:
    """For each region its image, as NCHW."""
    images = relayout(data, call.attrs.layout, "NCHW")
    return images.apply("take", _field(rois, 0).cast("int64"), axis=0, mode="fast")


def _edges(call: RelaxCall, rois: Term, axis: int) -> list[Term]:
    """Where each region begins and ends along H (axis 0) or W (axis 1), shaped (regions, 1, 1)."""
    return [_new_axes(_field(rois, at - axis) * call.attrs.spatial_scale, count=2) for at in (2, 4)]


def _samples(call: RelaxCall, rois: Term, axis: int, size: Size) -> tuple[Term, Term]:
    """The weight of each pixel in each sample of each bin, and whether a region has that sample."""
    builder, attrs, bins = call.builder, call.attrs, call.attrs.pooled_size[axis]
    start, end = _edges(call, rois, axis)
    step = (end - start if attrs.aligned else (end - start).apply("maximum", 1)) / bins
    if attrs.sample_ratio > 0:
        count, most = step.apply("full_like", attrs.sample_ratio), attrs.sample_ratio
    else:
        count = step.apply("ceil")
        most = count.apply("nn.pad", 1, pad_width=[(0, 1), (0, 0), (0, 0)]).apply("max").cast("int64")
    number, sample = (each.cast(rois.dtype) for each in builder.coordinates([bins, most]))
    at, extent = start + number * step + (sample + 0.5) * step / count, builder.scalar(size, rois.dtype)
    inside = _both(at.apply("greater_equal", -1), at.apply("less_equal", extent))
    clamped = at.apply("maximum", 0).apply("minimum", extent - 1)
    weights = (1 - (_new_axes(clamped) - builder.count_to(size).cast(rois.dtype)).apply("abs")).apply(
        "nn.relu"
    )
    return _new_axes(inside).where(weights, 0), sample.apply("less", count)


@operator("vision.roi_align")
def _roi_align(call: RelaxCall, data: Term, rois: Term) -> Term:
    builder, images = call.builder, _images(call, data, rois)
    regions, channels, *sizes = builder.sizes(images)
    (down, has_row), (across, has_column) = (_samples(call, rois, *each) for each in enumerate(sizes))
    shape = [regions, channels, *builder.sizes(down)[1:3], *builder.sizes(across)[1:3]]
    down, across = (
        _new_axes(each.apply("reshape", newshape=[0, -3, 0]), 1).cast(data.dtype) for each in (down, across)
    )
    sampled = matmul(builder, matmul(builder, down, images), across.apply("transpose", axes=[0, 1, 3, 2]))
    values = builder.reshape(sampled, shape)
    exists = _both(_new_axes(_new_axes(has_row, 1), count=2), _new_axes(has_column, 1, 3))
    if call.attrs.mode == "max":
        pooled = exists.where(values, -math.inf).apply("max", axis=[3, 5])
    else:
        count = exists.cast(data.dtype).apply("sum", axis=[3, 5]).apply("maximum", 1)
        pooled = exists.where(values, 0).apply("sum", axis=[3, 5]) / count
    return relayout(pooled, "NCHW", call.attrs.layout)


def _bins(call: RelaxCall, rois: Term, axis: int, size: Size) -> Term:
    """Whether each bin of each region holds each pixel, shaped (regions, 1, bins, pixels)."""
    bins = call.attrs.pooled_size[axis]
    start, end = ((each + 0.5).apply("floor") for each in _edges(call, rois, axis))
    step = (end - start + 1).apply("maximum", 1) / bins
    number, pixel = (each.cast(rois.dtype) for each in call.builder.coordinates([bins, size]))
    low, high = start + (number * step).apply("floor"), start + ((number + 1) * step).apply("ceil")
    return _new_axes(_both(pixel.apply("greater_equal", low), pixel.apply("less", high)), 1)


@operator("vision.roi_pool")
def _roi_pool(call: RelaxCall, data: Term, rois: Term) -> Term:
    """An empty bin gives 0."""
    images = _images(call, data, rois)
    rows, columns = (_bins(call, rois, *each) for each in enumerate(call.builder.sizes(images)[2:]))
    by_row = _new_axes(rows).where(_new_axes(images, 2), -math.inf).apply("max", axis=[3])
    pooled = _new_axes(columns, 2).where(_new_axes(by_row, 3), -math.inf).apply("max", axis=[4])
    filled = _both(rows.apply("any", axis=[3], keepdims=True), _new_axes(columns.apply("any", axis=[3]), 2))
    return relayout(filled.where(pooled, 0), "NCHW", call.attrs.layout)


# Boxes


@operator("vision.multibox_transform_loc")
def _decode_boxes(call: RelaxCall, logits: Term, offsets: Term, anchors: Term) -> Term:
    """Anchors and offsets list x before y, and the resulting boxes y before x."""
    builder, attrs = call.builder, call.attrs
    batch, classes, count = builder.sizes(logits)
    offsets, centres, halves = builder.reshape(offsets, [batch, count, 4]), [], []
    for axis in (1, 0):
        low, high = _field(anchors, axis), _field(anchors, axis + 2)
        centres.append(_field(offsets, axis) * attrs.variances[axis] * (high - low) + (low + high) * 0.5)
        halves.append(
            0.5 * (_field(offsets, axis + 2) * attrs.variances[axis + 2]).apply("exp") * (high - low)
        )
    corners = [*map(Term.__sub__, centres, halves), *map(Term.__add__, centres, halves)]
    boxes = builder.pack(corners).apply("stack", axis=-1)
    scores = logits.apply("nn.softmax", axis=1) if attrs.apply_softmax else logits
    scores = scores.apply("greater_equal", attrs.threshold).where(scores, 0)
    if not attrs.keep_background:
        scores = _new_axes(builder.count_to(classes)).where(scores, 0)
    return builder.pack([boxes.apply("clip", a_min=0, a_max=1) if attrs.clip else boxes, scores])


def _reordered(rows: Term, order: Term) -> Term:
    """The rows or the elements of each batch, in this order."""
    return rows.apply("take", order, axis=order.rank - 1, batch_dims=order.rank - 1, mode="fast")


def _compacted(rows: Term, kept: Term) -> Term:
    """In each batch the rows that are kept, and then rows of -1."""
    return _reordered(_new_axes(kept, count=rows.rank - kept.rank).where(rows, -1), true_first(kept))


@operator("vision.get_valid_counts")
def _valid_boxes(call: RelaxCall, data: Term) -> Term:
    builder, attrs = call.builder, call.attrs
    valid = _field(data, attrs.score_index).apply("greater", attrs.score_threshold)
    if attrs.id_index >= 0:
        valid = _both(valid, _field(data, attrs.id_index).apply("greater_equal", 0))
    indices = _compacted(builder.count_to(builder.sizes(data)[1]).broadcast_to(valid.cast("int64")), valid)
    return builder.pack(
        [valid.cast("int32").apply("sum", axis=[1]), _compacted(data, valid), indices.cast("int32")]
    )


def _overlaps(boxes: Term, first: int = 0) -> Term:
    """Intersection over union, for each pair of boxes. A box is any two opposite corners."""
    common, areas = boxes.scalar(1), boxes.scalar(1)
    for axis in (first, first + 1):
        ends = _field(boxes, axis), _field(boxes, axis + 2)
        low, high = ends[0].apply("minimum", ends[1]), ends[0].apply("maximum", ends[1])
        top = _new_axes(high).apply("minimum", _new_axes(high, -2))
        common *= (top - _new_axes(low).apply("maximum", _new_axes(low, -2))).apply("nn.relu")
        areas *= high - low
    union = _new_axes(areas) + _new_axes(areas, -2) - common
    return union.apply("greater", 0).where(common / union, 0)


def _at_most(builder: BlockBuilder, kept: Term, limit: Size) -> Term:
    return _both(
        kept, kept.apply("cumsum", axis=-1, dtype="int64").apply("less_equal", builder.scalar(limit))
    )


@operator("vision.non_max_suppression")
def _suppress(call: RelaxCall, data: Term, counts: Term, indices: Term) -> Term:
    builder, attrs = call.builder, call.attrs
    if attrs.soft_nms_sigma > 0:
        raise Unsupported("soft non-maximum suppression")
    places = builder.count_to(builder.sizes(data)[1])
    scores = places.apply("less", _new_axes(counts.cast("int64"))).where(
        _field(data, attrs.score_index), -math.inf
    )
    order = scores.apply("argsort", is_ascend=False)
    boxes, candidates = _reordered(data, order), _reordered(scores, order).apply("greater", 0)
    conflicts = _overlaps(boxes, attrs.coord_start).apply("greater_equal", attrs.iou_threshold)
    if attrs.id_index >= 0 and not attrs.force_suppress:
        classes = _field(boxes, attrs.id_index)
        conflicts = _both(conflicts, _new_axes(classes).apply("equal", _new_axes(classes, -2)))
    candidates = _at_most(builder, candidates, attrs.top_k) if attrs.top_k > 0 else candidates
    kept = candidates.apply("select_greedily", conflicts)
    kept = _at_most(builder, kept, attrs.max_output_size) if attrs.max_output_size > 0 else kept
    if attrs.return_indices:
        count = kept.cast("int32").apply("sum", axis=[1], keepdims=True)
        return builder.pack([_compacted(_reordered(indices, order), kept).cast("int32"), count])
    return _compacted(boxes, kept) if attrs.invalid_to_bottom else _new_axes(kept).where(boxes, -1)


@operator("vision.all_class_non_max_suppression")
def _suppress_by_class(call: RelaxCall, boxes: Term, scores: Term, *limits: Term) -> Term:
    """A row for each box that is kept: its batch, its class and its index. Then the number of those rows.

    TVM's type has a row for every box, so rows of zeros follow.
    """
    builder = call.builder
    if call.attrs.output_format != "onnx":
        raise Unsupported(f"{call.name} in TensorFlow's format, which leaves elements undefined")
    most, overlap, lowest = (each.apply("reshape", newshape=[]) for each in limits)
    order, (batch, classes, count) = scores.apply("argsort", is_ascend=False), builder.sizes(scores)
    conflicts = _overlaps(boxes.apply("take", order, axis=1, batch_dims=1, mode="fast"))
    candidates = _reordered(scores, order).apply("greater", lowest.cast(scores.dtype))
    kept = candidates.apply("select_greedily", conflicts.apply("greater", overlap.cast(boxes.dtype)))
    at = true_positions(builder, _at_most(builder, kept, most).apply("reshape", newshape=[-1]))
    rows = builder.pack([at // count // classes, at // count % classes, order.apply("take", at, mode="fast")])
    places = _new_axes(builder.count_to(builder.sizes(at)[0]), 0)
    table = builder.zeros([batch * classes * count, 3], "int64").apply(
        "scatter_nd", places, rows.apply("stack", axis=1)
    )
    return builder.pack([table, at.apply("shape_of", dtype="int64")])
