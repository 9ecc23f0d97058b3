"""Steps that drop globals, parameters, data types, constructors and their fields."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from ...spec.module import MAIN, DataDefinition, Module
from ...spec.syntax import (
    Call,
    Construct,
    ConstructorPattern,
    Expr,
    Function,
    Global,
    Match,
    Pattern,
    Var,
    binders,
    walk,
)
from ...spec.types import DataType, FunctionType, Type
from .editing import rebuild_module, without
from .program import Program
from .retyping import map_patterns, retyped
from .strategy import Attempt, Strategy, attempts


def prune(module: Module) -> Module:
    """The module without the globals that @main does not reach."""
    if MAIN not in module.functions or len(module.functions) == 1:
        return module
    reached = [MAIN]
    for name in reached:
        named = {node.name for node in walk(module.functions[name]) if isinstance(node, Global)}
        reached += named.difference(reached)
    return module.with_functions({name: each for name, each in module.functions.items() if name in reached})


def _unreached_globals(program: Program) -> list[str]:
    module = program.module
    kept = prune(module).functions if MAIN in module.functions else ()
    return [name for name in module.functions if name not in kept]


def _without_globals(program: Program, names: Sequence[str]) -> Module | None:
    kept = {name: each for name, each in program.module.functions.items() if name not in names}
    return program.module.with_functions(kept) if kept else None


drop_globals = Strategy(_unreached_globals, _without_globals, batched=True)


def _unused_data_types(program: Program) -> list[str]:
    module = program.module
    types = {program.type_of(each) for node in program.owners for each in (node, *binders(node))}
    used = {
        inner.name for each in types for inner in module.types_within(each) if isinstance(inner, DataType)
    }
    return [name for name in module.data_types if name not in used]


def _without_data_types(program: Program, names: Sequence[str]) -> Module:
    kept = {name: each for name, each in program.module.data_types.items() if name not in names}
    return replace(program.module, data_types=kept)


drop_data_types = Strategy(_unused_data_types, _without_data_types, batched=True)


def _unused_inputs(program: Program) -> list[Var]:
    main = program.module.functions.get(MAIN)
    return [var for var in main.params if not program.uses[var]] if main else []


def _without_inputs(program: Program, unused: Sequence[Var]) -> Module:
    main, dropped = program.module.main, set(unused)
    return program.module.with_main(replace(main, params=tuple(v for v in main.params if v not in dropped)))


drop_inputs = Strategy(_unused_inputs, _without_inputs, batched=True)


@attempts
def drop_parameters(program: Program) -> Iterator[Attempt]:
    """Drop a parameter of one global, or of all local functions of one type, which may share a call."""
    called = {node.name for node in program.nodes if isinstance(node, Global)}
    for name, function in program.module.functions.items():
        for index in range(len(function.params)) if name in called else ():
            yield partial(_without_global_parameter, program, name, index)
    for shared in dict.fromkeys(
        program.type_of(each) for each in program.nodes if isinstance(each, Function)
    ):
        assert isinstance(shared, FunctionType)
        for index in range(len(shared.parameters)):
            yield partial(_without_typed_parameter, program, shared, index)


def _without_global_parameter(program: Program, name: str, index: int) -> Module:
    def is_chosen(node: Expr) -> bool:
        return node is program.module.functions[name] or (isinstance(node, Global) and node.name == name)

    return rebuild_module(program.module, _parameter_remover(program, is_chosen, index))


def _without_typed_parameter(program: Program, shared: FunctionType, index: int) -> Module:
    def change(old: Type, new: Type) -> Type:
        return new.with_parts(without(new.parts, index)) if old is shared else new

    def is_chosen(node: Expr) -> bool:
        return program.type_of(node) is shared

    return retyped(rebuild_module(program.module, _parameter_remover(program, is_chosen, index)), change)


def _parameter_remover(
    program: Program, is_chosen: Callable[[Expr], bool], index: int
) -> Callable[[Expr, Expr], Expr]:
    dropped = {
        node.params[index] for node in program.owners if isinstance(node, Function) and is_chosen(node)
    }

    def rule(old: Expr, new: Expr) -> Expr:
        if old in dropped:
            return program.constant_for(old) or program.simplest(program.type_of(old)) or new
        if isinstance(new, Function) and is_chosen(old):
            return replace(new, params=without(new.params, index))
        if isinstance(old, Call) and isinstance(new, Call) and is_chosen(old.callee):
            return Call(new.callee, without(new.args, index))
        return new

    return rule


@attempts
def drop_constructors(program: Program) -> Iterator[Attempt]:
    for definition in program.module.data_types.values():
        for name, fields in definition.constructors.items():
            if others := {other: each for other, each in definition.constructors.items() if other != name}:
                yield partial(_redefined, program.module, definition, others)
            for index in range(len(fields)):
                yield partial(_without_field, program, name, index)


def _redefined(module: Module, old: DataDefinition, constructors: Mapping[str, tuple[Type, ...]]) -> Module:
    return replace(
        module, data_types={**module.data_types, old.name: replace(old, constructors=constructors)}
    )


def _without_field(program: Program, constructor: str, index: int) -> Module:
    def change(pattern: Pattern) -> Pattern:
        if isinstance(pattern, ConstructorPattern) and pattern.constructor == constructor:
            return ConstructorPattern(constructor, without(pattern.fields, index))
        return pattern

    def rule(old: Expr, new: Expr) -> Expr:
        if isinstance(new, Construct) and new.constructor == constructor:
            return Construct(constructor, without(new.args, index))
        return map_patterns(new, change) if isinstance(new, Match) else new

    owner = program.module.constructors[constructor]
    constructors = {**owner.constructors, constructor: without(owner.constructors[constructor], index)}
    return _redefined(rebuild_module(program.module, rule), owner, constructors)
