"""A Relax program: TVM's own IRModule, and the function of it whose results are compared."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Final

import numpy as np
import tvm
import tvm_ffi
from tvm import relax

from ....frontends.relax import entry_names, from_relax, pure_packed_functions
from ....frontends.relax.entry import has_open_parameters
from ....frontends.relax.files.saved_json import load_json
from ....interp import run
from ....interp.leaves import leaves
from ....spec.errors import InputError, RelayError, TranslationError, TypeCheckError, Unsupported
from ....spec.module import MAIN, Module
from ....spec.operators import OPERATORS, OperatorTable
from ....spec.operators.choices import SeededChoices
from ....spec.typecheck import typecheck
from ....spec.types import Type
from ...generate.inputs import Style, draw_inputs
from ...subjects.failure import Malformed
from ...subjects.program import Inputs, Program
from .errors import as_failure_of, as_our_failure
from .listing import listing
from .nodes import nodes_in, relax_functions
from .reduction import Variant, minimize_module

_TRIES_TO_RETURN: Final = 8
_FUEL: Final = 10_000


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
        # True if we wrote it from a program of our own language.
        self.is_generated = False
        # The program that this one is or was made from, if that was drawn in Relax.
        self.drawn: RelaxProgram | None = source.drawn if source else None

    def output_of(self, name: str, ir: Any, entry: str | None = None) -> RelaxProgram:
        """The program that the pass `name` made of this one."""
        symbol = None if entry else self.function.attrs.get("global_symbol")
        # A pass may rename a public function, as long as it keeps its symbol.
        exported = (
            key
            for key, each in relax_functions(ir).items()
            if symbol and each.attrs.get("global_symbol") == symbol
        )
        return RelaxProgram(
            ir, entry or next(exported, self.entry), self.operators, made_by=name, source=self
        )

    def variant(self, ir: Any, entry: str | None = None) -> RelaxProgram:
        """Another module or entry, read in the same way as this one."""
        return RelaxProgram(ir, entry or self.entry, self.operators, made_by=self.made_by, source=self)

    @cached_property
    def pure_functions(self) -> frozenset[str]:
        """The packed functions known to be pure. `RemovePurityChecking` drops that fact from the module."""
        inherited = self._source.pure_functions if self._source else frozenset()
        return inherited | frozenset(pure_packed_functions(self.ir))

    @cached_property
    def module(self) -> Module:
        try:
            with as_our_failure():
                return from_relax(
                    self.ir,
                    self.entry,
                    parameter_types=self._parameter_types(),
                    pure_functions=self.pure_functions,
                    operators=self.operators,
                )
        except TypeCheckError as error:
            if self.made_by and self._source and not self._source.why_unreadable:
                raise
            raise TranslationError(f"our reading is ill-typed: {error.message}") from None

    @cached_property
    def can_return(self) -> bool:
        """Whether we can read it, and it returns on one of a few inputs that have no empty tensor."""
        for seed in () if self.why_unreadable else range(_TRIES_TO_RETURN):
            with suppress(RelayError):
                inputs = draw_inputs(self.module, SeededChoices(seed), Style.IN_DOMAIN)
                if all(np.size(each) for each in leaves(tuple(inputs))):
                    run(self.module, *inputs, fuel=_FUEL)
                    return True
        return False

    def _parameter_types(self) -> Sequence[Type | None] | None:
        """Where Relax leaves a parameter's rank or dtype open, the output is read as the input was."""
        source = self._source
        if source is None or not has_open_parameters(self.ir, self.entry) or source.why_unreadable:
            return None
        names = (str(param.name) for param in source.function.params)
        known = dict(zip(names, typecheck(source.module).parameters, strict=True))
        return [known.get(str(param.name)) for param in self.function.params]

    @property
    def signature(self) -> Module:
        function, unit = self.function, relax.BlockBuilder().normalize(relax.SeqExpr([], relax.Tuple([])))
        stub = tvm.IRModule({self.entry: relax.Function(function.params, unit, None, True, function.attrs)})
        return RelaxProgram(stub, self.entry, self.operators).module

    @property
    def function(self) -> Any:
        return self.ir[self.entry]

    @property
    def is_public(self) -> bool:
        return "global_symbol" in self.function.attrs and not _is_group(self.function)

    @cached_property
    def text(self) -> str:
        return listing(self.ir)

    @property
    def stored(self) -> str:
        return str(tvm.ir.save_json(tvm_ffi.convert({"entry": self.entry, "module": self.ir})))

    @cached_property
    def size(self) -> int:
        """The number of Relax functions, parameters and bindings."""
        nodes = [*relax_functions(self.ir).values(), *nodes_in(self.ir)]
        blocks = [block for node in nodes if isinstance(node, relax.SeqExpr) for block in node.blocks]
        functions = [node for node in nodes if isinstance(node, relax.Function)]
        return sum(len(block.bindings) for block in blocks) + sum(1 + len(each.params) for each in functions)

    def require_well_formed(self) -> None:
        with as_failure_of(self.made_by, Malformed):
            relax.analysis.well_formed(self.ir)
        if self.entry not in relax_functions(self.ir):
            if self._source and not self._source.is_public:
                raise Unsupported("the pass removed a private function that nothing calls")
            raise Malformed(f"the output has no function `{self.entry}`", rule="no entry")

    def same_ir(self, other: Program) -> bool:
        same_entry = isinstance(other, RelaxProgram) and self.entry == other.entry
        return same_entry and bool(tvm_ffi.structural_equal(self.ir, other.ir))

    def minimize(
        self, still_fails: Callable[[Program, Inputs], bool], inputs: Inputs, seconds: float
    ) -> RelaxProgram:
        params = zip(self.function.params, inputs or (), strict=False)
        values = {(str(param.name), str(param.ty)): value for param, value in params}

        def fails(variant: Variant) -> bool:
            smaller = RelaxProgram(*variant, self.operators)
            if self.can_return and not smaller.can_return:
                # TVM accepts some calls that no input satisfies, and owes nothing on them.
                return False
            kept = tuple(values.get((str(param.name), str(param.ty))) for param in smaller.function.params)
            known = inputs is not None and not any(each is None for each in kept)
            return still_fails(smaller, kept if known else None)

        return RelaxProgram(*minimize_module((self.ir, self.entry), fails, seconds), self.operators)

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (self.stored,)


def restore(stored: str, operators: OperatorTable = OPERATORS) -> RelaxProgram:
    fields = load_json(stored, "the stored program")
    if not isinstance(fields, Mapping) or not isinstance(fields.get("module"), tvm.IRModule):
        raise InputError("the stored program holds no Relax module")
    return RelaxProgram(fields["module"], str(fields.get("entry", MAIN)), operators)


def require_valid_input(ir: Any, entry: str | None) -> None:
    """A pass owes nothing on an ill-formed module."""
    names = relax_functions(ir)
    if entry is not None and entry not in names:
        raise InputError(f"the module has no Relax function {entry}; it has {', '.join(names) or 'none'}")
    try:
        relax.analysis.well_formed(ir)
    except Exception as error:
        raise InputError(f"the module is not well-formed Relax: {error}") from None
    for name, function in names.items():
        # TVM's own check lets this through.
        fit = relax.analysis.type_base_check(function.ret_ty, function.body.ty)
        if fit == relax.analysis.BaseCheckResult.FAIL_L0:
            raise InputError(f"the module is ill-typed: `{name}` returns another type than it declares")


def entries_of(ir: Any) -> list[str]:
    """The functions to check: the public ones that are not just a group of calls, if there are any."""
    names = entry_names(ir)
    return [name for name in names if not _is_group(ir[name])] or names


def _is_group(function: Any) -> bool:
    """Whether a function only marks calls for fusion or for an outside compiler. Passes may replace it."""
    return any(mark in function.attrs for mark in ("Primitive", "Composite", "Codegen"))
