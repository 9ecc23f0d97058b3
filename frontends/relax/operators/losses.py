"""Loss functions, and the gradient operator of one."""

from __future__ import annotations

from ....spec.operators import Term
from .registry import RelaxCall, operator


@operator("nn.cross_entropy_with_logits")
def _cross_entropy(call: RelaxCall, *operands: Term) -> Term:
    """Ours takes matrices. A vector is one row."""

    def rows(data: Term) -> Term:
        if data.rank < 2:
            return data.apply("reshape", newshape=[1, -1])
        return data if data.rank == 2 else data.apply("nn.batch_flatten")

    return call.builder.call(call.name, *map(rows, operands))


def _class_axis(predictions: Term) -> int:
    return min(1, predictions.rank - 1)


def _require_matching(call: RelaxCall, predictions: Term, targets: Term, weights: Term | None) -> None:
    sizes = call.builder.sizes(predictions)
    classes = sizes.pop(_class_axis(predictions))
    call.builder.require_sizes(targets, sizes, "the targets do not match the predictions")
    if weights is not None:
        call.builder.require_sizes(weights, [classes], "there is not one weight for each class")


def _targets(call: RelaxCall, dtype: str, targets: Term, weights: Term | None) -> tuple[Term, Term, Term]:
    """Whether each target counts, its class, and its weight. One that is ignored has class 0 and weight 0."""
    counts = targets.cast("int64").apply("not_equal", call.attrs.ignore_index)
    classes = counts.where(targets.cast("int64"), 0)
    if weights is None:
        return counts, classes, counts.cast(dtype)
    return counts, classes, counts.where(weights.apply("take", classes, mode="fast").cast(dtype), 0)


@operator("nn.nll_loss")
def _nll_loss(call: RelaxCall, predictions: Term, targets: Term, weights: Term | None = None) -> Term:
    _require_matching(call, predictions, targets, weights)
    wide, axis = predictions.widened(), _class_axis(predictions)
    counts, classes, weight = _targets(call, wide.dtype, targets, weights)
    chosen = wide.apply("gather", classes.apply("expand_dims", axis=axis), axis=axis)
    loss = counts.where(-chosen.apply("squeeze", axis=[axis]) * weight, 0)
    if call.attrs.reduction != "none":
        loss = loss.apply("sum")
    return (loss / weight.apply("sum") if call.attrs.reduction == "mean" else loss).cast(predictions.dtype)


@operator("grad.nll_loss_backward")
def _nll_loss_backward(
    call: RelaxCall, upstream: Term, predictions: Term, targets: Term, weights: Term | None = None
) -> Term:
    _require_matching(call, predictions, targets, weights)
    wide, axis = upstream.widened(), _class_axis(predictions)
    counts, classes, weight = _targets(call, wide.dtype, targets, weights)
    share = wide / weight.apply("sum") if call.attrs.reduction == "mean" else wide
    # A mean of no targets is 0 / 0, and so is its slope.
    slope = (-weight * share).apply("expand_dims", axis=axis)
    builder, sizes = call.builder, call.builder.sizes(predictions)
    # Reading each class traps on one that is out of range, as the loss does.
    checked = builder.count_to(sizes[axis]).apply("take", classes, mode="fast")
    classes = counts.where(checked, targets.cast("int64"))
    every_class = builder.coordinates(sizes)[axis]
    is_target = classes.apply("expand_dims", axis=axis).apply("equal", every_class)
    return is_target.where(slope, 0).cast(predictions.dtype)
