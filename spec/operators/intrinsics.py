"""The operators that Relax's language needs: run-time shapes, checks, unknown functions and events.

They are not listed in the table, so nothing draws them at random. The manual's chapter on Relax
states each.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Sequence
from typing import Any, Final

import numpy as np

from ..errors import LimitError, Trap
from ..limits import MAX_RANK, MAX_TENSOR_BYTES
from ..types import BOOL, FLOATS, INTEGERS, UNIT, Tensor, TensorType, Type
from .attributes import Attribute, Cases, Dtype, Kind, Unused
from .axes import rank_from
from .choices import Choices
from .common_formulas import filled
from .definition import Operand, Operator, Require, Settings
from .sizes import UNKNOWN
from .traits import Traits

EVENT: Final = "event"
UNKNOWN_FUNCTION: Final = "unknown"
# Their results stand for what the outside world does, so a pass may not compute them ahead of time.
EXTERNAL: Final = (EVENT, UNKNOWN_FUNCTION)


class _Text(Kind):
    def normalise(self, value: Any) -> str:
        if not isinstance(value, str):
            raise ValueError
        return value

    def draw(self, choices: Choices, rank: int) -> str:
        return choices.pick(("f", "g"))

    def cover(self, cases: Cases) -> str:
        return "f"

    def __str__(self) -> str:
        return "a string"


def _zeros_type(require: Require, attrs: Settings, shape: TensorType) -> TensorType:
    rank = rank_from(require, "vector", shape)
    return TensorType([UNKNOWN] * rank, attrs.dtype)


def _zeros(attrs: Settings, shape: Tensor) -> Tensor:
    sizes = tuple(shape.tolist())
    if min(sizes, default=0) < 0:
        raise Trap(f"the shape {sizes} has a negative size", rule="dyn.zeros/sizes")
    if math.prod(size or 1 for size in sizes) * np.dtype(attrs.dtype).itemsize > MAX_TENSOR_BYTES:
        raise LimitError(f"a tensor of shape {sizes} is over the limit of {MAX_TENSOR_BYTES:,} bytes")
    return np.zeros(sizes, attrs.dtype)


def _require_type(require: Require, attrs: Settings, condition: TensorType) -> Type:
    require("scalar", condition == BOOL)
    return UNIT


def _require(attrs: Settings, condition: Tensor) -> tuple[()]:
    if not condition:
        raise Trap(attrs.message, rule="require/holds")
    return ()


def _unknown(attrs: Settings, arguments: Sequence[Tensor], like: Tensor) -> Tensor:
    """A pseudo-random function of every element. It is smooth, so that rounding errors stay small."""
    signature = repr((attrs.name, [(each.shape, str(each.dtype)) for each in arguments]))
    random = np.random.default_rng(zlib.crc32(signature.encode()))
    digest = 0.0
    for each in arguments:
        bounded = np.nan_to_num(np.arcsinh(each.astype(np.float64).ravel()), nan=7, posinf=11, neginf=-13)
        digest += bounded @ random.uniform(0.5, 1.5, each.size) / math.sqrt(each.size or 1)
    wave = np.sin(random.uniform(0, 7, like.shape) + random.uniform(0.5, 1.5, like.shape) * digest)
    if str(like.dtype) in FLOATS:
        return np.asarray(random.choice([-1, 1], like.shape) * (1.5 + wave / 2), like.dtype)
    return np.asarray(wave > 0 if like.dtype == bool else 2 + wave * 1.99).astype(like.dtype)


_NAME: Final = Attribute("name", _Text(), summary="The name of the function outside the module.")

OPERATORS = (
    Operator(
        name="dyn.zeros",
        summary="A tensor of zeros whose sizes are the elements of `shape`. It traps on a negative one.",
        operands=(Operand("shape", INTEGERS, domain=lambda *_: (0, 3)),),
        attributes=(
            Attribute("dtype", Dtype(), summary="The result's dtype."),
            Attribute("shape", Unused(), None, "The operand counts."),
        ),
        constraints={"vector": f"`shape` is a vector of at most {MAX_RANK} sizes."},
        relation=_zeros_type,
        formula=filled(0),
        kernel=_zeros,
        gradient=lambda call, shape: [None],
        may_trap=lambda attrs, shape: True,
        draw=lambda source: ([TensorType((source.integer(1, 3),), source.dtype(INTEGERS))], {}),
        traits=Traits(exact=True),
        listed=False,
        specialised=True,
    ),
    Operator(
        name="require",
        summary="Gives `()` if `condition` is true, and otherwise traps with `message`.",
        operands=(Operand("condition", ("bool",)),),
        attributes=(Attribute("message", _Text(), "a requirement is not met", "What the trap says."),),
        constraints={"scalar": "`condition` is a scalar."},
        relation=_require_type,
        kernel=_require,
        rule="relax.md#four-more-operators",
        gradient=lambda call, condition: [None],
        may_trap=lambda attrs, condition: True,
        traits=Traits(exact=True),
        listed=False,
    ),
    Operator(
        name=UNKNOWN_FUNCTION,
        summary="A tensor of the type of `like`. Its elements are a function of `name` and `arguments`, of "
        "which nothing else is known.",
        operands=(Operand("arguments", is_tuple=True), Operand("like")),
        attributes=(_NAME,),
        relation=lambda require, attrs, arguments, like: like,
        kernel=_unknown,
        rule="relax.md#four-more-operators",
        traits=Traits(type_only=(1,)),
        listed=False,
    ),
    Operator(
        name=EVENT,
        summary="Shows `name` and `arguments` to the caller, and gives the number of earlier events.",
        operands=(Operand("arguments", is_tuple=True),),
        attributes=(_NAME,),
        relation=lambda require, attrs, arguments: TensorType((), "int64"),
        # The evaluator counts the events. This is the result of the first.
        kernel=lambda attrs, arguments: np.int64(0),
        rule="semantics.md#bindings-and-functions",
        gradient=lambda call, arguments: [None],
        traits=Traits(exact=True),
        listed=False,
    ),
)
