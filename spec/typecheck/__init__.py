"""Type inference for a whole module."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

from ..callgraph import CallGraph
from ..errors import LimitError, TypeCheckError
from ..limits import MAX_TYPE_DEPTH
from ..module import Module
from ..operators.definition import close_sizes, open_sizes
from ..sharing import Sharing, analyse_sharing
from ..syntax import Expr, OpCall
from ..trampoline import collector_paused, run
from ..types import HAS_ANY, HAS_HOLE, HAS_PARAMETER, FunctionType, TensorType, Type
from .inference import Inference
from .new_nodes import NewNodes
from .solver import Solver
from .unify import Hole, fill_with_unit, head, resolve
from .wellformed import check_data_types, check_type

__all__ = ["Typing", "infer", "typecheck"]


@dataclass(frozen=True)
class Typing:
    """The result of type inference.

    `dynamic` says that a `?` size is in use, so sizes are checked at run time. `hides_sizes` says that a
    `?` met a size inside a function, reference or data type, where the check comes only on the way out.
    """

    types: Mapping[Expr, Type]
    signatures: Mapping[str, FunctionType]
    sharing: Mapping[str, Sharing]
    dynamic: bool
    hides_sizes: bool
    # A copy, because the module itself holds this object, and a cycle would delay freeing both.
    _module: Module
    _originals: Mapping[Expr, Expr]

    def type_of(self, node: Expr) -> Type:
        """The type of a node of the module, or of a new node built over such nodes."""
        return self.types.get(node) or self._new_nodes.type_of(node)

    @cached_property
    def _new_nodes(self) -> NewNodes:
        return NewNodes(self._module, self.types, self._originals)


def typecheck(module: Module) -> FunctionType:
    """The type of @main. Raises `TypeCheckError` if any part of the module is ill-scoped or ill-typed."""
    main_type = module.typing.type_of(module.main)
    assert isinstance(main_type, FunctionType)
    return main_type


def infer(module: Module) -> Typing:
    try:
        with collector_paused():
            return _infer(module)
    except RecursionError:
        raise LimitError(f"a type or a pattern is nested more than {MAX_TYPE_DEPTH} deep") from None


def _infer(module: Module) -> Typing:
    check_data_types(module)
    solver = Solver()
    sharing = {name: analyse_sharing(function) for name, function in module.functions.items()}
    for group in _callees_first(module):
        for name in group:
            function = module.functions[name]
            run(Inference(module, solver, name, function, sharing[name]).infer(function))
        for name in group:
            if module.functions[name].type_params:
                fill_with_unit(solver.signature(module.functions[name]))
    _infer_weights(module, solver)
    for node, rule in solver.postponed.items():
        message = "nothing determines the type of an operand here; annotate the variable that it comes from"
        raise TypeCheckError(message, node.span, rule=rule)
    types = solver.callees | solver.types
    types.update({node: fill_with_unit(found) for node, found in types.items() if found.contains & HAS_HOLE})
    signatures = {name: _signature(module, name, types) for name in module.functions}
    dynamic = _uses_any_size(module, set(types.values()))
    return Typing(types, signatures, sharing, dynamic, solver.hides_sizes, replace(module), module.originals)


def _infer_weights(module: Module, solver: Solver) -> None:
    """Give each weight whose type is still open the one that its layer's data and attributes imply."""
    waiting = 0
    while waiting != (waiting := len(solver.postponed)):
        for node in [each for each in solver.postponed if isinstance(each, OpCall) and each.args]:
            operator, data = module.operators[node.op], resolve(solver.types[node.args[0]])
            if operator.weight_shape is None or not isinstance(data, TensorType):
                continue
            shape = operator.weight_shape(
                solver.located(node, partial(operator.settings, node.attrs)), open_sizes(data)
            )
            for weight in node.args[1:] if shape is not None else ():
                if isinstance(head(solver.types[weight]), Hole):
                    implied = close_sizes(TensorType(shape or (), data.dtype))
                    solver.expect("a weight", implied, weight, node, "T-Op")


def _callees_first(module: Module) -> list[list[str]]:
    """The recursion groups, callees first. One group will do if every signature is written in full."""
    written = (
        function.result_type and all(param.annotation for param in function.params)
        for function in module.functions.values()
    )
    if len(module.functions) == 1 or all(written):
        return [list(module.functions)]
    return CallGraph(module).groups()


def _signature(module: Module, name: str, types: Mapping[Expr, Type]) -> FunctionType:
    function = module.functions[name]
    signature = types[function]
    assert isinstance(signature, FunctionType)
    if signature.contains & HAS_PARAMETER:
        # A caller's type parameter can leak into a parameter that has no annotation.
        check_type(module, signature, function.type_params, function.span)
    return signature


def _uses_any_size(module: Module, used: set[Type]) -> bool:
    if any(each.contains & HAS_ANY for each in used):
        return True
    definitions = module.data_types.values()
    declared = (each for data in definitions for fields in data.constructors.values() for each in fields)
    if not any(each.contains & HAS_ANY for each in declared):
        return False
    return any(inner.contains & HAS_ANY for each in used for inner in module.types_within(each))
