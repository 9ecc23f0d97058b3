"""A program cut into its operator calls. Most failures of a compiler need only one of them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...interp.recorder import record
from ...interp.values import Value
from ...spec.module import MAIN, Module
from ...spec.operators.choices import SeededChoices
from ...spec.syntax import Constant, Expr, Function, OpCall, Tuple, Var, walk
from ..generate.inputs import Style, draw_inputs, draw_value
from .undefined import FUEL


def operator_calls(module: Module) -> list[OpCall]:
    return [node for each in module.functions.values() for node in walk(each) if isinstance(node, OpCall)]


def calls_alone(
    module: Module, inputs: Sequence[Value] | None, *, on_constants: bool
) -> Iterator[tuple[Module, tuple[Value, ...]]]:
    """Each operator call as a program of its own, on the operands that it had in a run if it was reached."""
    if MAIN not in module.functions:
        return
    choices = SeededChoices(0)
    recorder = record(
        module, draw_inputs(module, choices, Style.ORDINARY) if inputs is None else inputs, FUEL
    )
    seen = {call.node: call.operands for call in reversed(recorder.calls)}
    for node in operator_calls(module):
        types = [module.typing.type_of(each) for each in node.args]
        values = seen.get(node) or [draw_value(module, each, choices, Style.ORDINARY) for each in types]
        args: list[Expr] = []
        given: dict[Var, Value] = {}
        for arg, type_, value in zip(node.args, types, values, strict=True):
            if on_constants or isinstance(arg, Constant):
                args.append(arg if isinstance(arg, Constant) else _literal(value))
            else:
                args.append(var := Var(f"x{len(given)}", type_))
                given[var] = value
        main = Function(tuple(given), node.with_children(args))
        yield Module({MAIN: main}, operators=module.operators), tuple(given.values())


def _literal(value: Value) -> Expr:
    return Tuple(tuple(map(_literal, value))) if isinstance(value, tuple) else Constant(value)
