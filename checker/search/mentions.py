"""The operators, numbers and attribute values that a pass names in its code or its description."""

from __future__ import annotations

import dis
import re
import sys
import sysconfig
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, Final, NamedTuple

import numpy as np

from ...spec.syntax import Constant, Expr, Function, OpCall

# The word that stands for a comparison of two objects' identities.
IDENTITY_TEST: Final = "is"

_OUR_PACKAGE: Final = __name__.partition(".")[0]
_LIBRARIES: Final = tuple(sysconfig.get_path(each) for each in ("stdlib", "platstdlib", "purelib", "platlib"))
_MAX_OBJECTS: Final = 20_000
_MAX_PATTERN_OBJECTS: Final = 200
_MAX_WORD: Final = 24
_LONGEST_LIST: Final = 6
_SHORTEST_AFFIX: Final = 4


@dataclass(frozen=True)
class Mentions:
    """`words` are short strings, names and lists of integers. `lines` are the code's, with their files."""

    operators: frozenset[str] = frozenset()
    numbers: frozenset[float] = frozenset()
    words: frozenset[str | tuple[int, ...]] = frozenset()
    lines: frozenset[tuple[str, int]] = frozenset()

    def __or__(self, other: Mentions) -> Mentions:
        return Mentions(*(own | getattr(other, name) for name, own in vars(self).items()))


class Pattern(NamedTuple):
    """A value that a pass gives its helpers to match: an operator's name, a float, or a tree of them.

    `head` is what a matcher would test first. `key` tells patterns apart, and is 0 for a computed number.
    """

    key: int
    head: Mentions


class CodeReader:
    """Reads a pass's own code, without running it. `names` maps each spelling of an operator to its name."""

    def __init__(self, implementation: object, names: Mapping[str, str]) -> None:
        self.names = names
        self._implementation = implementation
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

    @cached_property
    def mentions(self) -> Mentions:
        """What the pass mentions, as far as that can be read before it runs."""
        return self.read(self._implementation)

    def read(self, *roots: object) -> Mentions:
        """What the roots mention, and the functions, classes and tables of the user's that they refer to."""
        found = _reachable(roots, self._parts, _MAX_OBJECTS)
        strings = {each for each in found if type(each) is str}
        codes = [each for each in found if isinstance(each, CodeType)]
        words = {each for each in strings if len(each) <= _MAX_WORD and each not in self.names}
        words.update(IDENTITY_TEST for code in codes if dis.opmap["IS_OP"] in code.co_code[::2])
        return Mentions(
            frozenset(self.names[each] for each in self._spellings(strings, codes) if each in self.names),
            _numbers(found),
            frozenset({*words, *_integer_lists(found), *(name for code in codes for name in code.co_names)}),
            frozenset((code.co_filename, line) for code in codes for line in _body_lines(code)),
        )

    def _spellings(self, strings: set[str], codes: list[CodeType]) -> Iterator[str]:
        """Strings, calls in a text such as "exp(log(x))", methods such as `visit_exp`, and affixes."""
        yield from strings
        yield from (name for each in strings for name in re.findall(r"([\w.]+)\(", each))
        yield from self._joined(strings)
        if methods := {code.co_name.partition("_")[2] for code in codes if "." in code.co_qualname}:
            yield from (name for name in self.names if name.replace(".", "_") in methods)
        for code in codes:
            if {"startswith", "endswith"}.intersection(code.co_names):
                constants = _reachable(code.co_consts, self._fields, _MAX_PATTERN_OBJECTS)
                affixes = tuple(
                    each for each in constants if type(each) is str and len(each) >= _SHORTEST_AFFIX
                )
                yield from (name for name in self.names if name.startswith(affixes) or name.endswith(affixes))

    def _joined(self, strings: set[str]) -> list[str]:
        """The names that the code can put together, as `f"{op}_transpose"` and `f"nn.conv{rank}d"` do."""
        if len(strings) < 2:
            return []
        pieces = "|".join(re.escape(each) for each in strings if 0 < len(each) <= _MAX_WORD)
        joined = re.compile(rf"({pieces})[1-3]?({pieces})({pieces})?")
        return [name for name in self.names if joined.fullmatch(name)]

    def read_pattern(self, value: object) -> Pattern | None:
        """The pattern in a string, a float, a tuple or a small object of the user's, if there is one."""
        if isinstance(value, Expr):
            return None
        found: list[Any] = _reachable([value], self._fields, _MAX_PATTERN_OBJECTS)
        known = self.mentions
        names = [self.names[each] for each in found if type(each) is str and each in self.names]
        names = [each for each in names if each in known.operators]
        numbers = _numbers(each for each in found if isinstance(each, float))
        if not names and not (numbers and len(found) == 1):
            return None
        parts = [*sorted(names), *sorted(numbers & known.numbers)]
        are_alternatives = all(type(each) is str for each in found[1:])
        head = Mentions(frozenset(names if are_alternatives else names[:1]), numbers)
        return Pattern(zlib.crc32(repr(parts).encode()) if parts else 0, head)

    def _fields(self, value: Any) -> Iterable[object]:
        kind = type(value)
        if issubclass(kind, tuple | list | set | frozenset):
            return value if len(value) < _MAX_PATTERN_OBJECTS else ()
        return _public(value) if self.is_own(kind.__module__) else ()

    def _parts(self, value: Any) -> Iterable[object]:
        kind = type(value)
        if issubclass(kind, tuple | list | set | frozenset):
            return value if len(value) < _MAX_OBJECTS else ()
        if issubclass(kind, dict):
            return (*value, *value.values()) if len(value) < _MAX_OBJECTS else ()
        if kind is OpCall:
            return value.op, value.args, *value.attrs.values()
        if kind is Function:
            return (value.body,)
        if kind is Constant:
            return value.value.ravel()[:1].tolist()  # type: ignore[no-any-return]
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
        for name, value in ((each, namespace[each]) for each in names if each in namespace):
            if type(value) is ModuleType and self.is_own(value.__name__):
                yield from (vars(value)[each] for each in names if each in vars(value))
            elif type(value) is not int or name.isupper():  # A counter would differ between workers.
                yield value


def _reachable(roots: Iterable[object], parts: Callable[[Any], Iterable[object]], limit: int) -> list[object]:
    found = list(roots)
    seen = set(map(id, found))
    for each in found:
        if len(found) >= limit:
            break
        new = [part for part in parts(each) if id(part) not in seen]
        seen.update(map(id, new))
        found += new
    return found


def _numbers(objects: Iterable[Any]) -> frozenset[float]:
    kinds = int, float, np.floating
    return frozenset(float(each) for each in objects if issubclass(type(each), kinds) and abs(each) < 1e10)


def _integer_lists(objects: Iterable[Any]) -> Iterator[tuple[int, ...]]:
    lists = (each for each in objects if type(each) in (tuple, list) and len(each) <= _LONGEST_LIST)
    return (tuple(each) for each in lists if all(type(one) is int for one in each))


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    yield from (name for each in code.co_consts if isinstance(each, CodeType) for name in _names_in(each))


def _public(value: object) -> list[object]:
    """The attributes of a class or an object, and the functions of its static and class methods."""
    attributes = dict(getattr(value, "__dict__", {}))
    if not isinstance(value, type):
        attributes |= {name: getattr(value, name, None) for name in getattr(value, "__slots__", ())}
    return [
        each.__func__ if isinstance(each, staticmethod | classmethod) else each
        for name, each in attributes.items()
        if not name.startswith("__") or name in ("__call__", "__init__")
    ]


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
