"""An operator whose gradient is, on purpose, not its derivative."""

from __future__ import annotations

from typing import Final

from ..types import FLOATS
from .common_formulas import unchanged
from .definition import Operand, Operator
from .traits import elementwise
from .unary import same_type

OPERATORS: Final = (
    Operator(
        name="stop_gradient",
        summary="The operand itself, which `gradient` treats as a constant.",
        operands=(Operand("data", FLOATS),),
        relation=same_type,
        formula=unchanged,
        kernel=lambda attrs, data: data,
        gradient=lambda call, data: [None],
        # It claims to be no index map, or a pass would remove it as a copy.
        traits=elementwise(exact=True),
        listed=False,
    ),
)
