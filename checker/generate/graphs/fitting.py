"""Make an edited graph well-typed again, changing as few of its leaves and attributes as possible."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, Final, TypeAlias

from ....spec.errors import LimitError, TypeCheckError
from ....spec.operators import Operator
from ....spec.operators.attributes import REQUIRED
from ....spec.operators.definition import Settings
from ....spec.operators.drawing import NoCall, draw_call
from ....spec.types import TensorType, TupleType, Type
from ..domains import constant_in_domain, constant_that_cannot_trap, is_restricted
from .graph import CONSTANT, FIELD, MAX_CALLS, TUPLE, Graph, Node
from .vocabulary import Vocabulary, converted

MAX_ELEMENTS: Final = 400

_DRAWS: Final = 3

# A type for each tensor that a call takes, and the call's attributes.
_Proposal: TypeAlias = tuple[Sequence[Type | None], dict[str, Any]]


def fit(graph: Graph, vocabulary: Vocabulary) -> bool:
    """Give every node a type, in place. False if some call cannot take its operands."""
    nodes = graph.nodes()
    calls = [node for node in nodes if node.is_call]
    if not 0 < len(calls) <= MAX_CALLS or any(each.is_leaf for each in graph.outputs):
        return False
    fitter = _Fitter(nodes, vocabulary)
    return all(
        fitter.fit_field(each) if each.op == FIELD else fitter.fit_call(each)
        for each in nodes
        if each.is_call or each.op == FIELD
    )


def _members(operand: Node) -> list[Node]:
    return operand.operands if operand.op == TUPLE else [operand]


class _Fitter:
    """Goes from the inputs to the outputs. A leaf gets its type at the first call that uses it."""

    def __init__(self, nodes: list[Node], vocabulary: Vocabulary) -> None:
        self.nodes = nodes
        self.vocabulary = vocabulary
        self.choices = vocabulary.choices
        self.options = vocabulary.options
        self.settled = {node for node in nodes if node.is_leaf and node.pinned}

    def fit_field(self, node: Node) -> bool:
        whole = node.operands[0].type
        if not isinstance(whole, TupleType) or not whole.fields:
            return False
        index = (node.attrs or {})["index"] % len(whole.fields)
        node.attrs, node.type = {"index": index}, whole.fields[index]
        self.settled.add(node)
        return True

    def fit_call(self, node: Node) -> bool:
        operator = self.options.usable_operators[node.op]
        for operand in node.operands:
            if operand.op == TUPLE:
                operand.operands = [self._as_tensor(each) for each in operand.operands]
        node.operands = [
            operand if declared.is_tuple else self._as_tensor(operand)
            for operand, declared in zip(node.operands, operator.operands, strict=True)
        ]
        tensors = [each for operand in node.operands for each in _members(operand)]
        for proposed, attrs in self._proposals(node, operator, tensors):
            chosen: dict[Node, Type | None] = {}
            for tensor, type_ in zip(tensors, proposed, strict=True):
                chosen.setdefault(tensor, tensor.type if tensor in self.settled else type_)
            if self._accept(node, operator, chosen, attrs):
                return True
        return False

    def _as_tensor(self, operand: Node) -> Node:
        """The operand, or one of its fields if it has turned out to be a tuple."""
        if not operand.is_call or not isinstance(operand.type, TupleType) or not operand.type.fields:
            return operand
        index = self.choices.integer(0, len(operand.type.fields) - 1) if self.choices.chance(40) else 0
        field = Node(FIELD, [operand], {"index": index}, operand.type.fields[index])
        self.settled.add(field)
        return field

    # Proposals, from the least change to the most

    def _proposals(self, node: Node, operator: Operator, tensors: list[Node]) -> Iterator[_Proposal]:
        preferred = [each.type for each in tensors]
        if node.attrs is not None:
            yield preferred, node.attrs
        model = self._model(operator, tensors)
        dtypes = [
            declared.dtypes
            for declared, each in zip(operator.operands, node.operands, strict=True)
            for _ in _members(each)
        ]
        if model and (node.attrs is not None or not operator.attributes):
            for keeps_shapes in (True, False):
                yield self._like(model, tensors, dtypes, keeps_shapes=keeps_shapes), node.attrs or {}
        for attempt in range(_DRAWS):
            drawn = self._draw(node, operator, tensors, model, attempt)
            if drawn is None:
                continue
            types, attrs = drawn
            for each in [node.attrs or {}] if node.pinned else self._attribute_sets(node, operator, attrs):
                if all(preferred):
                    yield preferred, each
                elif model and self.choices.chance(30):
                    yield self._like(model, tensors, dtypes, keeps_shapes=True), each
                yield types, each

    def _model(self, operator: Operator, tensors: list[Node]) -> TensorType | None:
        """The type that the free operands should go with: a settled operand's, or else a preferred one."""
        for tensor in sorted(tensors, key=lambda each: each not in self.settled):
            if isinstance(tensor.type, TensorType):
                return tensor.type
        dtype = (
            self.vocabulary.dtype(
                operator.operands[-1].dtypes if operator.traits.elementwise else operator.operands[0].dtypes
            )
            if tensors
            else None
        )
        return TensorType(self.vocabulary.shape(), dtype) if dtype else None

    def _like(
        self, model: TensorType, tensors: list[Node], dtypes: list[tuple[str, ...]], *, keeps_shapes: bool
    ) -> list[Type | None]:
        """The model's dtype for each operand that takes it, with the operand's own shape or the model's."""
        types: list[Type | None] = []
        for tensor, among in zip(tensors, dtypes, strict=True):
            old = tensor.type if isinstance(tensor.type, TensorType) else None
            if old and (tensor in self.settled or keeps_shapes or not old.shape):
                shape = old.shape
            elif old is None and keeps_shapes and tensor.op == CONSTANT and self.choices.chance(65):
                shape = ()
            elif old is None and keeps_shapes and len(tensors) > 1 and self.choices.chance(20):
                shape = self.vocabulary.nearby_shape(model.shape)
            else:
                shape = model.shape
            dtype = model.dtype if model.dtype in among else old.dtype if old and old.dtype in among else None
            dtype = dtype or self.vocabulary.dtype(among)
            types.append(TensorType(shape, dtype) if dtype else None)
        return types

    def _draw(
        self, node: Node, operator: Operator, tensors: list[Node], model: TensorType | None, attempt: int
    ) -> _Proposal | None:
        """A call drawn from the table entry. The last attempt lets a free first operand have any type."""
        first = self._first_type(node, tensors, model, attempt)
        dtypes = tuple(self.options.dtypes)
        try:
            operands, attrs = draw_call(operator, self.choices, dtypes=dtypes, first=first)
        except NoCall:
            return None
        types: list[Type | None] = []
        for operand, type_ in zip(node.operands, operands, strict=True):
            parts = type_.parts if operand.op == TUPLE else (type_,)
            types += [parts[at % len(parts)] for at in range(len(_members(operand)))]
        return types, attrs

    def _first_type(
        self, node: Node, tensors: list[Node], model: TensorType | None, attempt: int
    ) -> Type | None:
        if not tensors:
            return None
        first: Type | None = model
        if tensors[0] in self.settled:
            first = tensors[0].type
        elif not self.settled.isdisjoint(tensors) and model and attempt:
            shape = model.shape[::-1] if attempt == 1 else (self.vocabulary.size(), *model.shape)
            first = TensorType(shape, model.dtype)
        elif attempt == _DRAWS - 1:
            return None
        return TupleType([first]) if first and node.operands[0].op == TUPLE else first

    def _attribute_sets(
        self, node: Node, operator: Operator, drawn: dict[str, Any]
    ) -> Iterator[dict[str, Any]]:
        """Real models mostly use default attributes, and neighbouring calls often agree on one."""
        required = {each.name for each in operator.attributes if each.default is REQUIRED}
        if node.attrs is not None:
            yield node.attrs
            yield {name: value for name, value in drawn.items() if name in node.attrs or name in required}
        elif drawn:
            dropped = self.choices.pick((50, 100, 0, 75))
            attrs = {
                name: value
                for name, value in drawn.items()
                if name in required or not self.choices.chance(dropped)
            }
            if self.choices.chance(40):
                borrowed = {
                    each.name: self.vocabulary.borrowable(each, self.nodes) for each in operator.attributes
                }
                yield attrs | {
                    name: self.choices.pick(values)
                    for name, values in borrowed.items()
                    if values and self.choices.chance(70)
                }
            yield attrs
        yield drawn

    # Accepting one

    def _accept(
        self, node: Node, operator: Operator, chosen: dict[Node, Type | None], attrs: dict[str, Any]
    ) -> bool:
        types = {tensor: type_ for tensor, type_ in chosen.items() if type_ and self._is_allowed(type_)}
        if len(types) < len(chosen) or any(each.is_leaf and type_.parts for each, type_ in types.items()):
            return False
        operands = tuple(
            TupleType(types[each] for each in operand.operands) if operand.op == TUPLE else types[operand]
            for operand in node.operands
        )
        try:
            settings = operator.settings(attrs)
            result = operator.result_type(settings, operands)
        except (TypeCheckError, LimitError):
            return False
        if not self._is_allowed(result) or not all(map(self._is_allowed, operands)):
            return False
        for position, operand in enumerate(node.operands):
            if operand.is_leaf and operand not in self.settled and operand.type != operands[position]:
                self._keep_in_domain(operand, operator, settings, operands, position)
            operand.type = operands[position]
        for tensor, type_ in types.items():
            tensor.type = type_
            if tensor.op == CONSTANT:
                self._fill(tensor)
        node.attrs, node.type = attrs, result
        self.settled.update(types, [node])
        return True

    def _keep_in_domain(
        self, leaf: Node, operator: Operator, settings: Settings, types: tuple[Type, ...], position: int
    ) -> None:
        """A leaf that has a new type becomes a constant on which the call neither traps nor gives NaN."""
        declared, type_ = operator.operands[position], types[position]
        if not isinstance(type_, TensorType):
            return
        if leaf.value is not None and converted(leaf.value, type_).all() and operator.traits.divides:
            return
        safe = constant_that_cannot_trap(operator, settings, types, position, self.choices)
        if leaf.op == CONSTANT and leaf.value is None and is_restricted(declared, type_):
            safe = constant_in_domain(declared, type_, self.choices)
        if safe and (leaf.op == CONSTANT or self.choices.chance(70)):
            leaf.op, leaf.value = CONSTANT, safe.value

    def _fill(self, constant: Node) -> None:
        type_, old = constant.tensor_type, constant.value
        if old is None or not old.size or (old.size > 1 and old.size < math.prod(type_.shape)):
            constant.value = self.vocabulary.constant(type_, self.nodes)
        elif old.shape != type_.shape or old.dtype != type_.dtype:
            constant.value = converted(old, type_)

    def _is_allowed(self, type_: Type) -> bool:
        """Empty tensors are left to the general generator: most rewrites cannot be wrong on them."""
        if not isinstance(type_, TensorType):
            return "tuples" in self.options.usable_features and all(map(self._is_allowed, type_.parts))
        is_static = all(isinstance(size, int) for size in type_.shape)
        return type_.dtype in self.options.dtypes and is_static and 0 < math.prod(type_.shape) <= MAX_ELEMENTS
