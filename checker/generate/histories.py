"""The history of a few references: a dense run of writes and reads, under several names and in odd places.

Each write stores a value of its own and each read reaches the result, so an access that is lost, repeated,
moved, or sent to the wrong cell shows.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ...spec.syntax import Construct, Expr, Let, RefNew, RefRead, RefWrite, Tuple, Var
from ...spec.types import UNIT, FunctionType, RefType, TensorType, TypeParameter
from . import palette
from .calls import call, number
from .disguises import disguised
from .draft import Draft
from .places import Action, closure_for, in_some_place, invoked
from .reuse import spread
from .scope import Binding, Typed


class _History:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        own = palette.tensor_type(draft)
        given = [each for each in draft.scope if each.type is RefType(own) and isinstance(each.expr, Var)]
        self.contents = own if given or draft.choices.chance(20) else TensorType((), own.dtype)
        self.type = RefType(self.contents)
        self.cells = given[-2:] if draft.choices.chance(70) else []
        self.closures: list[Binding] = []
        self.marks = 0
        self.has_roles = False
        if not self.cells:
            self.allocate()

    def mark(self) -> Expr:
        """Mostly a constant that no other write stores."""
        self.marks += 1
        if self.draft.options.differentiable:
            return self.draft.expression(self.contents, self.draft.choices.pick((1, 1, 3)))
        if self.contents.shape or self.draft.choices.chance(20):
            return self.draft.expression(self.contents, 1)
        return number(10 + self.marks**2, self.contents.dtype).expr

    def cell(self, action: Action | None = None) -> Binding:
        """With roles, the first name is only ever written and the last only ever read."""
        if self.has_roles and action is not None:
            return self.cells[0 if action.type is UNIT else -1]
        return self.draft.choices.pick(self.cells)

    # What can be done to a cell

    def read(self, cell: Binding) -> Expr:
        return RefRead(self.draft.follow(cell))

    def write(self, cell: Binding) -> Expr:
        return RefWrite(self.draft.follow(cell), self.mark())

    def update(self, cell: Binding) -> Expr:
        mark = Typed(self.mark(), self.contents)
        new = call(self.draft, "subtract", mark, Typed(self.read(cell), self.contents)) or mark
        return RefWrite(self.draft.follow(cell), new.expr)

    def count(self, cell: Binding) -> Expr:
        return Let(Var(self.draft.name("u")), self.update(cell), self.read(cell))

    def action(self, hidden: int) -> Action:
        """`hidden` is the chance that it stands in an odd place."""
        choices = self.draft.choices
        access = choices.pick((self.write, self.read, self.write, self.read, self.update, self.count))
        action = Action(UNIT if access in (self.write, self.update) else self.contents, access)
        for percent in (hidden, 20):
            if not choices.chance(percent):
                break
            action = in_some_place(self.draft, action)
        return action

    # Steps

    def allocate(self) -> None:
        """Cells often start out equal."""
        equal = not self.contents.shape and self.draft.choices.chance(60)
        first = number(0, self.contents.dtype).expr if equal else self.mark()
        self.add_cell(RefNew(first))

    def add_cell(self, value: Expr) -> None:
        # A graph node may move into a closure, and a stored closure must not take in code from outside.
        as_let = "sharing" not in self.draft.features or self.draft.stored is not None
        self.cells.append(self.draft.bind(value, self.type, as_let=as_let))

    def alias(self) -> None:
        self.add_cell(disguised(self.draft, Typed(self.draft.follow(self.cell()), self.type)))

    def act(self, hidden: int) -> None:
        action = self.action(hidden)
        self.record(Typed(action.on(self.cell(action)), action.type))

    def record(self, done: Typed) -> None:
        draft = self.draft
        if done.type is not UNIT and not draft.choices.chance(10):
            draft.bind(*done, as_let=not draft.choices.chance(15)).shown = True
        elif draft.choices.chance(20):
            draft.let(Var(draft.name("u")), self.held(done))
        else:
            draft.let(Var(draft.name("u")), done.expr)

    def held(self, done: Typed) -> Expr:
        """Inside a value that nothing will use."""
        generic = [each for each in self.draft.data_types.values() if each.type_params]
        for definition in generic if self.draft.choices.chance(40) else ():
            for name, fields in definition.constructors.items():
                if len(fields) == 1 and isinstance(fields[0], TypeParameter):
                    return Construct(name, (done.expr,))
        return RefNew(done.expr) if self.draft.choices.chance(70) else Tuple((done.expr,))

    def define(self) -> None:
        captures = self.draft.choices.chance(75)
        action = self.action(35)
        closure = closure_for(self.draft, action, self.cell(action), captures=captures)
        self.closures.append(self.draft.bind(*closure, as_let=True))

    def invoke(self) -> None:
        closure = self.draft.recent(self.closures)
        callee = Typed(self.draft.follow(closure), closure.type)
        self.record(Typed(invoked(self.draft, callee, self.cell()), closure.type.parts[-1]))

    def call_outside(self) -> None:
        """A function that @main was given, which may know the cell or be handed it."""
        type_ = FunctionType(
            [self.type] * self.draft.choices.integer(0, 1), self.draft.choices.pick((UNIT, self.contents))
        )
        outside = self.draft.new_input(type_) if palette.may_cross_main(self.draft, type_) else None
        if outside is not None:
            self.record(Typed(invoked(self.draft, Typed(outside, type_), self.cell()), type_.result))

    def overwrite(self) -> None:
        """Two writes under one name, with something between them."""
        cell = self.cell(Action(UNIT, self.write))
        self.record(Typed(self.write(cell), UNIT))
        self.step()
        self.record(Typed(self.write(cell), UNIT))

    def echo(self) -> None:
        """Accesses whose nodes have several uses, so that where they are evaluated matters."""
        accesses = self.draft.choices.pick(
            ((self.count, self.count), (self.count, self.read), (self.read, self.count))
        )
        values = [Typed(access(self.cell()), self.contents) for access in accesses]
        spread(self.draft, values, lambda: self.record(Typed(self.update(self.cell()), UNIT)))

    def step(self) -> None:
        features = self.draft.features
        steps: list[Callable[[], None]] = [*[partial(self.act, 0)] * 4, *[partial(self.act, 100)] * 6]
        steps += [self.alias, self.alias, self.allocate] if len(self.cells) < 3 else []
        steps += [self.invoke] * 5 if self.closures else [self.define] * 3 * ("closures" in features)
        steps += [self.call_outside] * 2 * ("main_functions" in features)
        steps += [self.echo] * 4 * ("sharing" in features)
        self.draft.choices.pick(steps)()


def bind_history(draft: Draft, size: int) -> None:
    history, choices = _History(draft), draft.choices
    if draft.may("closures", 15):
        # Nothing but one closure ever sees the cell.
        history.define()
        history.invoke()
        history.invoke()
        history.cells[0].shown = False
        return
    if choices.chance(40):
        history.alias()
        history.has_roles = choices.chance(55)
    for _ in range(choices.integer(1, 2 + size // 3)):
        (history.overwrite if choices.chance(20) else history.step)()
    for cell in history.cells:
        cell.shown = not history.has_roles and not choices.chance(40)
    last = Action(history.contents, history.read)
    history.record(Typed(last.on(history.cell(last)), last.type))
