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
from ..spec.types import HAS_ANY, DataType, Type, TypeParameter, subtypes
from .blocks import signature_of, type_of, unroll
from .effects import is_size_check


class _Gaps(IntEnum):
    """What inference may fail to find of a value's type, if no let is annotated."""

    NONE = 0
    INSIDE_DATA = 1
    ANYWHERE = 2


class Pins:
    def __init__(self, lowered: Module) -> None:
        self.module = lowered
        self._gaps: dict[Expr, _Gaps] = {}
        self._globals: dict[Expr, Global] = {}
        self._originals: dict[Expr, Expr] = {}
        self._needed: set[Expr] = set()
        # Pattern variables stay annotated, so only a polymorphic global can bring a gap out of data.
        if any(function.type_params for function in lowered.functions.values()):
            for function in lowered.functions.values():
                run(self._block(function.body))

    def holds(self, var: Var, value: Expr) -> bool:
        """Whether the annotation checks a size, keeps a `?` from narrowing, or alone determines a type."""
        if var in self._needed or (isinstance(value, Match) and not value.clauses):
            return True
        if is_polymorphic(self.module, value):
            return bool(type_of(var).contains & HAS_ANY)
        return is_size_check(var, value)

    def _block(self, block: Expr) -> Step[_Gaps]:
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
                self._gaps[var] = min(blocks) if blocks else self._gaps_in(value)
        return self._gaps_of(result)

    def _original(self, atom: Expr) -> Expr:
        return self._originals.get(atom, atom)

    def _gaps_of(self, atom: Expr) -> _Gaps:
        return self._gaps.get(self._original(atom), _Gaps.NONE)

    def _gaps_in(self, value: Expr) -> _Gaps:
        match value:
            case OpCall() | Projection():
                needed = [each for each in value.operands() if self._gaps_of(each) is _Gaps.ANYWHERE]
                self._needed.update(map(self._original, needed))
                if isinstance(value, Projection) and not needed:
                    return self._gaps_of(value.operand)
                return _Gaps.NONE
            case Global():
                return self._instance(value, signature_of(self.module.functions[value.name]), (), ())
            case Call(callee, args):
                callee = self._globals.get(self._original(callee), callee)
                if not isinstance(callee, Global):
                    return self._gaps_of(callee)
                signature = signature_of(self.module.functions[callee.name])
                return self._instance(callee, signature.result, signature.parameters, args)
            case Construct(name, args):
                owner = self.module.constructors[name]
                data = DataType(owner.name, map(TypeParameter, owner.type_params))
                return self._instance(value, data, owner.constructors[name], args)
            case RefWrite() | Match():
                return _Gaps.NONE
        return max(map(self._gaps_of, value.operands()), default=_Gaps.NONE)

    def _instance(self, used: Expr, result: Type, parameters: Sequence[Type], args: Sequence[Expr]) -> _Gaps:
        """The gaps in a generic `result`, once the arguments have told what they can of its parameters."""
        gaps = _Gaps.NONE
        if not is_polymorphic(self.module, used):
            return gaps
        given = list(zip(parameters, map(self._gaps_of, args), strict=True))
        for unknown in (each for each in subtypes(result) if isinstance(each, TypeParameter)):
            told = (
                _Gaps.ANYWHERE if gap and not _is_outside_data(unknown, parameter) else gap
                for parameter, gap in given
                if unknown in subtypes(parameter)
            )
            worst = _Gaps.ANYWHERE if _is_outside_data(unknown, result) else _Gaps.INSIDE_DATA
            gaps = max(gaps, min([worst, *told]))
        return gaps


def _is_outside_data(parameter: Type, within: Type) -> bool:
    return within is parameter or (
        not isinstance(within, DataType) and any(_is_outside_data(parameter, part) for part in within.parts)
    )


def is_polymorphic(module: Module, value: Expr) -> bool:
    if isinstance(value, Construct):
        return bool(module.constructors[value.constructor].type_params)
    used = value.callee if isinstance(value, Call) else value
    return isinstance(used, Global) and bool(module.functions[used.name].type_params)
