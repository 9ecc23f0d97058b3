"""What a program's text says about the inputs that suit it, and about those that it can tell apart."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Final
from weakref import WeakKeyDictionary, ref

from ...spec.module import Module
from ...spec.syntax import Call, Constant, Expr, Function, Global, If, Let, OpCall, Var, walk
from ...spec.types import ANY, FLOATS, HAS_ANY, TensorType, replace_leaves

# A sum of fewer products does not grow enough to need small weights.
_FEWEST_TERMS_FOR_WEIGHTS: Final = 16
_LARGEST_CONSTANT_READ: Final = 64


@dataclass(frozen=True)
class Hint:
    """`domain` is a range in which the parameter causes no trap and no NaN.

    `terms` is set for weights: so many products with them are added into one element.
    """

    domain: tuple[float, float] | None = None
    any_positive: bool = False
    terms: int = 0


class InputHints:
    """The hints for @main's parameters, and the numbers that the module holds."""

    def __init__(self, module: Module) -> None:
        # Weak, since this object is kept for as long as the module lives.
        self._module = ref(module)
        self.nodes = [node for function in module.functions.values() for node in walk(function)]

    @staticmethod
    def of(module: Module) -> InputHints:
        if module not in _CACHE:
            _CACHE[module] = InputHints(module)
        return _CACHE[module]

    @cached_property
    def numbers(self) -> frozenset[float]:
        """The finite elements of small constants, and the numbers among attributes."""
        found: list[Any] = []
        for node in self.nodes:
            if isinstance(node, Constant) and node.value.size <= _LARGEST_CONSTANT_READ:
                found += node.value.ravel().tolist()
            elif isinstance(node, OpCall):
                for value in node.attrs.values():
                    found += value if isinstance(value, tuple) else [value]
        return frozenset(each for each in found if type(each) in (int, float) and math.isfinite(each))

    @cached_property
    def parameters(self) -> dict[Var, Hint]:
        """A hint travels back from the call that needs it. A parameter takes that of the nearest call."""
        module = self._module()
        assert module is not None
        pending = deque(
            need for node in self.nodes if isinstance(node, OpCall) for need in _needs(module, node)
        )
        definitions = self._definitions(module) if pending else {}
        hints: dict[Expr, Hint] = {}
        while pending:
            node, hint = pending.popleft()
            if node not in hints:
                hints[node] = hint
                made_from = definitions.get(node) or _made_from(module, node, hint)
                pending += ((each, hint) for each in made_from)
        return {param: hints[param] for param in module.main.params if param in hints}

    def _definitions(self, module: Module) -> dict[Expr, list[Expr]]:
        """For a variable, what it is bound to. For a call of a known function, its body."""
        found: dict[Expr, list[Expr]] = {
            node.var: [node.value] for node in self.nodes if isinstance(node, Let)
        }
        for node in self.nodes:
            if isinstance(node, Call):
                callee = found.get(node.callee, [node.callee])[0]
                callee = module.functions[callee.name] if isinstance(callee, Global) else callee
                if isinstance(callee, Function):
                    found[node] = [callee.body]
                    for param, arg in zip(callee.params, node.args, strict=True):
                        found.setdefault(param, []).append(arg)
        return found


_CACHE: Final[WeakKeyDictionary[Module, InputHints]] = WeakKeyDictionary()


def _needs(module: Module, call: OpCall) -> Iterator[tuple[Expr, Hint]]:
    operator = module.operators[call.op]
    if not operator.traits.bilinear and not any(each.domain for each in operator.operands):
        return
    attrs = operator.settings(call.attrs)
    types = [replace_leaves(module.typing.type_of(each), HAS_ANY, _with_sizes_of_one) for each in call.args]
    for operand, arg in zip(operator.operands, call.args, strict=True):
        if operand.domain:
            with suppress(ArithmeticError, LookupError):
                yield arg, Hint(operand.domain(attrs, *types), operand.real_domain == (0, math.inf))
    if operator.traits.bilinear and all(
        isinstance(each, TensorType) and each.dtype in FLOATS for each in types
    ):
        terms = operator.traits.terms(attrs, *(each.shape for each in types if isinstance(each, TensorType)))
        if isinstance(terms, int) and terms >= _FEWEST_TERMS_FOR_WEIGHTS:
            yield call.args[1], Hint(terms=terms)


def _with_sizes_of_one(of: Any) -> TensorType:
    return TensorType([1 if size is ANY else size for size in of.shape], of.dtype)


def _made_from(module: Module, node: Expr, hint: Hint) -> tuple[Expr, ...]:
    """The operands that are likely to keep `node` in a hint's range if they are in it themselves."""
    if isinstance(node, Let):
        return (node.body,)
    if isinstance(node, If):
        return node.blocks()
    if not isinstance(node, OpCall):
        return node.operands()
    traits = module.operators[node.op].traits
    if traits.moves:
        return tuple(node.args[position] for position in traits.moves)
    if hint.terms:
        return node.args[:1] if traits.elementwise and traits.linear_in else ()
    is_layer = traits.bilinear and not traits.elementwise
    return node.args if traits.nonnegative_coefficients and not is_layer else ()
