"""Compile a Relax program with TVM, and run it on TVM's virtual machine."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import tvm
import tvm_ffi
from tvm import relax

from ....frontends.relax import to_relax
from ....frontends.relax.mappings import PACKED
from ....interp.observation import is_plain
from ....interp.values import Value
from ....spec.errors import TranslationError, Unsupported
from ....spec.operators import OPERATORS, OperatorTable
from ....spec.syntax import RefNew, RefRead, RefWrite
from ....spec.typecheck import typecheck
from ...subjects.compiler import Compiler, Executable, GeneratorHints
from ...subjects.program import Program
from .errors import as_failure_of, as_our_failure
from .generator import RelaxGenerator
from .hints import RelaxHints, our_operators
from .installation import tvm_versions
from .names import BUILD
from .nodes import has_local_functions
from .outside_calls import require_no_outside_calls
from .program import RelaxProgram, restore
from .script import SHARED_IMPORTS


class RelaxCompiler(Compiler):
    language = RelaxProgram.language
    outside = True
    patience = 30.0
    script_imports = SHARED_IMPORTS

    def versions(self) -> Mapping[str, str]:
        return tvm_versions()

    def operator_names(self, names: Sequence[str]) -> Sequence[str]:
        return [each for name in names for each in our_operators(name)]

    def generator(self, stages: Sequence[GeneratorHints]) -> RelaxGenerator:
        return RelaxGenerator([each for each in stages if isinstance(each, RelaxHints)])

    def translate(self, program: Program) -> RelaxProgram:
        if isinstance(program, RelaxProgram):
            return program
        module = program.module
        if not all(is_plain(module, each) for each in typecheck(module).parts):
            raise Unsupported("functions and references cannot be passed to or from a Relax module")
        with as_our_failure():
            written = to_relax(module)
        try:
            relax.analysis.well_formed(written)
        except Exception as error:
            raise TranslationError(f"what we wrote is not well-formed Relax\n{error}") from None
        translated = RelaxProgram(written, operators=module.operators)
        translated.is_generated = True
        return translated

    def restore(self, stored: str, operators: OperatorTable = OPERATORS) -> RelaxProgram:
        return restore(stored, operators)

    def compile(self, program: Program) -> Executable:
        """`tvm.compile` for LLVM. Its default pipeline needs local functions to be lifted first."""
        assert isinstance(program, RelaxProgram)
        require_no_outside_calls(program.ir)
        _register_references()
        with as_failure_of(BUILD):
            module = program.ir.clone()
            module[program.entry] = program.function.with_attr("global_symbol", program.entry)
            if has_local_functions(module):
                module = relax.transform.LambdaLift()(module)
            machine = relax.VirtualMachine(tvm.compile(module, "llvm"), tvm.cpu())

        def run(args: Sequence[Value]) -> Value:
            given = [
                _to_tvm(*each) for each in zip(args, [p.ty for p in program.function.params], strict=True)
            ]
            with as_failure_of(BUILD):
                return _from_tvm(machine[program.entry](*given))

        return run


def _to_tvm(value: Value, of: Any) -> Any:
    if isinstance(value, tuple):
        fields = of.fields if isinstance(of, relax.TupleType) else [None] * len(value)
        return tuple(map(_to_tvm, value, fields))
    if isinstance(of, relax.ShapeType):
        return tvm_ffi.Shape(value.tolist())
    return value.item() if isinstance(of, tvm.ir.PrimType) else tvm.runtime.tensor(value)


def _from_tvm(value: Any) -> Value:
    if isinstance(value, tvm_ffi.Shape | int | float):
        return np.array(value, np.int64 if isinstance(value, tvm_ffi.Shape) else None)
    return np.asarray(value.numpy()) if hasattr(value, "numpy") else tuple(map(_from_tvm, value or ()))


def _copied(value: Any) -> Any:
    """The memory planner takes it that a packed function neither keeps nor shares a tensor."""
    if isinstance(value, tvm_ffi.Array):
        return [_copied(each) for each in value]
    return tvm.runtime.tensor(value.numpy()) if hasattr(value, "numpy") else value


class _Cell:
    def __init__(self, value: Any) -> None:
        self.write(value)

    def read(self) -> Any:
        return _copied(self.value)

    def write(self, value: Any) -> tuple[()]:
        self.value = tvm_ffi.convert(_copied(value))
        return ()


@cache
def _register_references() -> None:
    for kind, function in ((RefNew, _Cell), (RefRead, _Cell.read), (RefWrite, _Cell.write)):
        tvm.register_global_func(PACKED[kind], function, override=True)
