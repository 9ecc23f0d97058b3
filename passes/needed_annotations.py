"""Which lets of typed ANF must keep their annotation, for the program to keep its meaning and its types.

Operator calls and projections do not constrain their operands. So where only an annotation says what a type
argument is, as in `let %xs: List[float32] = Nil`, some annotation on the way to such an operand must stay.
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum

from ..spec.module import Module
from ..spec.syntax import Call, Construct, Expr, Function, Global, Match, OpCall, Projection, RefWrite, Var
from ..spec.trampoline import Step, run
from ..spec.types import HAS_ANY, HAS_PARAMETER, DataType, Type, TypeParameter, subtypes
from .blocks import signature_of, type_of, unroll
from .effects import is_size_check


class _Unknown(IntEnum):
    """Where a value's type may have parts that inference cannot determine, if no let is annotated."""

    NONE = 0
    INSIDE_DATA = 1
    ANYWHERE = 2


class NeededAnnotations:
    def __init__(self, lowered: Module) -> None:
        self.module = lowered
        self._unknown: dict[Expr, _Unknown] = {}
        self._globals: dict[Expr, Global] = {}
        self._originals: dict[Expr, Expr] = {}
        self._needed: set[Expr] = set()
        # Pattern variables stay annotated, so only a polymorphic global can take an unknown out of data.
        if any(function.type_params for function in lowered.functions.values()):
            for function in lowered.functions.values():
                run(self._block(function.body))

    def is_needed(self, var: Var, value: Expr) -> bool:
        """Whether the annotation checks a size, keeps a `?` from narrowing, or alone determines a type."""
        if var in self._needed or (isinstance(value, Match) and not value.clauses):
            return True
        if is_polymorphic(self.module, value):
            return bool(type_of(var).contains & HAS_ANY)
        return is_size_check(var, value)

    def _block(self, block: Expr) -> Step[_Unknown]:
        bindings, result = unroll(block)
        for var, value in bindings:
            if isinstance(value, Var) and not is_size_check(var, value):
                self._originals[var] = self._original(value)
                continue
            if isinstance(value, Global):
                self._globals[var] = value
            blocks = []
            for inner in value.blocks():
                blocks.append((yield self._block(inner)))
            if not isinstance(value, Function):
                self._unknown[var] = min(blocks) if blocks else self._unknown_in(value)
        return self._unknown_of(result)

    def _original(self, atom: Expr) -> Expr:
        return self._originals.get(atom, atom)

    def _unknown_of(self, atom: Expr) -> _Unknown:
        return self._unknown.get(self._original(atom), _Unknown.NONE)

    def _unknown_in(self, value: Expr) -> _Unknown:
        match value:
            case OpCall() | Projection():
                needed = [each for each in value.operands() if self._unknown_of(each) is _Unknown.ANYWHERE]
                self._needed.update(map(self._original, needed))
                if isinstance(value, Projection) and not needed:
                    return self._unknown_of(value.operand)
                return _Unknown.NONE
            case Global():
                return self._instance(value, signature_of(self.module.functions[value.name]), (), ())
            case Call(callee, args):
                callee = self._globals.get(self._original(callee), callee)
                if not isinstance(callee, Global):
                    return self._unknown_of(callee)
                signature = signature_of(self.module.functions[callee.name])
                return self._instance(callee, signature.result, signature.parameters, args)
            case Construct(name, args):
                owner = self.module.constructors[name]
                data = DataType(owner.name, map(TypeParameter, owner.type_params))
                return self._instance(value, data, owner.constructors[name], args)
            case RefWrite() | Match():
                return _Unknown.NONE
        return max(map(self._unknown_of, value.operands()), default=_Unknown.NONE)

    def _instance(
        self, used: Expr, result: Type, parameters: Sequence[Type], args: Sequence[Expr]
    ) -> _Unknown:
        """What stays unknown in a generic `result` after its type parameters are matched to the arguments."""
        unknown_parts = _Unknown.NONE
        if not is_polymorphic(self.module, used):
            return unknown_parts
        given = list(zip(parameters, map(self._unknown_of, args), strict=True))
        for type_param in (each for each in subtypes(result) if isinstance(each, TypeParameter)):
            from_arguments = (
                _Unknown.ANYWHERE if where and not _is_outside_data(type_param, parameter) else where
                for parameter, where in given
                if type_param in subtypes(parameter)
            )
            worst = _Unknown.ANYWHERE if _is_outside_data(type_param, result) else _Unknown.INSIDE_DATA
            unknown_parts = max(unknown_parts, min([worst, *from_arguments]))
        return unknown_parts


def _is_outside_data(parameter: Type, within: Type) -> bool:
    if not within.contains & HAS_PARAMETER or isinstance(within, DataType):
        return False
    return within is parameter or any(_is_outside_data(parameter, part) for part in set(within.parts))


def is_polymorphic(module: Module, value: Expr) -> bool:
    if isinstance(value, Construct):
        return bool(module.constructors[value.constructor].type_params)
    used = value.callee if isinstance(value, Call) else value
    return isinstance(used, Global) and bool(module.functions[used.name].type_params)
