"""The operators that Relay and Relax have in common, as one table that is read in both directions.

What needs more than a renaming is in `writer_rules.py` (to Relax) and `operators/` (from Relax).
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Final, NamedTuple

from ...spec.syntax import Expr, RefNew, RefRead, RefWrite


class CallToWrite(NamedTuple):
    """`relax.op.<name>(*operands, **params)`. An operand is a Relay atom, or a call in its turn."""

    name: str
    operands: Sequence[Any]
    params: Mapping[str, Any]


class Scalar(NamedTuple):
    """A parameter that Relax takes as a primitive value of a given dtype."""

    value: float
    dtype: str


class IndexMap(NamedTuple):
    """Each axis of a result, as `(axis of the operand, part, block size)`; `part` is "", "//" or "%"."""

    axes: tuple[tuple[int, str, int], ...]


@dataclass(frozen=True)
class OperatorMapping:
    """An operator of ours and the one of Relax's that means the same.

    `attrs` maps our attributes to its parameters. `fixed` holds parameters that we have one value for.
    """

    ours: str
    theirs: str
    attrs: Mapping[str, str] = field(default_factory=dict)
    fixed: Mapping[str, Any] = field(default_factory=dict)

    def to_relax(self, operands: Sequence[Any], attrs: Mapping[str, Any]) -> CallToWrite:
        params = {theirs: attrs[ours] for ours, theirs in self.attrs.items()}
        return CallToWrite(self.theirs, operands, {**params, **self.fixed})

    def from_relax(self, params: Mapping[str, Any]) -> dict[str, Any] | None:
        """Our attributes, or None if the call is outside what the two have in common."""
        if any(params[name] != value for name, value in self.fixed.items()):
            return None
        return {ours: params[theirs] for ours, theirs in self.attrs.items()}


def mapping(names: str, attrs: str = "", **fixed: Any) -> OperatorMapping:
    """Each name is written `ours=theirs`, or once if it is the same."""
    return OperatorMapping(*_pair(names), dict(map(_pair, attrs.split())), fixed)


def _pair(text: str) -> tuple[str, str]:
    ours, _, theirs = text.partition("=")
    return ours, theirs or ours


_PLAIN: Final = """
    abs acos acosh asin asinh atan atanh ceil cos cosh erf exp floor log logical_not negative rsqrt
    sigmoid sign sin sinh sqrt tan tanh trunc add subtract multiply divide floor_divide mod floor_mod power
    maximum minimum equal not_equal less less_equal greater greater_equal logical_and logical_or where
    collapse_sum_like nn.relu nn.batch_flatten nn.cross_entropy_with_logits nn.gelu nn.gelu_tanh nn.selu
    nn.silu
"""
_WINDOW: Final = "strides padding dilation out_layout"
_CONVOLUTION: Final = f"{_WINDOW} groups data_layout kernel_layout out_dtype"
_POOL: Final = f"{_WINDOW} pool_size ceil_mode layout"
_NORM: Final = "epsilon center scale"

MAPPINGS: Final = (
    *map(mapping, _PLAIN.split()),
    *(mapping(name, "axis keepdims") for name in ("sum", "mean", "prod", "max", "min")),
    mapping("cumsum", "axis dtype exclusive"),
    mapping("clip", "a_min=min a_max=max"),
    mapping("cast=astype", "dtype"),
    mapping("zeros", "shape dtype"),
    mapping("ones", "shape dtype"),
    mapping("full", "shape dtype"),
    mapping("zeros_like", dtype=None),
    mapping("ones_like", dtype=None),
    mapping("full_like", dtype=None),
    mapping("broadcast_to", "shape"),
    mapping("reshape", "newshape=shape"),
    mapping("transpose=permute_dims", "axes"),
    mapping("squeeze", "axis"),
    mapping("concatenate=concat", "axis"),
    mapping("stack", "axis"),
    mapping("split", "indices_or_sections axis"),
    mapping("tile", "reps=repeats"),
    mapping("repeat", "repeats axis"),
    mapping("reverse=flip", "axis"),
    mapping("strided_slice", "axes begin end strides"),
    mapping("take", "axis mode"),
    mapping("gather=gather_elements", "axis"),
    mapping("nn.leaky_relu=nn.leakyrelu", "alpha"),
    mapping("nn.prelu", "axis"),
    mapping("nn.softplus", "beta threshold"),
    mapping("nn.softmax", "axis"),
    mapping("nn.log_softmax", "axis"),
    mapping("nn.dropout", "rate"),
    mapping("nn.batch_norm", f"axis {_NORM}", training=False),
    mapping("nn.layer_norm", f"axis=axes {_NORM}"),
    *(mapping(f"nn.conv{n}d", _CONVOLUTION) for n in (1, 2, 3)),
    *(mapping(f"nn.conv{n}d_transpose", f"{_CONVOLUTION} output_padding") for n in (1, 2, 3)),
    *(mapping(f"nn.max_pool{n}d", _POOL) for n in (1, 2, 3)),
    *(mapping(f"nn.avg_pool{n}d", f"{_POOL} count_include_pad") for n in (1, 2, 3)),
    mapping("nn.max_pool2d_grad=grad.max_pool2d_backward", _POOL),
    mapping("nn.avg_pool2d_grad=grad.avg_pool2d_backward", f"{_POOL} count_include_pad"),
    *(mapping(f"nn.adaptive_avg_pool{n}d", "output_size layout out_layout") for n in (1, 2, 3)),
)

OURS: Final = {each.ours: each for each in MAPPINGS}
THEIRS: Final = {each.theirs: each for each in MAPPINGS}

# References are written as objects that three impure packed functions make, read and write.
PACKED: Final[Mapping[type[Expr], str]] = {
    RefNew: "relayspec.ref_new",
    RefRead: "relayspec.ref_read",
    RefWrite: "relayspec.ref_write",
}

# Our operators whose translation in Relax has gradient rules. Programs for Gradient are drawn from these.
DIFFERENTIATED: Final = frozenset(
    """
    abs cos exp log negative sigmoid sin sqrt tanh add subtract multiply divide power maximum minimum equal
    not_equal less less_equal greater greater_equal where sum mean variance cumsum cast cast_like copy zeros
    ones full zeros_like ones_like full_like broadcast_to broadcast_to_like reshape reshape_like
    contrib_reverse_reshape expand_dims transpose concatenate split take nn.relu nn.softmax nn.log_softmax
    nn.cross_entropy_with_logits nn.bias_add nn.dense nn.matmul nn.batch_matmul nn.conv2d nn.max_pool2d
    nn.avg_pool2d
    """.split()  # noqa: SIM905
)
