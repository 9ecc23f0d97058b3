"""Types for nodes that a pass has built, and that the module therefore does not hold."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

from ..errors import TypeCheckError
from ..module import Module
from ..sharing import Sharing
from ..syntax import Expr, Function, Var
from ..trampoline import Step, run
from ..types import HAS_HOLE, UNIT, FunctionType, Type, replace_leaves
from .inference import Inference
from .solver import Solver
from .unify import Mismatch, resolve


class NewNodes(Solver):
    """Infers the type of a new node from the types of its children, and remembers it.

    `originals` maps a copy that `map_nodes` made to the node that it copied.
    """

    def __init__(self, module: Module, types: Mapping[Expr, Type], originals: Mapping[Expr, Expr]) -> None:
        super().__init__()
        self.module = module
        self.originals = originals
        self.types.update(types)

    def type_of(self, node: Expr) -> Type:
        found = resolve(run(_OpenInference(self, node).infer(node)))
        if node in self.postponed:
            raise TypeCheckError(f"nothing determines the type of an operand of {node!r}", node.span)
        # The holes stay open, because a parent that is built later may determine them.
        return replace_leaves(found, HAS_HOLE, lambda _: UNIT)

    def signature(self, function: Function) -> FunctionType:
        known = self.types.get(function)
        return known if isinstance(known, FunctionType) else super().signature(function)

    def record(self, node: Expr, found: Type) -> Type:
        """A variable keeps its type. A copy takes from its original what only its context determined."""
        earlier = self.types.get(self.originals.get(node, node))
        if earlier is not None and found.contains & HAS_HOLE:
            with suppress(Mismatch):
                self.unify(found, earlier)
        return self.types.setdefault(node, resolve(found))


class _OpenInference(Inference):
    """The typing rules for an expression on its own, whose scope cannot be checked."""

    def __init__(self, solver: NewNodes, root: Expr) -> None:
        definition = root if isinstance(root, Function) else Function((), root)
        super().__init__(solver.module, solver, "", definition, Sharing({}, {}))

    def infer(self, node: Expr) -> Step[Type] | Type:
        if node in self.solver.types:
            return self.solver.types[node]
        if not isinstance(node, Var):
            return self.first_use(node)
        if node.annotation is None:
            message = f"the new variable %{node.name} has no type yet; give it one with Var(name, type)"
            raise TypeCheckError(message, node.span, rule="T-Var")
        return self.solver.record(node, node.annotation)

    def bind(self, var: Var, unannotated: Type) -> Type:
        return self.solver.record(var, var.annotation or unannotated)

    def check_written(self, written: Type, at: Expr) -> None:
        """Nothing says which type parameters are in scope."""
