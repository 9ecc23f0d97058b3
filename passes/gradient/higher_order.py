"""Reverse mode over the whole language, with references and a backpropagator.

The backpropagator is a reference to a closure. Each run of operator calls puts in a new closure, which
passes adjoints from the run's results to its inputs and then calls the closure that it replaced.

A variable that cannot depend on a differentiated parameter is passive: it keeps its source
representation, and gets no code.
"""

from __future__ import annotations

from dataclasses import replace

from ...spec.errors import Unsupported
from ...spec.module import Module
from ...spec.syntax import (
    Call,
    Clause,
    Constant,
    Construct,
    ConstructorPattern,
    Expr,
    Function,
    Global,
    If,
    Match,
    Pattern,
    RefNew,
    TuplePattern,
    Var,
    map_pattern_vars,
)
from ...spec.trampoline import Step, run
from ...spec.types import HAS_PARAMETER, UNIT, FunctionType, RefType, Type
from ..blocks import Binding, LetList, type_of, unroll
from ..def_use import DefUse
from .context import Context, global_as_closure, is_tensor_tree
from .duals import Duals
from .request import Request
from .sweep import Adjoint, Sweep, is_straight
from .traversal import Arithmetic

BACKPROPAGATOR = RefType(FunctionType([], UNIT))


class HigherOrder:
    """Translates one global. A passive variable is in `primals` only; an active one of tensors, in both."""

    sweep_class = Sweep

    def __init__(self, duals: Duals, def_use: DefUse, backpropagator: Var) -> None:
        self.duals = duals
        self.context = duals.context
        self.def_use = def_use
        self.backpropagator = backpropagator
        self.primals: dict[Expr, Expr] = {}
        self.translated: dict[Expr, Expr] = {}
        self.active: set[Expr] = set()
        self.result_of_main: Expr | None = None

    @classmethod
    def differentiate(cls, lowered: Module, request: Request) -> Module:
        duals, out, nothing = Duals(Arithmetic(Context(lowered))), LetList(), LetList()
        backpropagator = out.ref(out.function([], nothing, nothing.pack([])), "backpropagator")
        return duals.context.module(cls(duals, DefUse(lowered), backpropagator).main(request, out))

    def main(self, request: Request, out: LetList) -> Function:
        main, duals = self.context.source.main, self.duals
        wrt = [main.params[index] for index in request.wrt]
        self.primals.update({param: param for param in main.params})
        for param in wrt:
            self.define(param, duals.lift(out, type_of(param), param), out)
        assert main.result_type is not None
        self.result_of_main = unroll(main.body)[1]
        dual = run(self.splice(main.body, out))
        result = out.coerce(duals.value(out, main.result_type, dual), main.result_type)
        upstream = (Var("upstream", main.result_type),) if request.upstream else ()
        seed = upstream[0] if upstream else duals.arithmetic.ones(out, main.result_type, result)
        duals.accumulate(out, main.result_type, dual, seed)
        out.call(out.read(self.backpropagator))
        gradients = out.pack([duals.adjoint(out, type_of(param), self.dual(param, out)) for param in wrt])
        both = out.pack([result, gradients])
        return Function(main.params + upstream, out.finish(both), type_of(both), main.type_params)

    def primal(self, atom: Expr) -> Expr:
        return atom if isinstance(atom, Constant | Global) else self.primals[atom]

    def dual(self, atom: Expr, out: LetList) -> Expr:
        """The atom's dual. A passive value gets adjoint cells that nothing will read."""
        if atom in self.translated:
            return self.translated[atom]
        source = type_of(atom)
        if self.context.is_opaque(source) and self.context.has_floats(source):
            message = (
                f"cannot differentiate through a function or reference from outside @main, of type {source}"
            )
            raise Unsupported(message, atom.span)
        return self.duals.lift(out, source, self.primal(atom))

    def define(self, var: Var, dual: Expr, out: LetList) -> None:
        source = type_of(var)
        if is_tensor_tree(source):
            self.primals[var] = self.duals.value(out, source, dual)
            if not self.context.has_floats(source):
                return
        self.translated[var] = dual
        self.active.add(var)

    def declare(self, var: Var, out: LetList) -> Var:
        dual = Var(var.name, self.duals.type(type_of(var)))
        self.define(var, dual, out)
        return dual

    def splice(self, block: Expr, out: LetList) -> Step[Expr]:
        """Append the translation of a block to `out`, and give the dual of its result."""
        bindings, result = unroll(block)
        run_of_calls: list[Binding] = []
        for var, value in bindings:
            if self.is_passive(var, value) or _is_arithmetic(var, value):
                self.copy(var, value, out)
                run_of_calls.append((var, value))
            else:
                self.record(run_of_calls, out)
                run_of_calls = []
                yield self.translate(var, value, out)
        self.record(run_of_calls, out)
        return self.dual(result, out)

    def is_passive(self, var: Var, value: Expr) -> bool:
        """New closures and references are never passive, since an active value may reach them later."""
        if isinstance(value, Function | Global | RefNew | If | Match) or value in self.active:
            return False
        if any(operand in self.active for operand in value.operands()):
            return False
        if isinstance(value, Construct) or (isinstance(value, Call) and isinstance(value.callee, Global)):
            made = type_of(var)
            return self.context.is_regular(made) and not (
                self.context.is_opaque(made) or made.contains & HAS_PARAMETER
            )
        return True

    def copy(self, var: Var, value: Expr, out: LetList) -> None:
        """Emit the source's operation unchanged, on primal values."""
        operands = (value,) if isinstance(value, Var | Constant) else value.operands()
        primals = [self.primal(operand) for operand in operands]
        copied = primals[0] if isinstance(value, Var | Constant) else value.with_children(primals)
        self.primals[var] = out.bind(copied, type_of(var), var.name)
        if self.context.has_floats(type_of(var)) and any(operand in self.active for operand in operands):
            self.active.add(var)

    def record(self, bindings: list[Binding], out: LetList) -> None:
        """Give duals to the outputs of a run of calls, and put its reverse sweep on the backpropagator."""
        inside = {value for _, value in bindings if is_straight(value)}
        results = [
            var
            for var, _ in bindings
            if var in self.active and any(use.user not in inside for use in self.def_use.uses[var])
        ]
        if not results:
            return
        body = LetList()
        sweep = self.sweep_class(self.duals.arithmetic, self.def_use, body, self.active, self.primal)
        for var in results:
            self.translated[var] = self.duals.lift(out, type_of(var), self.primals[var])
            add = sweep.seed if var is self.result_of_main else sweep.accumulate
            add(var, self.duals.adjoint(body, type_of(var), self.translated[var]))
        sweep.run(bindings)
        for source, adjoint in sweep.adjoints.items():
            self.pass_back(adjoint, self.translated[source], type_of(source), body)
        previous = out.read(self.backpropagator)
        out.write(self.backpropagator, out.function([], body, body.call(previous)))

    def pass_back(self, adjoint: Adjoint, dual: Expr, source: Type, out: LetList) -> None:
        if isinstance(adjoint, Expr):
            self.duals.accumulate(out, source, dual, adjoint)
        else:
            for index, part in adjoint.items():
                self.pass_back(part, out.field(dual, index), source.parts[index], out)

    def translate(self, var: Var, value: Expr, out: LetList) -> Step[None]:
        """Emit the same operation as the source's, on duals."""
        dual = Var(var.name, self.duals.type(type_of(var)))
        if isinstance(value, Function):
            self.define(var, dual, out)
            out.append(dual, (yield self.function(value)))
            return
        if isinstance(value, Global):
            out.append(dual, global_as_closure(self.dual_global(value), type_of(dual), self.backpropagator))
        elif isinstance(value, If | Match):
            out.append(dual, (yield self.branches(value, out)))
        else:
            out.append(dual, self.operation(value, out))
        self.define(var, dual, out)

    def operation(self, value: Expr, out: LetList) -> Expr:
        if isinstance(value, Var):
            return self.dual(value, out)
        if isinstance(value, Call) and isinstance(value.callee, Global):
            args = (self.dual(arg, out) for arg in value.args)
            return Call(self.dual_global(value.callee), (self.backpropagator, *args))
        operands = tuple(self.dual(operand, out) for operand in value.operands())
        if isinstance(value, Construct):
            return Construct(self.duals.constructor(value.constructor), operands)
        return value.with_children(operands)

    def function(self, source: Function) -> Step[Function]:
        body = LetList()
        params = tuple(self.declare(param, body) for param in source.params)
        result = yield self.splice(source.body, body)
        assert source.result_type is not None
        return Function(params, body.finish(result), self.duals.type(source.result_type), source.type_params)

    def dual_global(self, source: Global) -> Global:
        """A global cannot capture the backpropagator, so it takes it as a parameter."""

        def make() -> Function:
            backpropagator = Var("backpropagator", BACKPROPAGATOR)
            inner = type(self)(self.duals, self.def_use, backpropagator)
            function: Function = run(inner.function(self.context.source.functions[source.name]))
            return replace(function, params=(backpropagator, *function.params))

        return self.context.request(source.name, f"{source.name}_dual", make)

    def branches(self, node: If | Match, out: LetList) -> Step[Expr]:
        bodies = [LetList() for _ in node.blocks()]
        if isinstance(node, Match):
            node, chosen_by = self.open_patterns(node, bodies)
        else:
            chosen_by = self.primal(node.condition)
        blocks = []
        for block, body in zip(node.blocks(), bodies, strict=True):
            blocks.append(body.finish((yield self.splice(block, body))))
        return node.with_children([chosen_by, *blocks])

    def open_patterns(self, node: Match, bodies: list[LetList]) -> tuple[Match, Expr]:
        """The match with new patterns, and its new scrutinee. The parts of a passive value are passive."""
        if node.scrutinee in self.active:
            scrutinee = self.translated[node.scrutinee]
            patterns = [
                self.dual_pattern(each.pattern, body) for each, body in zip(node.clauses, bodies, strict=True)
            ]
        else:
            scrutinee = self.primal(node.scrutinee)
            patterns = [map_pattern_vars(each.pattern, self.declare_passive) for each in node.clauses]
        clauses = tuple(Clause(*pair) for pair in zip(patterns, node.blocks(), strict=True))
        return replace(node, clauses=clauses), scrutinee

    def declare_passive(self, var: Var) -> Var:
        renamed = self.primals[var] = Var(var.name, var.annotation)
        return renamed

    def dual_pattern(self, pattern: Pattern, body: LetList) -> Pattern:
        if isinstance(pattern, Var):
            return self.declare(pattern, body)
        if not isinstance(pattern, TuplePattern | ConstructorPattern):
            return pattern
        fields = tuple(self.dual_pattern(part, body) for part in pattern.fields)
        if isinstance(pattern, TuplePattern):
            return TuplePattern(fields)
        return ConstructorPattern(self.duals.constructor(pattern.constructor), fields)


def _is_arithmetic(var: Var, value: Expr) -> bool:
    return is_straight(value) and all(is_tensor_tree(type_of(each)) for each in (var, *value.operands()))
