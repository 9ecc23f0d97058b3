"""The typing rules, one method each.

Nodes are visited in the order in which they are evaluated, so the same walk checks scope: a variable
must be bound at the point where a node that uses it is evaluated.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..errors import TypeCheckError
from ..module import Module
from ..rules import RuleRegistry
from ..sharing import Sharing
from ..syntax import (
    Call,
    Constant,
    Construct,
    ConstructorPattern,
    Expr,
    Function,
    Global,
    If,
    Let,
    Match,
    OpCall,
    Pattern,
    Projection,
    RefNew,
    RefRead,
    RefWrite,
    Tuple,
    TuplePattern,
    Var,
    pattern_vars,
)
from ..trampoline import Step
from ..types import (
    BOOL,
    DTYPE_NAMES,
    UNIT,
    DataType,
    FunctionType,
    RefType,
    TupleType,
    Type,
    substitute,
    type_of_tensor,
)
from .completeness import uncovered
from .solver import Solver
from .unify import Hole, head, open_holes, resolve
from .wellformed import check_type

rule = RuleRegistry()


class Inference:
    """Infers the types inside one global definition."""

    def __init__(
        self, module: Module, solver: Solver, name: str, definition: Function, sharing: Sharing
    ) -> None:
        self.module = module
        self.solver = solver
        self.name = name
        self.sharing = sharing
        self.definition = definition
        self.scope: set[Var] = set()
        self.visited: set[Expr] = set()
        self.well_formed: set[Type] = set()
        self.rules = rule.dispatch(self)

    def infer(self, node: Expr) -> Step[Type] | Type:
        if isinstance(node, Var):
            return self.variable(node)
        return self.solver.types[node] if node in self.visited else self.first_use(node)

    def first_use(self, node: Expr) -> Step[Type]:
        if type(node) not in self.rules:
            raise TypeCheckError(f"@{self.name} holds {node!r}, which is not an expression")
        self.visited.add(node)
        return self.solver.record(node, (yield self.rules[type(node)](node)))

    def infer_each(self, nodes: Sequence[Expr]) -> Step[list[Type]]:
        types = []
        for node in nodes:
            types.append((yield self.infer(node)))
        return types

    @rule("T-Share")
    def hoist(self, node: Expr) -> Step[list[Type]]:
        return self.infer_each(self.sharing.hoisted.get(node, ()))

    @rule("T-Var", Var)
    def variable(self, node: Var) -> Type:
        if node not in self.scope:
            message = f"%{node.name} is used in @{self.name} at a point where it is not bound"
            note = "a shared node is evaluated at its first use, or before the first block that uses it"
            raise TypeCheckError(
                message, node.span, rule="T-Var", notes=[note] if self.sharing.shared else []
            )
        return self.solver.types[node]

    @rule("T-Global", Global)
    def global_(self, node: Global, instances: list[Hole] | None = None) -> Type:
        """The global's type, with a new hole for each type parameter. Those are added to `instances`."""
        function = self.module.functions.get(node.name)
        if function is None:
            raise TypeCheckError(f"@{node.name} is not defined", node.span, rule="T-Global")
        signature = resolve(self.solver.signature(function))
        if function.type_params and any(open_holes(signature)):
            if function is self.definition:
                return signature
            message = (
                f"@{node.name} is polymorphic and mutually recursive: annotate its parameters and result"
            )
            raise TypeCheckError(message, node.span, rule="T-Global")
        holes = {name: Hole() for name in function.type_params}
        if instances is not None:
            instances += holes.values()
        return substitute(signature, holes)

    @rule("T-Const", Constant)
    def constant(self, node: Constant) -> Type:
        if node.value.dtype not in DTYPE_NAMES:
            raise TypeCheckError(f"a constant has the dtype {node.value.dtype}", node.span, rule="T-Const")
        return type_of_tensor(node.value)

    @rule("T-Let", Let)
    def let(self, node: Let) -> Step[Type]:
        var, value = node.var, node.value
        recursive = isinstance(value, Function) and value not in self.visited
        if isinstance(value, Function) and recursive:
            yield self.hoist(value)
            self.bind(var, self.solver.signature(value))
        found = yield self.infer(value)
        if not recursive:
            self.bind(var, found)
        self.solver.definitions[var] = value
        if var.annotation is not None:
            self.solver.expect(f"the value of %{var.name}", var.annotation, value, node, "T-Let")
        result: Type = yield self.infer(node.body)
        self.scope.discard(var)
        return result

    @rule("T-Fn", Function)
    def function(self, node: Function) -> Step[Type]:
        if node.type_params and node is not self.definition:
            raise TypeCheckError("only a global function can have type parameters", node.span, rule="T-Fn")
        yield self.hoist(node)
        signature = self.solver.signature(node)
        for param, declared in zip(node.params, signature.parameters, strict=True):
            self.bind(param, declared)
        if node.result_type is not None:
            self.check_written(node.result_type, node)
        yield self.infer(node.body)
        what = f"the result of @{self.name}" if node is self.definition else "the function's result"
        self.solver.expect(what, signature.result, node.body, node, "T-Fn")
        self.scope.difference_update(node.params)
        return signature

    @rule("T-Call", Call)
    def call(self, node: Call) -> Step[Type]:
        arguments = yield self.infer_each(node.args)
        instances: list[Hole] = []
        if isinstance(node.callee, Global):
            callee = self.solver.callees[node.callee] = self.global_(node.callee, instances)
        else:
            callee = head((yield self.infer(node.callee)))
        if not isinstance(callee, FunctionType):
            callee = FunctionType(arguments, Hole())
            self.solver.expect("the callee", callee, node.callee, node, "T-Call")
        what = f"@{node.callee.name}" if isinstance(node.callee, Global) else "the function"
        self.solver.expect_arguments(what, callee.parameters, node.args, node, "T-Call", instances)
        return callee.result

    @rule("T-Op", OpCall)
    def operator(self, node: OpCall) -> Step[Type]:
        if node.op not in self.module.operators:
            raise TypeCheckError(f"there is no operator {node.op}", node.span, rule="T-Op")
        operator = self.module.operators[node.op]
        operands = yield self.infer_each(node.args)

        def unknown() -> Hole | None:
            return next((hole for operand in operands for hole in open_holes(operand)), None)

        def relate() -> Type:
            return operator.result_type(operator.settings(node.attrs), tuple(map(resolve, operands)))

        return self.solver.when_known(node, unknown, relate, "T-Op")

    @rule("T-If", If)
    def if_(self, node: If) -> Step[Type]:
        yield self.infer(node.condition)
        self.solver.expect("the condition", BOOL, node.condition, node, "T-If")
        yield self.hoist(node)
        then, _ = yield self.infer_each(node.blocks())
        return self.solver.expect("the else branch, like the first,", then, node.otherwise, node, "T-If")

    @rule("T-Tuple", Tuple)
    def tuple_(self, node: Tuple) -> Step[Type]:
        return TupleType((yield self.infer_each(node.fields)))

    @rule("T-Proj", Projection)
    def projection(self, node: Projection) -> Step[Type]:
        operand = yield self.infer(node.operand)

        def unknown() -> Hole | None:
            return whole if isinstance(whole := head(operand), Hole) else None

        def select() -> Type:
            whole = head(operand)
            if not isinstance(whole, TupleType) or not 0 <= node.index < len(whole.fields):
                raise TypeCheckError(f"{resolve(whole)} has no field {node.index}", rule="T-Proj")
            return whole.fields[node.index]

        return self.solver.when_known(node, unknown, select, "T-Proj")

    @rule("T-Ref", RefNew)
    def ref_new(self, node: RefNew) -> Step[Type]:
        return RefType((yield self.infer(node.value)))

    @rule("T-Read", RefRead)
    def ref_read(self, node: RefRead) -> Step[Type]:
        return self.contents((yield self.infer(node.ref)), node, "T-Read")

    @rule("T-Write", RefWrite)
    def ref_write(self, node: RefWrite) -> Step[Type]:
        contents = self.contents((yield self.infer(node.ref)), node, "T-Write")
        yield self.infer(node.value)
        self.solver.expect("the value written", contents, node.value, node, "T-Write")
        return UNIT

    @rule("T-Con", Construct)
    def construct(self, node: Construct) -> Step[Type]:
        yield self.infer_each(node.args)
        data, fields, instances = self.constructor(node.constructor, node, "T-Con")
        self.solver.expect_arguments(node.constructor, fields, node.args, node, "T-Con", instances)
        return data

    @rule("T-Match", Match)
    def match(self, node: Match) -> Step[Type]:
        scrutinee = yield self.infer(node.scrutinee)
        yield self.hoist(node)
        result: Type = Hole()
        for clause in node.clauses:
            self.pattern(clause.pattern, scrutinee, node)
            yield self.infer(clause.body)
            result = self.solver.expect("this clause, like the first,", result, clause.body, node, "T-Match")
            self.scope.difference_update(pattern_vars(clause.pattern))
        if node.complete and (missing := uncovered(self.module, [each.pattern for each in node.clauses])):
            message = f"the match has no clause for {missing}; add one, or write match? to allow a trap"
            raise TypeCheckError(message, node.span, rule="T-Match")
        return result

    @rule("T-Pattern")
    def pattern(self, pattern: Pattern, matched: Type, node: Match) -> None:
        if isinstance(pattern, Var):
            self.solver.expect_pattern(self.bind(pattern, matched), matched, node)
        elif isinstance(pattern, TuplePattern | ConstructorPattern):
            if isinstance(pattern, TuplePattern):
                fields: Sequence[Type] = [Hole() for _ in pattern.fields]
                whole: Type = TupleType(fields)
            else:
                whole, fields, _ = self.constructor(pattern.constructor, node, "T-Pattern")
                if len(fields) != len(pattern.fields):
                    message = f"{pattern.constructor} has {len(fields)} field(s), not {len(pattern.fields)}"
                    raise TypeCheckError(message, node.span, rule="T-Pattern")
            self.solver.expect_pattern(whole, matched, node)
            for part, field in zip(pattern.fields, fields, strict=True):
                self.pattern(part, field, node)

    def bind(self, var: Var, unannotated: Type) -> Type:
        if var in self.visited:
            raise TypeCheckError(f"%{var.name} is bound twice in @{self.name}", var.span, rule="T-Var")
        self.visited.add(var)
        self.scope.add(var)
        if var.annotation is not None:
            self.check_written(var.annotation, var)
        return self.solver.record(var, var.annotation or unannotated)

    @rule("T-Type")
    def check_written(self, written: Type, at: Expr) -> None:
        if written not in self.well_formed:
            check_type(self.module, written, self.definition.type_params, at.span)
            self.well_formed.add(written)

    def constructor(self, name: str, at: Expr, rule_name: str) -> tuple[Type, Sequence[Type], list[Hole]]:
        owner = self.module.constructors.get(name)
        if owner is None:
            raise TypeCheckError(f"there is no constructor {name}", at.span, rule=rule_name)
        holes = [Hole() for _ in owner.type_params]
        data = DataType(owner.name, holes)
        return data, self.module.field_types(data, name), holes

    def contents(self, reference: Type, node: RefRead | RefWrite, rule_name: str) -> Type:
        reference = head(reference)
        if not isinstance(reference, RefType):
            reference = RefType(Hole())
            self.solver.expect("the reference", reference, node.ref, node, rule_name)
        return reference.contents
