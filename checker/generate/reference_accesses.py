"""Runs of writes and reads of a few references, through aliases and inside other constructs.

Each write stores a value of its own and each read reaches the result, so an access that is lost, repeated,
moved, or sent to the wrong cell shows.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ...spec.syntax import Construct, Expr, Let, RefNew, RefRead, RefWrite, Tuple, Var
from ...spec.types import UNIT, FunctionType, RefType, TensorType, TypeParameter
from . import program_types
from .access_contexts import Action, closure_for, in_some_context, invoked
from .builder import Builder
from .calls import call, number
from .indirection import indirect
from .repetition import spread
from .scope import Binding, Typed


class _History:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        own = program_types.tensor_type(builder)
        given = [each for each in builder.scope if each.type is RefType(own) and isinstance(each.expr, Var)]
        self.contents = own if given or builder.choices.chance(20) else TensorType((), own.dtype)
        self.type = RefType(self.contents)
        self.cells = given[-2:] if builder.choices.chance(70) else []
        self.closures: list[Binding] = []
        self.marks = 0
        self.separates_uses = False
        if not self.cells:
            self.allocate()

    def new_value(self) -> Expr:
        """Mostly a constant that no other write stores."""
        self.marks += 1
        if self.builder.options.differentiable:
            return self.builder.expression(self.contents, self.builder.choices.pick((1, 1, 3)))
        if self.contents.shape or self.builder.choices.chance(20):
            return self.builder.expression(self.contents, 1)
        return number(10 + self.marks**2, self.contents.dtype).expr

    def cell(self, action: Action | None = None) -> Binding:
        """With `separates_uses`, the first alias is only written and the last is only read."""
        if self.separates_uses and action is not None:
            return self.cells[0 if action.type is UNIT else -1]
        return self.builder.choices.pick(self.cells)

    # What can be done to a cell

    def read(self, cell: Binding) -> Expr:
        return RefRead(self.builder.follow(cell))

    def write(self, cell: Binding) -> Expr:
        return RefWrite(self.builder.follow(cell), self.new_value())

    def update(self, cell: Binding) -> Expr:
        mark = Typed(self.new_value(), self.contents)
        new = call(self.builder, "subtract", mark, Typed(self.read(cell), self.contents)) or mark
        return RefWrite(self.builder.follow(cell), new.expr)

    def count(self, cell: Binding) -> Expr:
        return Let(Var(self.builder.name("u")), self.update(cell), self.read(cell))

    def action(self, hidden: int) -> Action:
        """A read or a write. `hidden` is the chance that it is inside another construct."""
        choices = self.builder.choices
        access = choices.pick((self.write, self.read, self.write, self.read, self.update, self.count))
        action = Action(UNIT if access in (self.write, self.update) else self.contents, access)
        for percent in (hidden, 20):
            if not choices.chance(percent):
                break
            action = in_some_context(self.builder, action)
        return action

    # Steps

    def allocate(self) -> None:
        """Add a reference, often with the same contents as the others."""
        equal = not self.contents.shape and self.builder.choices.chance(60)
        first = number(0, self.contents.dtype).expr if equal else self.new_value()
        self.add_cell(RefNew(first))

    def add_cell(self, value: Expr) -> None:
        # A graph node may move into a closure, and a stored closure must not take in code from outside.
        as_let = "sharing" not in self.builder.features or self.builder.stored is not None
        self.cells.append(self.builder.bind(value, self.type, as_let=as_let))

    def alias(self) -> None:
        self.add_cell(indirect(self.builder, Typed(self.builder.follow(self.cell()), self.type)))

    def act(self, hidden: int) -> None:
        action = self.action(hidden)
        self.record(Typed(action.on(self.cell(action)), action.type))

    def record(self, done: Typed) -> None:
        builder = self.builder
        if done.type is not UNIT and not builder.choices.chance(10):
            builder.bind(*done, as_let=not builder.choices.chance(15)).shown = True
        elif builder.choices.chance(20):
            builder.let(Var(builder.name("u")), self.held(done))
        else:
            builder.let(Var(builder.name("u")), done.expr)

    def held(self, done: Typed) -> Expr:
        """The access inside a value that nothing will use."""
        generic = [each for each in self.builder.data_types.values() if each.type_params]
        for definition in generic if self.builder.choices.chance(40) else ():
            for name, fields in definition.constructors.items():
                if len(fields) == 1 and isinstance(fields[0], TypeParameter):
                    return Construct(name, (done.expr,))
        return RefNew(done.expr) if self.builder.choices.chance(70) else Tuple((done.expr,))

    def define(self) -> None:
        captures = self.builder.choices.chance(75)
        action = self.action(35)
        closure = closure_for(self.builder, action, self.cell(action), captures=captures)
        self.closures.append(self.builder.bind(*closure, as_let=True))

    def invoke(self) -> None:
        closure = self.builder.recent(self.closures)
        callee = Typed(self.builder.follow(closure), closure.type)
        self.record(Typed(invoked(self.builder, callee, self.cell()), closure.type.parts[-1]))

    def call_outside(self) -> None:
        """A function that @main was given, which may know the cell or be handed it."""
        type_ = FunctionType(
            [self.type] * self.builder.choices.integer(0, 1), self.builder.choices.pick((UNIT, self.contents))
        )
        outside = self.builder.new_input(type_) if program_types.may_cross_main(self.builder, type_) else None
        if outside is not None:
            self.record(Typed(invoked(self.builder, Typed(outside, type_), self.cell()), type_.result))

    def overwrite(self) -> None:
        """Two writes under one name, with something between them."""
        cell = self.cell(Action(UNIT, self.write))
        self.record(Typed(self.write(cell), UNIT))
        self.step()
        self.record(Typed(self.write(cell), UNIT))

    def shared_accesses(self) -> None:
        """Accesses whose nodes have several uses, so that where they are evaluated matters."""
        accesses = self.builder.choices.pick(
            ((self.count, self.count), (self.count, self.read), (self.read, self.count))
        )
        values = [Typed(access(self.cell()), self.contents) for access in accesses]
        spread(self.builder, values, lambda: self.record(Typed(self.update(self.cell()), UNIT)))

    def step(self) -> None:
        features = self.builder.features
        steps: list[Callable[[], None]] = [*[partial(self.act, 0)] * 4, *[partial(self.act, 100)] * 6]
        steps += [self.alias, self.alias, self.allocate] if len(self.cells) < 3 else []
        steps += [self.invoke] * 5 if self.closures else [self.define] * 3 * ("closures" in features)
        steps += [self.call_outside] * 2 * ("main_functions" in features)
        steps += [self.shared_accesses] * 4 * ("sharing" in features)
        self.builder.choices.pick(steps)()


def bind_history(builder: Builder, size: int) -> None:
    history, choices = _History(builder), builder.choices
    if builder.may("closures", 15):
        # Nothing but one closure ever sees the cell.
        history.define()
        history.invoke()
        history.invoke()
        history.cells[0].shown = False
        return
    if choices.chance(40):
        history.alias()
        history.separates_uses = choices.chance(55)
    for _ in range(choices.integer(1, 2 + size // 3)):
        (history.overwrite if choices.chance(20) else history.step)()
    for cell in history.cells:
        cell.shown = not history.separates_uses and not choices.chance(40)
    last = Action(history.contents, history.read)
    history.record(Typed(last.on(history.cell(last)), last.type))
