"""The operators, numbers and attribute values that a pass names in its code or its description."""

from __future__ import annotations

import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, Final

_OUR_PACKAGE: Final = __name__.partition(".")[0]
_LIBRARIES: Final = tuple(sysconfig.get_path(each) for each in ("stdlib", "platstdlib", "purelib", "platlib"))
_MAX_OBJECTS: Final = 20_000
_MAX_WORD: Final = 12


@dataclass(frozen=True)
class Mentions:
    """`lines` are those of the code that was read, each as its file and its number."""

    operators: frozenset[str] = frozenset()
    numbers: frozenset[float] = frozenset()
    words: frozenset[str] = frozenset()
    lines: frozenset[tuple[str, int]] = frozenset()

    def __or__(self, other: Mentions) -> Mentions:
        return Mentions(*(own | getattr(other, name) for name, own in vars(self).items()))


class CodeReader:
    """Reads a pass's own code, without running it. `names` maps each spelling of an operator to its name."""

    def __init__(self, implementation: object, names: Mapping[str, str]) -> None:
        self.names = names
        while isinstance(implementation, partial):
            implementation = implementation.func
        home = sys.modules.get(getattr(implementation, "__module__", None) or "")
        self._package = getattr(home, "__package__", None) or getattr(home, "__name__", None)
        self._is_own: dict[str | None, bool] = {}

    def is_own(self, module: str | None) -> bool:
        """Whether a module is the user's: it is in the pass's package, or in no installed library."""
        if module not in self._is_own:
            name, loaded = module or "", sys.modules.get(module or "")
            is_library = name.partition(".")[0] in (_OUR_PACKAGE, "tvm", *sys.stdlib_module_names)
            is_library |= (getattr(loaded, "__file__", None) or "").startswith(_LIBRARIES)
            is_home = self._package not in (None, _OUR_PACKAGE) and f"{name}.".startswith(f"{self._package}.")
            self._is_own[module] = (is_home and not name.startswith("tvm.")) or not is_library
        return self._is_own[module]

    def read(self, *roots: object) -> Mentions:
        """What the roots mention, and the functions, classes and tables of the user's that they refer to."""
        found, seen = list(roots), set(map(id, roots))
        for each in found:
            parts = (
                [part for part in self._parts(each) if id(part) not in seen]
                if len(found) < _MAX_OBJECTS
                else []
            )
            seen.update(map(id, parts))
            found += parts
        strings = {each for each in found if type(each) is str}
        codes = [each for each in found if isinstance(each, CodeType)]
        return Mentions(
            frozenset(self.names[each] for each in strings if each in self.names),
            frozenset(float(each) for each in found if type(each) in (int, float) and abs(each) < 1e9),  # type: ignore[arg-type]
            frozenset(each for each in strings if len(each) <= _MAX_WORD and each not in self.names),
            frozenset((code.co_filename, line) for code in codes for line in _body_lines(code)),
        )

    def _parts(self, value: Any) -> Iterable[object]:
        kind = type(value)
        if issubclass(kind, tuple | list | set | frozenset):
            return value if len(value) < _MAX_OBJECTS else ()
        if issubclass(kind, dict):
            return (*value, *value.values()) if len(value) < _MAX_OBJECTS else ()
        if kind is CodeType:
            return tuple(value.co_consts)
        if kind is FunctionType:
            return (
                self._function_parts(value)
                if self.is_own(value.__globals__.get("__name__"))
                else _closure(value)
            )
        if kind is MethodType:
            return value.__func__, value.__self__
        if kind is partial:
            return value.func, value.args, value.keywords
        if issubclass(kind, type):
            return (*_public(value), *value.__bases__) if self.is_own(value.__module__) else ()
        if kind is not ModuleType and self.is_own(kind.__module__):
            return kind, *_public(value)
        return ()

    def _function_parts(self, function: FunctionType) -> Iterator[object]:
        yield from (function.__code__, function.__defaults__, function.__kwdefaults__, *_closure(function))
        yield from self.globals_of(function.__code__, function.__globals__)

    def globals_of(self, code: CodeType, namespace: Mapping[str, Any]) -> Iterator[object]:
        """The globals that the code names, and what it names in the user's other modules."""
        names = list(_names_in(code))
        for value in (namespace[name] for name in names if name in namespace):
            if type(value) is ModuleType and self.is_own(value.__name__):
                yield from (vars(value)[name] for name in names if name in vars(value))
            elif type(value) is not int:  # A counter would differ from one worker to the next.
                yield value


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    yield from (name for each in code.co_consts if isinstance(each, CodeType) for name in _names_in(each))


def _public(value: object) -> list[object]:
    attributes = vars(value) if hasattr(type(value), "__dict__") and hasattr(value, "__dict__") else {}
    return [each for name, each in attributes.items() if not name.startswith("__") or name == "__call__"]


def _closure(function: FunctionType) -> list[object]:
    return [cell.cell_contents for cell in function.__closure__ or () if cell != CellType()]


def _body_lines(code: CodeType) -> set[int]:
    return {line for _, _, line in code.co_lines() if line and line != code.co_firstlineno}


def operators_in_text(text: str, names: Mapping[str, str]) -> frozenset[str]:
    """The operators that a name such as `ReorderTakeAfterMatmul`, or a sentence, speaks of."""
    words = [each.lower() for each in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", text)]
    phrases = {"".join(words[at : at + length]) for at in range(len(words)) for length in (1, 2, 3)}
    stems = ((spelling.rpartition(".")[2].replace("_", ""), name) for spelling, name in names.items())
    return frozenset(name for stem, name in stems if stem in phrases)
