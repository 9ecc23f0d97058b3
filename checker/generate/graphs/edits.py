"""Edits of a graph: those that grow a pattern of calls, and those that vary one detail of it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from ....spec.operators import Operator
from ....spec.operators.attributes import REQUIRED
from ....spec.types import DTYPES, TensorType
from .graph import CONSTANT, FIELD, INPUT, TUPLE, Graph, Node
from .vocabulary import Vocabulary

# Gives a new graph to splice in, if there is one.
Donor: TypeAlias = Callable[[], Graph | None]


class Editor:
    """Each edit changes the graph in place, and is false if it found nothing to change."""

    def __init__(self, graph: Graph, vocabulary: Vocabulary, donor: Donor | None = None) -> None:
        self.graph = graph
        self.vocabulary = vocabulary
        self.choices = vocabulary.choices
        self.donor = donor
        self.nodes = graph.nodes()
        self.calls = [each for each in self.nodes if each.is_call]
        self.leaves = [each for each in self.nodes if each.is_leaf]
        # Each use of a tensor, as its consumer and its position there.
        self.uses = [
            (node, at)
            for node in self.nodes
            for at, each in enumerate(node.operands)
            if node.op != FIELD and each.op != TUPLE
        ]

    def _operator_of(self, call: Node) -> Operator:
        return self.vocabulary.options.usable_operators[call.op]

    def new_call(self, operator: Operator, given: Node | None = None) -> Node:
        """A call that uses `given`, mostly as its first operand. The others are leaves, or related to it."""
        count = len(operator.operands)
        position = self.choices.integer(0, count - 1) if count > 1 and self.choices.chance(40) else 0
        operands = []
        for at, declared in enumerate(operator.operands):
            own = given if given and at == position else self._companion(given, is_first=not at)
            if declared.is_tuple and isinstance(own.type, TensorType | None):
                fields = [own, *(self._companion(own) for _ in range(self.choices.pick((1, 1, 2, 0))))]
                own = Node(TUPLE, fields[::-1] if self.choices.chance(30) else fields)
            operands.append(own)
        return Node(operator.name, operands)

    def _companion(self, given: Node | None, *, is_first: bool = False) -> Node:
        """An operand to stand beside `given`: a new leaf, one of its own operands, or a call like it."""
        roll = self.choices.integer(0, 9)
        if given and roll >= 8:
            return self.choices.pick([each for each in Graph([given]).nodes() if each.op != TUPLE])
        if given and roll >= 6 and given.operands:
            return self._sibling(given)
        return Node(CONSTANT if self.choices.chance(15 if is_first else 50) else INPUT)

    def _sibling(self, node: Node) -> Node:
        """The same call with some new leaves, as in `a * b + a * c`, or another field of the same tuple."""
        twin = node.copy()
        if node.op == FIELD:
            twin.attrs = {"index": (node.attrs or {})["index"] + 1}
            return twin
        for at, operand in enumerate(node.operands):
            if self.choices.chance(55 if len(node.operands) > 1 else 75):
                twin.operands[at] = operand.copy() if operand.is_leaf else self._sibling(operand)
        return twin

    # Edits of the pattern

    def add_consumer(self) -> bool:
        """A call on an output, or on any value beside the outputs."""
        operator, is_beside = self.vocabulary.operator(self.calls), self.choices.chance(15)
        if not operator.operands:
            return False
        if is_beside:
            value = self.choices.pick([each for each in self.nodes if each.op != TUPLE])
            self.graph.outputs.append(self.new_call(operator, value))
        else:
            at = self.choices.integer(0, len(self.graph.outputs) - 1)
            self.graph.outputs[at] = self.new_call(operator, self.graph.outputs[at])
        return True

    def add_producer(self) -> bool:
        """A call between an operand and its consumer. The operand is mostly a leaf."""
        at_leaves = [(node, at) for node, at in self.uses if node.operands[at].is_leaf]
        if not self.uses:
            return False
        node, at = self.choices.pick(at_leaves if at_leaves and not self.choices.chance(20) else self.uses)
        operand = node.operands[at]
        if operand.op == CONSTANT and self.choices.chance(60):
            operand = Node(INPUT, type=node.type if isinstance(node.type, TensorType) else None)
        elif operand.is_leaf and operand.tensor_type.dtype == "bool" and self.choices.chance(70):
            # A condition mostly compares the values that it chooses between.
            operand = self.choices.pick(self.leaves)
        node.operands[at] = self.new_call(self.vocabulary.operator(self.calls), operand)
        return True

    def add_sibling(self) -> bool:
        """One operand of a call becomes like another, or a call gets a parallel one among the outputs."""
        pairs = [
            (node, at) for node, at in self.uses if len(node.operands) > 1 and node.operands[at].operands
        ]
        if not pairs or self.choices.chance(20):
            self.graph.outputs.append(self._sibling(self.choices.pick(self.calls)))
            return True
        node, at = self.choices.pick(pairs)
        other = self.choices.pick([each for each in range(len(node.operands)) if each != at])
        node.operands[other] = self._sibling(node.operands[at])
        return True

    def share_operand(self) -> bool:
        """An operand becomes another value of the graph that does not depend on its consumer."""
        if not self.uses:
            return False
        node, at = self.choices.pick(self.uses)
        later = {node}
        for each in self.nodes:
            if not later.isdisjoint(each.operands):
                later.add(each)
        others = [each for each in self.nodes if each not in later and each.op != TUPLE]
        inputs = [each for each in others if each.op == INPUT]
        old, node.operands[at] = (
            node.operands[at],
            self.choices.pick(inputs if inputs and self.choices.chance(50) else others),
        )
        return old is not node.operands[at]

    def new_leaf(self) -> bool:
        """An operand becomes an input or a constant of its own."""
        if not self.uses:
            return False
        node, at = self.choices.pick(self.uses)
        old = node.operands[at]
        is_constant = (old.op == INPUT and not self.choices.chance(20)) or (
            not old.is_leaf and self.choices.chance(40)
        )
        type_ = old.type if isinstance(old.type, TensorType) else None
        if type_ and is_constant and self.choices.chance(50):
            type_ = TensorType((), type_.dtype)
        node.operands[at] = Node(CONSTANT if is_constant else INPUT, type=type_)
        return True

    def swap_operands(self) -> bool:
        nodes = [
            each
            for each in self.nodes
            if len(each.operands) > 1 and all(one.op != TUPLE for one in each.operands)
        ]
        if nodes:
            operands = self.choices.pick(nodes).operands
            at = self.choices.integer(0, len(operands) - 2)
            operands[at : at + 2] = operands[at + 1], operands[at]
        return bool(nodes)

    def replace_operator(self) -> bool:
        """Another operator on the same operands, as far as it takes them."""
        old = self.choices.pick(self.calls)
        operator = self.vocabulary.operator([old])
        if operator.name == old.op:
            return False
        for call in [each for each in self.calls if each.op == old.op] if self.choices.chance(30) else [old]:
            new = self.new_call(operator)
            for at, (operand, declared) in enumerate(zip(call.operands, operator.operands, strict=False)):
                if (operand.op == TUPLE) == declared.is_tuple:
                    new.operands[at] = operand
            if call.attrs and set(call.attrs) <= {each.name for each in operator.attributes}:
                new.attrs = call.attrs
            call.op, call.operands, call.attrs = new.op, new.operands, new.attrs
        return True

    def remove_call(self) -> bool:
        call = self.choices.pick(self.calls)
        if call.operands and (operand := self.choices.pick(call.operands)).op != TUPLE:
            self.graph.replace_uses(call, operand)
            return True
        return False

    def resize_tuple(self) -> bool:
        tuples = [each for each in self.nodes if each.op == TUPLE]
        if tuples:
            fields = self.choices.pick(tuples).operands
            if len(fields) > 1 and self.choices.chance(40):
                fields.pop()
            else:
                fields.append(self._companion(fields[-1]))
        return bool(tuples)

    def splice(self) -> bool:
        """Another graph's output in the place of a leaf."""
        other = self.donor() if self.donor and self.leaves else None
        if other:
            self.graph.replace_uses(self.choices.pick(self.leaves), other.outputs[0])
        return other is not None

    # Edits of a detail

    def change_attribute(self) -> bool:
        """A new value or the default, sometimes in every call that had the same value."""
        calls = [each for each in self.calls if self._operator_of(each).attributes]
        if not calls:
            return False
        call = self.choices.pick(calls)
        attribute = self.choices.pick(self._operator_of(call).attributes)
        name, old = attribute.name, call.attrs or {}
        first = call.operands[0].type if call.operands else None
        tensor = first.parts[0] if first and first.parts else first
        resets = name in old and attribute.default is not REQUIRED and self.choices.chance(30)
        value = (
            None if resets else self.vocabulary.attribute(attribute, getattr(tensor, "rank", 1), self.nodes)
        )
        if isinstance(value, tuple) and isinstance(old.get(name), tuple) and self.choices.chance(40):
            value = self._with_one_element_of(old[name], value)
        alike = [
            each for each in calls if each.op == call.op and (each.attrs or {}).get(name) == old.get(name)
        ]
        for each in alike if len(alike) > 1 and self.choices.chance(50) else [call]:
            others = {key: held for key, held in (each.attrs or {}).items() if key != name}
            each.attrs, each.pinned = others if value is None else {**others, name: value}, True
        return call.attrs != old

    def _with_one_element_of(self, old: tuple[object, ...], new: tuple[object, ...]) -> tuple[object, ...]:
        """The old list with one element from the new one or from itself, or with some zeros."""
        if not old:
            return new
        at = self.choices.integer(0, len(old) - 1)
        zero = (0,) * len(inner) if isinstance(inner := old[at], tuple) else 0
        if self.choices.chance(30):
            return (*[zero] * at, *old[at:])
        return (*old[:at], self.choices.pick((zero, self.choices.pick((*new, *old)))), *old[at + 1 :])

    def redraw_attributes(self) -> bool:
        calls = [each for each in self.calls if self._operator_of(each).attributes]
        if calls:
            call = self.choices.pick(calls)
            call.attrs = None
            for leaf in call.operands[1:]:
                leaf.type = None if leaf.is_leaf else leaf.type
        return bool(calls)

    def change_constant(self) -> bool:
        """New elements, or one element that differs from the rest."""
        constants = [each for each in self.leaves if each.value is not None]
        if not constants:
            return False
        constant = self.choices.pick(constants)
        old, new = constant.value, self.vocabulary.constant(constant.tensor_type, self.nodes)
        assert old is not None
        if old.size > 1 and self.choices.chance(25):
            new, last = old.copy(), new.flat[-1]
            new.flat[-1] = last
        alike = [
            each for each in constants if each.value is not None and each.value.tobytes() == old.tobytes()
        ]
        for each in alike if len(alike) > 1 and self.choices.chance(50) else [constant]:
            each.value = new
        return new.tobytes() != old.tobytes()

    def change_one_shape(self) -> bool:
        if not self.leaves:
            return False
        leaf, model = self.choices.pick(self.leaves), self.choices.pick(self.leaves)
        old = leaf.tensor_type
        shape = (leaf if self.choices.chance(60) else model).tensor_type.shape
        if shape == old.shape or self.choices.chance(50):
            shape = self.vocabulary.nearby_shape(shape)
        leaf.type, leaf.pinned = TensorType(shape, old.dtype), True
        if leaf.op == CONSTANT and self.choices.chance(60):
            leaf.value = None
        return shape != old.shape

    def change_all_shapes(self) -> bool:
        """All sizes equal, one size replaced everywhere, or another shape for all leaves that have one."""
        if not self.leaves:
            return False
        old = self.choices.pick(self.leaves).tensor_type.shape
        size, new = self.vocabulary.size(), self.vocabulary.shape()
        replaced = self.choices.pick(old or (1,))
        change: Callable[[tuple[int, ...]], tuple[int, ...]] = self.choices.pick(
            (
                lambda shape: new if shape == old else shape,
                lambda shape: new if shape == old else shape,
                lambda shape: tuple(each if each == 1 else max(size, 2) for each in shape),
                lambda shape: (max(size, 2),) * len(shape),
                lambda shape: tuple(size if each == replaced else each for each in shape),
                lambda shape: (size, *shape) if len(shape) == len(old) else shape,
                lambda shape: shape[1:] if len(shape) == len(old) else shape,
            )
        )
        for leaf in self.leaves:
            leaf.type = TensorType(change(leaf.tensor_type.shape), leaf.tensor_type.dtype)
        return True

    def change_dtype(self) -> bool:
        if not self.leaves:
            return False
        old, new = (
            self.choices.pick(self.leaves).tensor_type.dtype,
            self.vocabulary.dtype(DTYPES, usual=False),
        )
        for leaf in self.leaves:
            if new and leaf.tensor_type.dtype == old:
                leaf.type = TensorType(leaf.tensor_type.shape, new)
        return new != old

    def return_intermediate(self) -> bool:
        """A value inside the pattern gets a user outside it, or the graph goes back to one output."""
        inner = [each for each in self.calls if each not in self.graph.outputs]
        if len(self.graph.outputs) > 1:
            self.graph.outputs = [self.choices.pick(self.graph.outputs)]
        elif inner:
            self.graph.outputs.append(self.choices.pick(inner))
        return bool(inner)

    def toggle_lets(self) -> bool:
        self.graph.uses_lets = not self.graph.uses_lets
        return True
