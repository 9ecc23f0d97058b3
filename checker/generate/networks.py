"""Fragments of convolutional networks, in one layout from end to end more often than not."""

from __future__ import annotations

from typing import Final

from ...spec.syntax import Projection, Tuple
from ...spec.types import FLOATS, TensorType, TupleType
from .calls import call, literal, tensor_of, typed
from .draft import Draft
from .operators import applied
from .scope import Typed

_SPATIAL: Final = (
    "nn.conv2d",
    "nn.conv2d",
    "nn.conv2d",
    "nn.max_pool2d",
    "nn.avg_pool2d",
    "nn.conv2d_transpose",
)
_PER_CHANNEL: Final = ("nn.bias_add", "nn.bias_add", "nn.batch_norm")
_REDUCTIONS: Final = ("sum", "mean", "max", "min", "sum", "prod", "argmax")
_OTHERS: Final = (
    *("nn.relu", "nn.global_avg_pool2d", "nn.adaptive_avg_pool2d", "nn.pad", "nn.softmax", "transpose"),
    *("add", "multiply", "nn.leaky_relu", "nn.batch_flatten", "layout_transform"),
)
_LAYERS: Final = (_PER_CHANNEL, _PER_CHANNEL, _SPATIAL, _REDUCTIONS, _REDUCTIONS, _OTHERS, _OTHERS, ("join",))


def bind_network(draft: Draft, size: int) -> None:
    choices = draft.choices
    dtypes = [each for each in draft.options.dtypes if each in FLOATS]
    if not dtypes:
        return
    layout = choices.pick(("NCHW", "NHWC"))
    # Equal sizes hide a mixed-up axis from the type checker, and unequal ones show it there.
    sizes = {
        "N": choices.integer(1, 2),
        "C": choices.integer(1, 3),
        "H": choices.integer(2, 4),
        "W": choices.integer(2, 4),
    }
    shape = (2,) * 4 if choices.chance(20) else tuple(sizes[axis] for axis in layout)
    type_ = TensorType(shape, dtypes[0] if not choices.chance(25) else choices.pick(dtypes))
    value = Typed(draft.new_input(type_) or literal(draft, type_), type_)
    for depth in range(choices.integer(2, 4)):
        op = choices.pick(choices.pick(_LAYERS) if depth else _SPATIAL)
        result = _join(draft, value) if op == "join" else _layer(draft, op, value, layout)
        binding = draft.bind(*(result or value))
        if tensor_of(result or value).rank != 4:
            return
        value = Typed(draft.follow(binding), binding.type)
        if choices.chance(15) and "sharing" in draft.features:
            binding.used = False
    draft.bind(*value)


def _layer(draft: Draft, op: str, value: Typed, layout: str) -> Typed | None:
    preferred: dict[str, object] = {"data_layout": layout, "layout": layout, "src_layout": layout}
    if op in _PER_CHANNEL and not draft.choices.chance(25):
        preferred["axis"] = layout.index("C") - 4 * draft.choices.chance(30)
    result = applied(draft, op, value, preferred)
    if result is None or isinstance(result.type, TensorType):
        return result
    return Typed(Projection(result.expr, 0), result.type.parts[0])


def _join(draft: Draft, value: Typed) -> Typed | None:
    """A residual sum, or a concatenation, with an earlier tensor of the same type."""
    other = typed(draft, value.type, 2)
    if draft.may("tuples", 40):
        both = Typed(Tuple((value.expr, other.expr)), TupleType((value.type, other.type)))
        return call(draft, "concatenate", both, axis=draft.choices.integer(-4, 3))
    return call(draft, "add", value, other)
