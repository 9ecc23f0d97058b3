"""The effect analysis that every pass uses.

A value's effects are its own, those of its branches, and those of the function that it calls. A callee
that is not a global or a let-bound function may be any function of that arity that is used as a value,
or any function at all if one can come in from outside. Not terminating is not an effect: a pass may drop it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from typing import Final

import numpy as np

from ..interp.kernels import bytes_needed, call_kernel
from ..spec.callgraph import CallGraph
from ..spec.errors import RelayError
from ..spec.operators.intrinsics import EVENT
from ..spec.syntax import (
    Call,
    Constant,
    Construct,
    Expr,
    Function,
    Global,
    Match,
    OpCall,
    RefNew,
    RefRead,
    RefWrite,
    Var,
)
from ..spec.types import HAS_ANY, FunctionType, TensorType
from .blocks import signature_of, type_of
from .def_use import Block, DefUse

PURE: Final = 0
TRAP: Final = 1
ALLOCATE: Final = 2
READ: Final = 4
WRITE: Final = 8
EVERYTHING: Final = TRAP | ALLOCATE | READ | WRITE

_MAX_TRIED_BYTES: Final = 1 << 16
_OF_REFERENCES: Final[dict[type, int]] = {RefNew: ALLOCATE, RefRead: READ, RefWrite: WRITE}


def is_size_check(var: Var, value: Expr) -> bool:
    return isinstance(value, Var | Constant) and type_of(value) != var.annotation


class Effects:
    """The effects of each value of a module in typed ANF.

    `included_in[a]` lists the keys that have all the effects of `a`. `outside` holds the arities at which
    a function from outside the module may be called.

    A key is a value, a function (for the effects of calling it), or an arity (for any unknown callee).
    """

    def __init__(self, def_use: DefUse) -> None:
        self.def_use = def_use
        self.module = def_use.module
        self.included_in: defaultdict[Hashable, list[Hashable]] = defaultdict(list)
        self.outside: set[int] = set()
        self._found: dict[Hashable, int] = {}
        self._is_open = self.takes_functions_from_outside()
        for block in def_use.blocks:
            self.add_block(block)
        self._propagate()

    def of(self, value: Expr) -> int:
        """What evaluating a let's value may do. Making a closure does nothing."""
        return PURE if isinstance(value, Function) else self._found.get(value, PURE)

    def of_calling(self, function: Function) -> int:
        return self._found.get(function, PURE)

    def known_function(self, atom: Expr) -> Function | None:
        value = self.def_use.values.get(atom, atom)
        if isinstance(value, Global):
            return self.module.functions[value.name]
        return value if isinstance(value, Function) else None

    def own_effects(self, value: Expr) -> int:
        """What the node does itself, apart from its blocks and its callee."""
        if isinstance(value, OpCall) and value.op == EVENT:
            return READ | WRITE
        if isinstance(value, OpCall):
            return TRAP if self._operator_may_trap(value) else PURE
        if isinstance(value, Match):
            return PURE if value.complete else TRAP
        if isinstance(value, Call | Construct):
            return TRAP if self._may_not_fit(value) else PURE
        return _OF_REFERENCES.get(type(value), PURE)

    def add_block(self, block: Block) -> None:
        if isinstance(block.owner, Function) and type_of(block.result) != block.owner.result_type:
            self._note(block.owner, TRAP)
        for var, value in block.bindings:
            if isinstance(value, Function | Global):
                self._add_function(var)
            elif isinstance(value, Var | Constant):
                self._note(block.owner, TRAP if is_size_check(var, value) else PURE)
            else:
                self._note(value, self.own_effects(value))
                self.included_in[value].append(block.owner)
            if isinstance(value, Call):
                self.add_call(value)

    def _add_function(self, var: Var) -> None:
        function = self.known_function(var)
        assert function is not None
        users = (use.user for use in self.def_use.uses[var])
        if not all(isinstance(user, Call) and var not in user.args for user in users):
            self.included_in[function].append(len(function.params))

    def add_call(self, call: Call) -> None:
        callee = self.known_function(call.callee)
        self.included_in[callee or len(call.args)].append(call)
        if callee is None and self._is_open:
            self.outside.add(len(call.args))
            self._note(len(call.args), EVERYTHING)

    def _note(self, key: Hashable, effects: int) -> None:
        if effects:
            self._found[key] = self._found.get(key, PURE) | effects

    def _propagate(self) -> None:
        pending = list(self._found)
        while pending:
            source = pending.pop()
            for target in self.included_in.get(source, ()):
                if self._found[source] & ~self._found.get(target, PURE):
                    self._note(target, self._found[source])
                    pending.append(target)

    def _operator_may_trap(self, call: OpCall) -> bool:
        operator = self.module.operators[call.op]
        attrs, operands = operator.settings(call.attrs), [type_of(arg) for arg in call.args]
        if not any(each.contains & HAS_ANY for each in operands):
            return operator.may_trap(attrs, *operands) and not self._has_safe_constants(call)
        return operator.depends_on_sizes(attrs, operands) or operator.may_trap(attrs, *operands)

    def _has_safe_constants(self, call: OpCall) -> bool:
        """Whether the operands that can cause a trap are all constants, and the kernel accepts them."""
        operator = self.module.operators[call.op]
        values = [self.def_use.values.get(arg, arg) for arg in call.args]
        deciding = [value for value, each in zip(values, operator.operands, strict=True) if each.domain]
        types = [each for each in map(type_of, call.args) if isinstance(each, TensorType)]
        if (
            not deciding
            or len(types) < len(values)
            or not all(isinstance(each, Constant) for each in deciding)
        ):
            return False
        if max(map(bytes_needed, types)) > _MAX_TRIED_BYTES:
            return False
        operands = [
            value.value if isinstance(value, Constant) else np.zeros(each.shape, each.dtype)
            for value, each in zip(values, types, strict=True)
        ]
        try:
            call_kernel(operator, call, operands, None)
        except RelayError:
            return False
        return True

    def _may_not_fit(self, value: Call | Construct) -> bool:
        given = tuple(map(type_of, value.args))
        if not any(each.contains & HAS_ANY for each in given):
            return False
        if isinstance(value, Construct):
            return given != self.module.constructors[value.constructor].constructors[value.constructor]
        callee = self.known_function(value.callee)
        return callee is None or given != signature_of(callee).parameters

    def takes_functions_from_outside(self) -> bool:
        functions = self.module.functions
        entry_points = CallGraph(self.module).entry_points() if len(functions) > 1 else functions
        types = (signature_of(functions[name]).parts for name in entry_points)
        within = (inner for parts in types for part in parts for inner in self.module.types_within(part))
        return any(isinstance(each, FunctionType) for each in within)
