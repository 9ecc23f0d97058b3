"""Integer tensors that a program computes from sizes, as it does for the named sizes of Relax."""

from __future__ import annotations

import math
import operator
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Any, Final

import numpy as np

from ...interp.leaves import leaves, map_leaves
from ...interp.values import Value
from ...spec.errors import Trap
from ...spec.operators import Operator, Settings
from ...spec.operators.sizes import all_of, larger, negate, product, select, smaller
from ...spec.types import Size
from .logic import Term
from .sizes import MOST_ELEMENTS, Sizes
from .values import Symbolic

_MOST_ENTRIES: Final = 64
_DIVISIONS: Final = {"floor_divide": operator.floordiv, "floor_mod": operator.mod}
_ON_INTEGERS: Final[dict[str, Callable[..., Any]]] = {
    **_DIVISIONS,
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "maximum": larger,
    "minimum": smaller,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}
_ON_BOOLS: Final[dict[str, Callable[..., Any]]] = {
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "logical_not": negate,
}


class SizeValues:
    """The elements of small int64 tensors as expressions in sizes, and of bool ones as conditions."""

    def __init__(self, sizes: Sizes) -> None:
        self.sizes = sizes
        # Each entry keeps its term, so that no other can get its id.
        self._known: dict[int, tuple[Term, Any]] = {}

    def of(self, tensor: Value) -> Any:
        """An array of objects, or None."""
        if isinstance(tensor, Symbolic):
            return self._known.get(tensor.term.get_id(), (None, None))[1]
        return tensor.astype(object) if tensor.size <= _MOST_ENTRIES else None

    def note(self, tensor: Value, elements: Any) -> None:
        if isinstance(tensor, Symbolic):
            self._known[tensor.term.get_id()] = tensor.term, elements

    def result(self, called: Operator, attrs: Settings, operands: Sequence[Value], result: Value) -> Any:
        """The elements of a built-in call on known shapes, or None. If there are some, it does not trap."""
        if not isinstance(result, Symbolic) or result.dtype not in ("int64", "bool"):
            return None
        if not all(isinstance(size, int) for size in result.shape) or math.prod(result.shape) > _MOST_ENTRIES:
            return None
        if called.name in ("shape_of", "ndarray_size"):
            shape = [*map(self.sizes.of, operands[0].shape)]
            found = shape if called.name == "shape_of" else product(shape)
        elif any(self.of(each) is None for each in leaves(tuple(operands))):
            return None
        elif called.traits.moves and result.dtype == "int64":
            found = self._moved(called, attrs, operands)
        else:
            found = self._computed(called.name, operands, result)
        if found is None:
            return None
        elements = np.array(found, object).reshape(result.shape)
        fits = result.dtype == "bool" or all(self._largest(each) < 2**63 for each in elements.flat)
        return elements if fits else None

    def _moved(self, called: Operator, attrs: Settings, operands: Sequence[Value]) -> Any:
        """It runs the kernel on the numbers of the elements."""
        moved = leaves(tuple(operands[at] for at in called.traits.moves))
        others = tuple(each for at, each in enumerate(operands) if at not in called.traits.moves)
        if any(isinstance(x, Symbolic) for x in leaves(others)) or any(x.dtype != "int64" for x in moved):
            return None
        numbers, given = count(1), [*operands]
        for at in called.traits.moves:
            given[at] = map_leaves(lambda x: _numbered(numbers, x.shape), given[at])
        sources = np.array([0, *(each for tensor in moved for each in self.of(tensor).flat)], object)
        try:
            return sources[called.evaluate(attrs, given).ravel()]
        except Trap:
            return None

    def _computed(self, name: str, operands: Sequence[Value], result: Symbolic) -> Any:
        dtypes, args = (
            [str(x.dtype) for x in leaves(tuple(operands))],
            [*map(self.of, leaves(tuple(operands)))],
        )
        function = (_ON_BOOLS if dtypes[0] == "bool" else _ON_INTEGERS).get(name)
        if name == "where" and dtypes == ["bool", "int64", "int64"]:
            function = select
        elif name == "all" and not result.shape:
            return all_of(args[0].flat)
        if name in _DIVISIONS and not all(isinstance(each, int) and each > 0 for each in args[1].flat):
            return None
        if function is None or dtypes[0] not in ("bool", "int64"):
            return None
        return [function(*each) for each in zip(*(x.flat for x in np.broadcast_arrays(*args)), strict=True)]

    def _largest(self, size: Size) -> int:
        """A bound on the magnitude, which shows that int64 arithmetic does not wrap."""
        if isinstance(size, int):
            return abs(size)
        if size.parts and size.head != "*":
            return sum(map(self._largest, size.parts[-2:]))
        factors = [size]
        for factor in factors:
            factors += factor.parts if not isinstance(factor, int) and factor.head == "*" else ()
        variables = Counter(x.head for x in factors if not isinstance(x, int) and not x.parts)
        others = (x for x in factors if isinstance(x, int) or (x.parts and x.head != "*"))
        # The different sizes of one tensor multiply to at most its number of elements.
        powers: dict[int, int] = {}
        for name, power in variables.items():
            term = self.sizes.variables[name]
            tensor = (term.arg(0) if term.num_args() == 1 else term).get_id()
            powers[tensor] = max(powers.get(tensor, 0), power)
        return int(MOST_ELEMENTS ** sum(powers.values())) * math.prod(map(self._largest, others))


def _numbered(numbers: Iterator[int], shape: Sequence[int]) -> Any:
    return np.fromiter(numbers, np.int64, math.prod(shape)).reshape(shape)
