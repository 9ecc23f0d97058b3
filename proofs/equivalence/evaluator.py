"""The interpreter's rules on symbolic values. Both sides of an unknown branch are run, and then merged."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from types import GeneratorType
from typing import Any, Final, TypeAlias

from ...interp.evaluator import Evaluator
from ...interp.values import Closure, Data, Frame, Value
from ...spec.errors import Trap
from ...spec.module import Module
from ...spec.syntax import (
    Clause,
    ConstructorPattern,
    Expr,
    Function,
    Global,
    If,
    Match,
    OpCall,
    Pattern,
    RefNew,
    Var,
)
from ...spec.trampoline import Step, run
from ...spec.types import HAS_PARAMETER, Type, TypeParameter, substitute
from .encoding import Encoding
from .logic import FALSE, TRUE, GaveUp, Term, Theory, both, choose, either, negation
from .operators import Operators
from .store import State, SymbolicStore, merge_states
from .values import Choice, UnknownData, merge, merge_all, options_of, symbolic

Action: TypeAlias = Callable[[], Any]

# Under this key, a global's frame holds the types that its type parameters stand for.
_INSTANCE: Final = Var("")


class Unreachable(Exception):
    """No input leads along the current path."""


@dataclass(frozen=True)
class Shared:
    """What the runs of both programs have in common. `sized` says that neither uses a `?`."""

    theory: Theory
    operators: Operators
    sized: bool


@dataclass(frozen=True)
class _BranchResult:
    """How a branch ended. It has no state if it never returns."""

    returns: Term
    state: State | None = None
    value: Value = None


def run_with_exceptions(step: Step[Value]) -> Value:
    """Like `trampoline.run`, but an exception passes through the waiting steps, so a branch can catch it."""
    waiting: list[Any] = [step]
    value, error = None, None
    while waiting:
        try:
            value = waiting[-1].send(value) if error is None else waiting[-1].throw(error)
            error = None
        except StopIteration as finished:
            value, error = finished.value, None
            waiting.pop()
        except Exception as raised:
            error = raised
            waiting.pop()
        else:
            if type(value) is GeneratorType:
                waiting.append(value)
                value = None
    if error is not None:
        raise error
    return value


class SymbolicEvaluator(Evaluator):
    """Runs all paths of a program.

    `path` holds the conditions of the open branches, and `branching_in` the function that each is in.
    """

    store: SymbolicStore

    def __init__(self, module: Module, shared: Shared) -> None:
        super().__init__(module)
        self.shared = shared
        self.theory = shared.theory
        self.encoding = Encoding(module, shared.theory)
        self.store = SymbolicStore(self.encoding)
        self.path: list[Term] = []
        self.branching_in: list[Function] = []
        self.current = module.main
        self._instances: dict[tuple[str, Type], Closure] = {}
        self._pattern_needs: list[Term] = []

    def require(self, condition: Term) -> None:
        """Trap unless the condition holds."""
        self.store.state.returns = both(self.store.state.returns, condition)

    def fork(self, arms: Sequence[tuple[Term, Action]]) -> Step[Value]:
        """Take the first arm whose condition holds. The last arm's condition is assumed."""
        (condition, action), rest = arms[0], arms[1:]
        if condition is TRUE or not rest:
            return (yield action())
        if condition is FALSE:
            return (yield self.fork(rest))
        before = self.store.state
        then = yield self.branch(condition, action, before.branch())
        otherwise = yield self.branch(negation(condition), partial(self.fork, rest), before.branch())
        if then.state and otherwise.state:
            state, value = (
                merge_states(condition, then.state, otherwise.state),
                merge(condition, then.value, otherwise.value),
            )
        elif then.state or otherwise.state:
            state, value = (then.state, then.value) if then.state else (otherwise.state, otherwise.value)
        else:
            raise Unreachable if then.returns is otherwise.returns is TRUE else Trap("both branches trap")
        state.returns = both(before.returns, choose(condition, then.returns, otherwise.returns))
        self.store.state = state
        return value

    def branch(self, condition: Term, action: Action, state: State) -> Step[_BranchResult]:
        """Run an action on a state of its own. The store is left as it was."""
        self.theory.seconds_left()
        before, self.store.state = self.store.state, state
        self.path.append(condition)
        self.branching_in.append(self.current)
        try:
            value = yield action()
            return _BranchResult(self.store.state.returns, self.store.state, value)
        except Trap:
            return _BranchResult(FALSE)
        except Unreachable:
            return _BranchResult(TRUE)
        finally:
            self.store.state = before
            self.path.pop()
            self.branching_in.pop()

    def eval_if(self, node: If, frame: Frame) -> Step[Value]:
        condition = symbolic((yield self.evaluate(node.condition, frame))).term
        yield self.hoist(node, frame)
        then, otherwise = (partial(self.evaluate, block, frame.enter()) for block in node.blocks())
        return (yield self.fork([(condition, then), (TRUE, otherwise)]))

    def eval_match(self, node: Match, frame: Frame) -> Step[Value]:
        value = yield self.evaluate(node.scrutinee, frame)
        yield self.hoist(node, frame)
        arms: list[tuple[Term, Action]] = []
        for clause in node.clauses:
            bindings: dict[Var, Value] = {}
            self._pattern_needs = []
            if self.matches(clause.pattern, value, bindings):
                arms.append((both(*self._pattern_needs), partial(self._clause, clause, bindings, frame)))
        if not node.complete:
            arms.append((TRUE, _no_clause))
        if not arms:
            raise Unreachable
        return (yield self.fork(arms))

    def _clause(self, clause: Clause, bindings: Mapping[Var, Value], frame: Frame) -> Step[Value] | Value:
        inner = frame.enter()
        for var, part in bindings.items():
            self.bind(var, part, inner)
        return self.evaluate(clause.body, inner)

    def matches(self, pattern: Pattern, value: Value, bindings: dict[Var, Value]) -> bool:
        """Whether the pattern can match. It does where all of `_pattern_needs` hold."""
        if isinstance(pattern, ConstructorPattern) and not isinstance(value, Data):
            fitting = [
                (both(outer, inner), data)
                for outer, option in options_of(value)
                for inner, data in (
                    self.encoding.open(option) if isinstance(option, UnknownData) else options_of(option)
                )
                if data.constructor == pattern.constructor
            ]
            if not fitting:
                return False
            self._pattern_needs.append(either(*(guard for guard, _ in fitting)))
            value = merge_all(fitting)
        return super().matches(pattern, value, bindings)

    def apply(self, function: Value, args: Sequence[Value]) -> Step[Value]:
        self.theory.seconds_left()
        if isinstance(function, Choice):
            return self.fork([(guard, partial(self.apply, each, args)) for guard, each in function.options])
        return super().apply(function, args)

    def apply_operator(self, node: OpCall, operands: Sequence[Value]) -> Value:
        self.theory.seconds_left()
        succeeds, result = self.shared.operators.apply(self.module.operators[node.op], node, operands)
        self.require(succeeds)
        return result

    def emit_event(self, node: OpCall, operands: Sequence[Value]) -> Value:
        raise GaveUp("events are not modelled")

    def check_size(self, value: Value, expected: Type, at: Expr) -> None:
        self.require(run(self.encoding.fits(value, expected)))

    def eval_ref_new(self, node: RefNew, frame: Frame) -> Step[Value]:
        cell = yield super().eval_ref_new(node, frame)
        cell.contents = self.type_in(frame, node).parts[0]
        return cell

    def eval_global(self, node: Global, frame: Frame) -> Value:
        return self.instance(node.name, self.type_in(frame, node))

    def instance(self, name: str, type_: Type) -> Closure:
        """A global at one type. There is one closure for each, so that a recursive call is recognised."""
        if (name, type_) not in self._instances:
            closure = self._instances[name, type_] = self.global_value(name)
            closure.frame[_INSTANCE] = _type_arguments(self.typing.signatures[name], type_)
        return self._instances[name, type_]

    def type_in(self, frame: Frame, node: Expr) -> Type:
        type_ = self.typing.type_of(node)
        return substitute(type_, frame[_INSTANCE]) if type_.contains & HAS_PARAMETER else type_


def _no_clause() -> None:
    raise Trap("no clause matches")


def _type_arguments(generic: Type, instance: Type) -> dict[str, Type]:
    """A type parameter that the signature does not mention stays as it is."""
    found: dict[str, Type] = {}
    pending = [(generic, instance)]
    for general, special in pending:
        if isinstance(general, TypeParameter):
            found[general.name] = special
        elif general.contains & HAS_PARAMETER:
            pending += zip(general.parts, special.parts, strict=True)
    return found
