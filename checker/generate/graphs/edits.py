"""Edits that change which calls a graph has, and how they are connected."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ....spec.operators import Operator
from ....spec.types import TensorType
from .graph import CONSTANT, FIELD, INPUT, TUPLE, Graph, Node
from .vocabulary import Vocabulary, converted

# Gives a new graph to splice in, if there is one.
Donor: TypeAlias = Callable[[], Graph | None]


def set_attribute(call: Node, name: str, value: object) -> None:
    """None stands for the default."""
    others = {key: held for key, held in (call.attrs or {}).items() if key != name}
    call.attrs, call.pinned = others if value is None else {**others, name: value}, name


def _is_index(node: Node) -> bool:
    return (
        node.op == CONSTANT
        and node.value is not None
        and not node.value.ndim
        and node.value.dtype.kind in "iu"
    )


class PatternEditor:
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
        """The same call with other leaves, as in `a * b + a * c`, or attributes. Or a value's next part."""
        twin = node.copy()
        if node.op == FIELD:
            twin.attrs = {"index": (node.attrs or {})["index"] + 1}
            return twin
        if node.attrs and self.choices.chance(20):
            twin.attrs = None
            return twin
        indices = [at for at, each in enumerate(node.operands) if _is_index(each)]
        if indices and self.choices.chance(40):
            index = twin.operands[indices[-1]] = node.operands[indices[-1]].copy()
            index.value = converted(np.asarray(float(index.value or 0) + 1), index.tensor_type)
            return twin
        for at, operand in enumerate(node.operands):
            if self.choices.chance(55 if len(node.operands) > 1 else 75):
                twin.operands[at] = operand.copy() if operand.is_leaf else self._sibling(operand)
        return twin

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
        node, at = self.choices.pick(at_leaves if at_leaves and not self.choices.chance(40) else self.uses)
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

    def unshare(self) -> bool:
        """One use of a shared call gets a call of its own on the same operands, with other attributes."""
        counts = self.graph.use_counts()
        uses = [
            (node, at)
            for node, at in self.uses
            if node.operands[at].is_call and counts[node.operands[at]] > 1
        ]
        if not uses:
            return False
        node, at = self.choices.pick(uses)
        twin = node.operands[at] = node.operands[at].copy()
        if twin.attrs and self.choices.chance(60):
            name, other = (self.choices.pick(sorted(twin.attrs)) for _ in range(2))
            set_attribute(twin, name, twin.attrs[other])
        elif self.choices.chance(70):
            twin.attrs = None
        return True

    def share_operand(self) -> bool:
        """An operand becomes another value of the graph, which does not depend on its consumer."""
        if not self.uses:
            return False
        node, at = self.choices.pick(self.uses)
        later = {node}
        for each in self.nodes:
            if not later.isdisjoint(each.operands):
                later.add(each)
        others = [each for each in self.nodes if each not in later and each.op != TUPLE]
        old = node.operands[at]
        others.remove(old)
        alike = [each for each in others if each.op == old.op]
        if others:
            node.operands[at] = self.choices.pick(alike if alike and self.choices.chance(50) else others)
        return bool(others)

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

    def to_constants(self) -> bool:
        """One input becomes a constant, or all that are not the first operand of a call."""
        inputs = [each for each in self.leaves if each.op == INPUT]
        if inputs and self.choices.chance(50):
            inputs = [self.choices.pick(inputs)]
        else:
            inputs = [node.operands[at] for node, at in self.uses if at and node.operands[at] in inputs]
        for each in inputs:
            each.op = CONSTANT
        return bool(inputs)

    def to_inputs(self) -> bool:
        """A constant, mostly one with axes, becomes an input."""
        constants = [each for each in self.leaves if each.op == CONSTANT]
        if constants:
            leaf = self.choices.pick(constants + [each for each in constants if each.tensor_type.shape] * 2)
            leaf.op, leaf.value = INPUT, None
        return bool(constants)

    def to_scalar(self) -> bool:
        """A leaf, mostly a constant, becomes a scalar constant."""
        uses = [(node, at) for node, at in self.uses if node.operands[at].is_leaf and len(node.operands) > 1]
        if uses:
            node, at = self.choices.pick(uses + [(n, at) for n, at in uses if n.operands[at].op == CONSTANT])
            node.operands[at] = Node(CONSTANT, type=TensorType((), node.operands[at].tensor_type.dtype))
        return bool(uses)

    def repeat_operand(self) -> bool:
        """All operands of a call, or fields of a tuple, become like one of them."""
        nodes = [each for each in self.nodes if len(each.operands) > 1]
        if not nodes:
            return False
        node = self.choices.pick(nodes + [each for each in nodes if each.op == TUPLE] * 3)
        model = self.choices.pick([each for each in node.operands if each.operands] or node.operands)
        if model.op == TUPLE:
            return False
        is_same = self.choices.chance(15 if node.op == TUPLE else 50)
        node.operands = [
            model if is_same or each is model else self._sibling(model) for each in node.operands
        ]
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
        drawn = (self.vocabulary.operator([old]) for _ in range(3))
        others = [each for each in drawn if each.name != old.op]
        if not others:
            return False
        operator = min(others, key=lambda each: len(each.operands) != len(old.operands))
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

    def drop_consumers(self) -> bool:
        """One call becomes the only output."""
        outputs, self.graph.outputs = self.graph.outputs, [self.choices.pick(self.calls)]
        return self.graph.outputs != outputs

    def drop_producers(self) -> bool:
        """An input of its type takes the place of a call, and so of all that only this call used."""
        inner = [each for each in self.calls if each not in self.graph.outputs]
        if inner and isinstance((call := self.choices.pick(inner)).type, TensorType):
            self.graph.replace_uses(call, Node(INPUT, type=call.type))
            return True
        return False

    def resize_tuple(self) -> bool:
        tuples = [each for each in self.nodes if each.op == TUPLE]
        if tuples:
            fields = self.choices.pick(tuples).operands
            if len(fields) > 1 and self.choices.chance(40):
                fields.pop()
            else:
                is_parallel = fields[-1].operands and self.choices.chance(50)
                fields.append(self._sibling(fields[-1]) if is_parallel else self._companion(fields[-1]))
        return bool(tuples)

    def splice(self) -> bool:
        """Another graph's output in the place of a leaf."""
        other = self.donor() if self.donor and self.leaves else None
        if other:
            self.graph.replace_uses(self.choices.pick(self.leaves), other.outputs[0])
        return other is not None
