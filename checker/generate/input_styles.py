"""The styles of input, each of which finds differences that the others miss."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from typing import Final

from ...spec.module import Module
from ...spec.operators.choices import Choices
from ...spec.syntax import Var
from ...spec.types import FLOATS, Tensor, TensorType
from .input_hints import Hint, InputHints
from .tensors import (
    ORDINARY_PATTERNS,
    SPECIAL_PATTERNS,
    draw_any_magnitude,
    draw_between,
    draw_near,
    draw_tensor,
    filled_with,
)

_OFTEN_SPECIAL: Final = (*ORDINARY_PATTERNS, *SPECIAL_PATTERNS * 12)
_MAGNITUDES: Final = (1, 1, 1, 10, 10, 0.1, 100, 0.01, 1e4, 1e-4, 1e7, 1e-7)
# A program with more parameters is taken for a network, in which unusual values in all of them would leave
# only zeros or NaNs in the result.
_FEW_PARAMETERS: Final = 12
# Where the program's text does not show which tensors are weights, one with more elements may be.
_MANY_ELEMENTS: Final = 512
_SPREAD: Final = 2.5
_SAFE_RANGES: Final = (*[(0.05, 0.95)] * 3, (1.1, 3), (0.001, 0.1), (-1, 1), (-3, -0.1), (20, 60))
_NO_HINT: Final = Hint()


class Style(enum.Enum):
    ORDINARY = "Small numbers, with ties, zeros and halves."
    MIXED = "Mostly ordinary numbers, and at times infinities, NaNs and the limits of a dtype."
    DISTINCT = "Elements that all differ, at some magnitude, inside the domains of the operators."
    BOUNDARY = "Both sides of the program's constants, and numbers of every magnitude."
    AT_CONSTANT = "Mostly one of the program's constants itself."
    IN_DOMAIN = "Whatever is likeliest to give neither a trap nor a NaN."


# A hint may mislead, as for `acos(%x * 3f)`, so even a draw inside the domains does without at times.
_KEEPS_TO_HINTS: Final = {Style.IN_DOMAIN: 70}


class TensorDrawing:
    """The tensors of one input. Half the time most of them share a pattern, which makes ties."""

    def __init__(
        self,
        choices: Choices,
        style: Style,
        *,
        finite: bool = False,
        module: Module | None = None,
        numbers: Sequence[float] = (),
        near_one: bool = False,
    ) -> None:
        self.choices = choices
        self.style = style
        self.numbers = numbers
        has_specials = style is Style.MIXED and not finite and choices.chance(45)
        self.patterns = _OFTEN_SPECIAL if has_specials else ORDINARY_PATTERNS
        self.theme = choices.pick(self.patterns) if choices.chance(45) else None
        self.parameters = module.main.params if module else ()
        self.is_network = len(self.parameters) > _FEW_PARAMETERS
        keeps_to_hints = (
            self.is_network or style is Style.DISTINCT or choices.chance(_KEEPS_TO_HINTS.get(style, 30))
        )
        self.hints = InputHints.of(module).parameters if module and keeps_to_hints else {}
        self.magnitudes = (1,) if near_one else _MAGNITUDES
        self.magnitude = choices.pick(self.magnitudes)
        self.gain = choices.pick((1, 1, 1, 0.5)) if self.is_network else 1
        self.safe_range = choices.pick(_SAFE_RANGES)
        self.percent_in_style = 1 + 100 // max(1, len(self.parameters))
        if self.is_network and style in (Style.MIXED, Style.BOUNDARY):
            self.percent_in_style = choices.pick((self.percent_in_style, 25, 100))
        self.hint, self.is_in_style = _NO_HINT, True

    def begin(self, parameter: Var) -> None:
        """The tensors drawn next belong to this parameter."""
        self.hint = self.hints.get(parameter, _NO_HINT)
        if self.is_network:
            percent = 70 if parameter is self.parameters[0] else self.percent_in_style
            self.is_in_style = self.choices.chance(percent)

    def draw(self, type_: TensorType) -> Tensor:
        """A tensor of a type without `?`."""
        if type_.dtype == "bool":
            return (
                self._patterned(type_)
                if self.choices.chance(20)
                else draw_tensor(type_, self.choices, "bits")
            )
        if self.hint.domain:
            shrinks = self.hint.any_positive and self.is_in_style and self.style is Style.DISTINCT
            scale = self._magnitude(type_) if shrinks else 1
            return draw_between(type_, self.choices, *(scale * each for each in self.hint.domain))
        is_unusual = self.style is Style.BOUNDARY and self.is_in_style and self.choices.chance(25)
        if self.hint.terms and type_.dtype in FLOATS and not is_unusual:
            return self._weights(type_, self.hint.terms)
        if self.style is Style.IN_DOMAIN or not self.is_in_style:
            return self._safe(type_)
        if self.style is Style.AT_CONSTANT and self.numbers and self.choices.chance(80):
            return filled_with(type_, self.numbers[0])
        if self.style is Style.DISTINCT:
            return self._distinct(type_)
        return self._boundary(type_) if self.style is Style.BOUNDARY else self._patterned(type_)

    def _patterned(self, type_: TensorType) -> Tensor:
        choices = self.choices
        pattern = self.theme if self.theme and not choices.chance(15) else choices.pick(self.patterns)
        return draw_tensor(type_, choices, pattern)

    def _weights(self, type_: TensorType, terms: int) -> Tensor:
        """Scaled as trained weights are, or a deep network overflows."""
        bound = self.gain * _SPREAD / math.sqrt(terms)
        return draw_between(type_, self.choices, -bound, bound)

    def _safe(self, type_: TensorType) -> Tensor:
        if type_.dtype not in FLOATS:
            return draw_tensor(type_, self.choices, self.choices.pick(("ones", "bits", "positive")))
        is_opaque = not self.hints and (self.is_network or self.style is Style.IN_DOMAIN)
        if (
            is_opaque
            and type_.rank > 1
            and math.prod(type_.shape) > _MANY_ELEMENTS
            and self.safe_range[0] < 1
        ):
            return self._weights(type_, math.prod(type_.shape[1:]))
        is_free = self.style is not Style.IN_DOMAIN and not is_opaque
        return draw_between(type_, self.choices, *((-1.5, 1.5) if is_free else self.safe_range))

    def _distinct(self, type_: TensorType) -> Tensor:
        bound = self._magnitude(type_) * (_SPREAD if type_.dtype in FLOATS else 9)
        low = 0 if type_.dtype.startswith("u") else -bound
        return draw_between(type_, self.choices, low, bound)

    def _magnitude(self, type_: TensorType) -> float:
        magnitude = self.choices.pick(self.magnitudes) if self.choices.chance(20) else self.magnitude
        if type_.dtype not in FLOATS:
            return max(magnitude, 1)
        return min(max(magnitude, 0.01), 100) if type_.dtype == "float16" else magnitude

    def _boundary(self, type_: TensorType) -> Tensor:
        choices = self.choices
        if self.numbers and choices.chance(55):
            numbers = [choices.pick(self.numbers) for _ in range(choices.pick((1, 1, 2, 4)))]
            return draw_near(type_, choices, numbers)
        return draw_any_magnitude(type_, choices) if choices.chance(55) else self._patterned(type_)
