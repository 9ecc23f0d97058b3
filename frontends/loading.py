"""Programs in every form that we take: Relay text, TVMScript, TVM's saved JSON, and live Relax modules."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Final
from weakref import WeakKeyDictionary

import numpy as np

from ..interp.values import Value
from ..spec import text as relay
from ..spec.errors import InputError, ParseError, Source
from ..spec.module import Module
from ..spec.omitted import sharing_omitted
from ..spec.operators import OPERATORS, OperatorTable
from ..spec.text.lexer import decode
from ..spec.text.parser import read_file
from ..spec.typecheck import typecheck
from ..spec.types import ANY, DTYPE_NAMES, UNIT, FunctionType, TensorType, TupleType, Type
from .relax import as_ir_module, entry_names, from_relax, is_relax, need_tvm, pure_packed_functions

_COLOUR: Final = re.compile(r"\x1b\[[\d;]*m")
_DECORATOR: Final = re.compile(r"^[ \t]*@[\w.]*\b(ir_module|function|prim_func)\b", re.MULTILINE)
_RELAY: Final = re.compile(r"^[ \t]*(def[ \t]+@|#\[version)", re.MULTILINE)
_SAVED_MODULE: Final = re.compile(r'"type": *"ir\.IRModule"')
_JSON: Final = re.compile(r'\s*\{\s*"')


@dataclass(frozen=True)
class RelaxInput:
    """A `tvm.IRModule`, the function of it that the user chose if any, and its TVMScript if it had one."""

    ir_module: Any
    entry: str | None = None
    source: Source | None = None

    def read(
        self,
        operators: OperatorTable = OPERATORS,
        types: Sequence[Type | None] = (),
        pure: Collection[str] = (),
    ) -> Module:
        from .relax.entry import has_open_parameters

        module = from_relax(
            self.ir_module,
            self.entry,
            parameter_types=types,
            pure_functions=pure,
            operators=operators,
            source=self.source,
        )
        if has_open_parameters(self.ir_module, self.entry):
            _OPEN_READINGS[module] = self
        return module


# Readings for which a rank or a dtype had to be chosen. Other arguments need another reading.
_OPEN_READINGS: Final[WeakKeyDictionary[Module, RelaxInput]] = WeakKeyDictionary()


def parse_input(
    text: str | bytes, name: str = "<text>", operators: OperatorTable = OPERATORS, entry: str | None = None
) -> Module | RelaxInput:
    """The program in a text, in the language that it is written in."""
    content = decode(text, name).text if isinstance(text, str | bytes) else ""
    plain = _COLOUR.sub("", content)
    if _JSON.match(plain):
        need_tvm(f"{name} is TVM's JSON, and reading it")
        from .relax.files.saved_json import load_json

        if not is_relax(found := load_json(plain, name)):
            raise ParseError(f"{name} holds a {type(found).__name__}, not a module")
        return RelaxInput(as_ir_module(found), entry)
    if (name.endswith(".py") or _DECORATOR.search(plain)) and not _RELAY.search(plain):
        need_tvm(f"{name} is TVMScript, and reading it")
        from .relax.files.script import parse_script

        source = Source(name, re.sub(r"\r\n?", "\n", plain))
        found, entry = parse_script(source, entry)
        return RelaxInput(as_ir_module(found), entry, source)
    if entry is not None:
        raise InputError(f"{name} is Relay text, which is always run from @main, not from {entry}")
    return relay.parse(text, name=name, operators=operators)


def load_input(
    path: str | os.PathLike[str], operators: OperatorTable = OPERATORS, entry: str | None = None
) -> Module | RelaxInput:
    """The program in a file. In `FILE:NAME`, NAME is a module or a function in it, or `module.function`."""
    name = os.fspath(path)
    file, _, chosen = name.rpartition(":")
    if entry is None and not os.path.exists(name) and os.path.exists(file):
        name, entry = file, chosen
    return parse_input(read_file(name), name, operators, entry)


def program_files(folder: Path) -> list[Path]:
    """The .relay files under a folder, and those of its .py and .json files that hold a Relax module."""
    marks = {".py": _DECORATOR, ".json": _SAVED_MODULE}
    return [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file()
        and (path.suffix == ".relay" or (path.suffix in marks and marks[path.suffix].search(_text_of(path))))
    ]


def _text_of(path: Path) -> str:
    return _COLOUR.sub("", path.read_text("utf-8", errors="replace"))


def parse(
    text: str | bytes, *, name: str = "<text>", operators: OperatorTable = OPERATORS, entry: str | None = None
) -> Module:
    """Read Relay text, TVMScript or TVM's JSON, which messages call `name`. `entry` is a Relax function."""
    return as_module(parse_input(text, name, operators, entry), operators=operators)


def load(
    path: str | os.PathLike[str], *, operators: OperatorTable = OPERATORS, entry: str | None = None
) -> Module:
    """Read a file of Relay text, TVMScript or TVM's JSON. `entry` is the Relax function to run."""
    return as_module(load_input(path, operators, entry), operators=operators)


def is_program(value: object) -> bool:
    return isinstance(value, Module | RelaxInput) or is_relax(value)


def as_module(
    program: object, arguments: Sequence[Value] | None = None, *, operators: OperatorTable = OPERATORS
) -> Module:
    """A module as it is, or the reading of Relax. `arguments` settle any open rank or dtype."""
    if isinstance(program, Module):
        if arguments is None or program not in _OPEN_READINGS:
            return program
        operators, program = program.operators, _OPEN_READINGS[program]
    return _as_relax(program).read(operators, [_type_of(each) for each in arguments or ()])


def _as_relax(program: object) -> RelaxInput:
    if not is_program(program):
        kind = type(program).__name__
        raise InputError(f"a module is needed, not {kind}; rs.parse(text) and rs.load(path) make one")
    return program if isinstance(program, RelaxInput) else RelaxInput(as_ir_module(program))


def _type_of(value: Value) -> Type | None:
    """As much as settles an open type. Python's own numbers are taken for float32."""
    if isinstance(value, tuple):
        fields = [type_ for type_ in map(_type_of, value) if type_ is not None]
        return TupleType(fields) if len(fields) == len(value) else None
    if isinstance(value, np.ndarray | np.generic):
        return (
            TensorType([ANY] * value.ndim, DTYPE_NAMES[value.dtype]) if value.dtype in DTYPE_NAMES else None
        )
    if isinstance(value, list | int | float):
        return TensorType([ANY] * np.array(value, dtype=object).ndim, "float32")
    return FunctionType([], UNIT) if callable(value) else None


def paired_functions(
    before: object, after: object, operators: OperatorTable = OPERATORS
) -> list[tuple[str, Module, Module]]:
    """What comparing two programs comes to: a named pair of modules for each public function of the first."""
    if isinstance(before, Module) or isinstance(after, Module):
        return [("", *sharing_omitted(*(as_module(each, operators=operators) for each in (before, after))))]
    first, second = _as_relax(before), _as_relax(after)
    names = [] if first.entry or second.entry else entry_names(first.ir_module)
    entries = [(each, each) for each in names] if len(names) > 1 else [(first.entry, second.entry)]
    pure = pure_packed_functions(first.ir_module)
    pairs = []
    for one, other in entries:
        source = replace(first, entry=one).read(operators)
        counterpart = replace(second, entry=other or (one if one and one in second.ir_module else None))
        target = counterpart.read(operators, typecheck(source).parameters, pure)
        pairs.append((one if one and len(entries) > 1 else "", source, target))
    return pairs
