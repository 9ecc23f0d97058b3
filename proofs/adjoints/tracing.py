"""A formula for an operator that has only a kernel, from running the kernel on arrays of terms."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterator, Sequence
from functools import partial, partialmethod
from itertools import count
from typing import Any, Final, NoReturn

import numpy as np

from ...interp.leaves import leaves, map_leaves
from ...spec.operators import Operator, Settings
from ...spec.operators.formula import Input, Number, Scalar, cases, equals, flatten, variables
from ...spec.types import TensorType, Type
from ..equivalence.logic import GaveUp
from .derivative import DTYPE

# On an array of objects, numpy's function calls each element's method of the same name.
_FUNCTIONS: Final = {
    **{
        name: name
        for name in ("exp", "log", "log2", "log10", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh")
    },
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
}


class _Traced:
    """An element. It has arithmetic, but no value that a kernel could branch on."""

    def __init__(self, term: Scalar) -> None:
        self.term = term

    def _binary(self, function: str, is_reflected: bool, other: object) -> Any:
        if not isinstance(other, _Traced | numbers.Real):
            return NotImplemented
        first, second = (_term(other), self.term) if is_reflected else (self.term, _term(other))
        return _Traced(first.apply(function, second))

    def _unary(self, function: str) -> _Traced:
        return _Traced(self.term.apply(function))

    def _refuse(self, *_: object) -> NoReturn:
        raise GaveUp("the kernel compares elements")

    def __getattr__(self, name: str) -> Callable[[], _Traced]:
        if name not in _FUNCTIONS:
            raise AttributeError(name)
        return partial(self._unary, _FUNCTIONS[name])

    __add__, __radd__ = partialmethod(_binary, "add", False), partialmethod(_binary, "add", True)
    __sub__, __rsub__ = partialmethod(_binary, "subtract", False), partialmethod(_binary, "subtract", True)
    __mul__, __rmul__ = partialmethod(_binary, "multiply", False), partialmethod(_binary, "multiply", True)
    __truediv__ = partialmethod(_binary, "divide", False)
    __rtruediv__ = partialmethod(_binary, "divide", True)
    __pow__ = partialmethod(_binary, "power", False)
    __neg__, __abs__ = partialmethod(_unary, "negative"), partialmethod(_unary, "abs")
    __bool__ = __eq__ = __ne__ = _refuse


def _term(element: Any) -> Scalar:
    return element.term if isinstance(element, _Traced) else Number(DTYPE, float(element))


def traced_elements(operator: Operator, attrs: Settings, types: Sequence[Type]) -> list[Scalar]:
    """The element of each result at `variables("i", rank)`. Raises `GaveUp` if the kernel needs numbers."""
    positions = count()
    operands = [_array(each, positions) for each in types]
    try:
        results = operator.kernel(attrs, *operands)
        arrays = map_leaves(lambda each: np.asarray(each, object), results)
        return [_by_position(each) for each in leaves(arrays)]
    except Exception as error:
        raise GaveUp(f"{operator.name} has no formula, and its kernel does not run on symbols") from error


def _array(type_: Type, positions: Iterator[int]) -> Any:
    if not isinstance(type_, TensorType):
        return tuple(_array(each, positions) for each in type_.parts)
    if type_.dtype != DTYPE or not all(isinstance(size, int) for size in type_.shape):
        raise GaveUp("only a kernel on floats of known shapes is run on symbols")
    tensor, array = Input("", next(positions), type_.shape, DTYPE), np.empty(type_.shape, object)
    for index in np.ndindex(array.shape):
        array[index] = _Traced(tensor[index])
    return array


def _by_position(array: Any) -> Scalar:
    position = flatten(variables("i", array.ndim), array.shape)
    element, *others = map(_term, array.flat)
    for at, other in enumerate(others, 1):
        element = cases([equals(position, at)], other, element)
    return element
