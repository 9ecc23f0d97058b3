"""A table of operators."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from .decomposition import completed
from .definition import Operator


class OperatorTable(Mapping[str, Operator]):
    """An immutable set of operators by name. It completes each composite entry."""

    def __init__(self, *operators: Operator) -> None:
        self._by_name = {operator.name: completed(operator, self) for operator in operators}
        self._listed = [name for name, operator in self._by_name.items() if operator.listed]

    def extend(self, *operators: Operator) -> OperatorTable:
        """A table with these as well. One that has the name of an existing operator overrides it."""
        return OperatorTable(*self._by_name.values(), *operators)

    def entries(self) -> list[Operator]:
        """Every entry, listed or not."""
        return list(self._by_name.values())

    @property
    def specialised(self) -> list[str]:
        """The names of the operators of TVM's importers, which iteration leaves out."""
        return [name for name, operator in self._by_name.items() if operator.specialised]

    @property
    def documented(self) -> list[str]:
        """The names of the operators that have a page in the reference, and recorded theorems."""
        return [*self, *self.specialised]

    def __getitem__(self, name: str) -> Operator:
        return self._by_name[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._listed)

    def __len__(self) -> int:
        return len(self._listed)
