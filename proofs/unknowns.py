"""What a theorem ranges over: ranks, axes, dtypes and attributes are enumerated, and sizes are symbolic.

Each is chosen only when a definition first reads it. So a rejected call rules out all cases that differ only
in what was not read, and an attribute that no type depends on adds no cases.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import Any, Final, TypeVar

from ..spec.operators import Operand, Operator, Settings
from ..spec.types import Size, TensorType, TupleType, Type
from .paths import Path

T = TypeVar("T")

MAX_FIELDS: Final = 3
DTYPE_LABEL: Final = "dtype:"
# float64 comes first, so that a rule's stray float32 constant shows in every case.
_USUAL_DTYPES: Final = ("float64", "int32", "float32")


@dataclass(frozen=True)
class Sweep:
    """One pass over a theorem's cases.

    A `wide` sweep takes a high rank, with a few placements of the axes. With `all_dtypes`, the first dtype
    is any, and each later one is the same or a usual one; without, there is one dtype per operand.
    """

    max_rank: int
    wide: bool = False
    all_dtypes: bool = False


class Unknowns:
    """Chooses values, and labels each choice with one prefix. Attribute kinds get it as their `Cases`."""

    def __init__(
        self, path: Path, sweep: Sweep, name: str, dtypes: list[str], rank: Callable[[], int] = int
    ) -> None:
        self._path, self._sweep, self._name, self._dtypes, self._rank = path, sweep, name, dtypes, rank
        self._count = 0

    def within(self, name: str, rank: Callable[[], int] = int) -> Unknowns:
        return Unknowns(self._path, self._sweep, f"{self._name}{name}.", self._dtypes, rank)

    @property
    def rank(self) -> int:
        return self._rank()

    @property
    def max_rank(self) -> int:
        return self._sweep.max_rank

    def each(self, options: Sequence[T]) -> T:
        return options[self._path.choose(self._label(), len(options))]

    def integer(self, minimum: int | None) -> Size:
        return self._path.integer(self._label(), minimum)

    def axis(self, count: int) -> int:
        if self._sweep.wide:
            return self.each((0, count // 2, -1))
        axes: list[int] = [*range(count + 1), *range(-1, -count - 2, -1)]
        return self.each(axes)

    def subset(self, count: int) -> tuple[int, ...]:
        if self._sweep.wide:
            return self.each([tuple(range(0, count, 2)), tuple(range(1, count))])
        return self.each(_subsets(count))

    def some_rank(self) -> int:
        return self.each((self.max_rank, 1) if self._sweep.wide else range(self.max_rank + 1))

    def shape(self, rank: int | None = None) -> tuple[Size, ...]:
        return tuple(self.integer(0) for _ in range(self.some_rank() if rank is None else rank))

    def dtype(self, options: Sequence[str]) -> str:
        usual = [each for each in dict.fromkeys((*self._dtypes[:1], *_USUAL_DTYPES)) if each in options]
        if not self._sweep.all_dtypes:
            return next((each for each in _USUAL_DTYPES if each in options), options[0])
        options = usual if self._dtypes and usual else options
        self._dtypes.append(options[self._path.choose(DTYPE_LABEL + self._name, len(options))])
        return self._dtypes[-1]

    def operand(self, operand: Operand) -> Type:
        """Any type for the operand. In a tuple, the last field may have another rank than the rest."""
        if not operand.is_tuple:
            return _AnyTensor(self.dtype(operand.dtypes), self.shape)
        rank = self.some_rank()
        ranks = [rank] * self.each(range(1, MAX_FIELDS + 1))
        if len(ranks) > 1:
            ranks[-1] = self.each(
                [rank, *(each for each in (rank - 1, rank + 1) if 0 <= each <= self.max_rank)]
            )
        fields = [(self.within(str(index)), each) for index, each in enumerate(ranks)]
        return TupleType(
            _AnyTensor(field.dtype(operand.dtypes), lambda field=field, rank=each: field.shape(rank))
            for field, each in fields
        )

    def settings(self, operator: Operator, operands: Sequence[Type]) -> Settings:
        def rank() -> int:
            tensors = [each.parts[0] if each.parts else each for each in operands[:2]]
            return max((each.rank for each in tensors if isinstance(each, TensorType)), default=0)

        kinds = {attribute.name: attribute.kind for attribute in operator.attributes}
        return _AnySettings(
            list(kinds), lambda name: kinds[name].normalise(kinds[name].cover(self.within(name, rank)))
        )

    def _label(self) -> str:
        self._count += 1
        return f"{self._name}{self._count}"


@cache
def _subsets(count: int) -> list[tuple[int, ...]]:
    return [subset for size in range(count + 1) for subset in combinations(range(count), size)]


class _AnyTensor(TensorType):
    __slots__ = ("_choose",)
    _choose: Callable[..., tuple[Size, ...]]
    __hash__ = TensorType.__hash__

    def __init__(self, dtype: str, choose: Callable[..., tuple[Size, ...]]) -> None:
        self._set(dtype=dtype, contains=0, _choose=choose)

    def __getattr__(self, name: str) -> Any:
        if name not in ("shape", "_hash"):
            raise AttributeError(name)
        TensorType.__init__(self, self._choose(), self.dtype)
        return getattr(self, name)

    def __eq__(self, other: object) -> bool:
        """Compares sizes one by one, so that symbolic sizes fork the proof and are not simply unequal."""
        return isinstance(other, TensorType) and self.dtype == other.dtype and self.shape == other.shape


class _AnySettings(Settings):
    __slots__ = ("_choose", "_chosen", "_names")

    def __init__(self, names: Sequence[str], choose: Callable[[str], Any]) -> None:
        self._names, self._choose = names, choose
        self._chosen: dict[str, Any] = {}

    def __getattr__(self, name: str) -> Any:
        if name not in self._names:
            raise AttributeError(f"there is no attribute `{name}`")
        if name not in self._chosen:
            self._chosen[name] = self._choose(name)
        return self._chosen[name]

    @property
    def __dict__(self) -> dict[str, Any]:  # type: ignore[override]
        return {name: getattr(self, name) for name in self._names}
