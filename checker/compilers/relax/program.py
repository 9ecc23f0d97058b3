"""A Relax program: TVM's own IRModule, and the function of it whose results are compared."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import tvm
import tvm_ffi
from tvm import relax

from ....frontends.relax import from_relax
from ....spec.errors import TranslationError, TypeCheckError
from ....spec.module import MAIN, Module
from ....spec.operators import OPERATORS, OperatorTable
from ....spec.typecheck import typecheck
from ....spec.types import Type
from ...subjects.failure import Malformed
from ...subjects.program import Program
from .errors import as_failure_of, as_our_failure
from .listing import listing


class RelaxProgram(Program):
    """The reading's @main is `entry`.

    If this is a pass's output, `made_by` names the pass and `source` is its input.
    """

    language = "relax"

    def __init__(
        self,
        ir: Any,
        entry: str = MAIN,
        operators: OperatorTable = OPERATORS,
        *,
        made_by: str = "",
        source: RelaxProgram | None = None,
    ) -> None:
        self.ir = ir
        self.entry = entry
        self.operators = operators
        self.made_by = made_by
        self._source = source

    def output_of(self, name: str, ir: Any, entry: str | None = None) -> RelaxProgram:
        """The program that the pass `name` made of this one."""
        return RelaxProgram(ir, entry or self.entry, self.operators, made_by=name, source=self)

    @cached_property
    def module(self) -> Module:
        try:
            with as_our_failure():
                return from_relax(
                    self.ir, self.entry, parameter_types=self._parameter_types(), operators=self.operators
                )
        except TypeCheckError as error:
            if self.made_by:
                raise
            raise TranslationError(f"our reading is ill-typed: {error.message}") from None

    def _parameter_types(self) -> Sequence[Type | None] | None:
        """Where Relax leaves a parameter's rank or dtype open, the output is read as the input was."""
        source = self._source
        if source is None or source.why_unreadable:
            return None
        names = (str(param.name) for param in source.function.params)
        known = dict(zip(names, typecheck(source.module).parameters, strict=True))
        return [known.get(str(param.name)) for param in self.function.params]

    @property
    def function(self) -> Any:
        return self.ir[self.entry]

    @cached_property
    def text(self) -> str:
        return listing(self.ir)

    @property
    def stored(self) -> str:
        return str(tvm.ir.save_json(tvm_ffi.convert({"entry": self.entry, "module": self.ir})))

    @cached_property
    def size(self) -> int:
        """The number of Relax functions, parameters and bindings."""
        count = 0

        def visit(node: Any) -> None:
            nonlocal count
            if isinstance(node, relax.SeqExpr):
                count += sum(len(block.bindings) for block in node.blocks)
            elif isinstance(node, relax.Function):
                count += 1 + len(node.params)

        for function in relax_functions(self.ir).values():
            relax.analysis.post_order_visit(function, visit)
        return count

    def require_well_formed(self) -> None:
        with as_failure_of(self.made_by, Malformed):
            relax.analysis.well_formed(self.ir)
        if self.entry not in relax_functions(self.ir):
            raise Malformed(f"the output has no function `{self.entry}`", rule="no entry")

    def same_ir(self, other: Program) -> bool:
        same_entry = isinstance(other, RelaxProgram) and self.entry == other.entry
        return same_entry and bool(tvm_ffi.structural_equal(self.ir, other.ir))

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (self.stored,)


def restore(stored: str, operators: OperatorTable = OPERATORS) -> RelaxProgram:
    fields = tvm.ir.load_json(stored)
    return RelaxProgram(fields["module"], str(fields["entry"]), operators)


def relax_functions(ir: Any) -> dict[str, Any]:
    """A module's Relax functions by name. Kernels and external functions are left out."""
    return {
        str(name.name_hint): each for name, each in ir.functions_items() if isinstance(each, relax.Function)
    }


def calls_in(ir: Any) -> list[Any]:
    """Every call in a module's Relax functions."""
    nodes: list[Any] = []
    for function in relax_functions(ir).values():
        relax.analysis.post_order_visit(function, nodes.append)
    return [node for node in nodes if isinstance(node, relax.Call)]


def has_local_functions(ir: Any) -> bool:
    nodes: list[Any] = []
    for function in relax_functions(ir).values():
        relax.analysis.post_order_visit(function.body, nodes.append)
    return any(isinstance(node, relax.Function) for node in nodes)
