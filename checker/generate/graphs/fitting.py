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
from .graph import CONSTANT, FIELD, INPUT, MAX_CALLS, MAX_ELEMENTS, TUPLE, Graph, Node
from .vocabulary import Vocabulary, converted

_FITS: Final = 3
# Most graphs that do not fit at once never will, and trying is the search's greatest cost.
_GIVING_UP: Final = 40
_DRAWS: Final = 3

_Attrs: TypeAlias = dict[str, Any]
# A type for each tensor that a call takes, and the call's attributes.
_Proposal: TypeAlias = tuple[Sequence[Type | None], _Attrs]


def fitted(graph: Graph, vocabulary: Vocabulary) -> Graph | None:
    """A copy in which every node has a type, or None if some call cannot take its operands.

    Types flow from the inputs. So if a call does not fit, the inputs that feed it grow or change, and then
    the attributes on the way too.
    """
    if not 0 < len(graph.calls()) <= MAX_CALLS or any(each.is_leaf for each in graph.outputs):
        return None
    freed: set[int] = set()
    lengthens = False
    for attempt in range(1, _FITS + 1):
        copy = graph.copy()
        nodes = copy.nodes()
        for at in freed:
            nodes[at].attrs, nodes[at].type = None, _longer(nodes[at]) if lengthens else None
        misfit = _Fitter(nodes, vocabulary).first_misfit()
        if misfit is None:
            for node in nodes:
                node.pinned = ""
            return copy
        sources = set(Graph([misfit]).nodes())
        freed = {
            at
            for at, each in enumerate(nodes)
            if each in sources and not each.pinned and (each.op == INPUT or (attempt > 1 and each.is_call))
        }
        if not freed or vocabulary.choices.chance(_GIVING_UP):
            break
        lengthens = attempt == 1 and vocabulary.choices.chance(50)
    return None


def _longer(node: Node) -> Type | None:
    """The node's type with its last two sizes doubled, which may make room for a window or a slice."""
    if not isinstance(node.type, TensorType):
        return None
    shape = node.type.shape
    return TensorType((*shape[:-2], *(2 * size for size in shape[-2:])), node.type.dtype)


def _members(operand: Node) -> list[Node]:
    return operand.operands if operand.op == TUPLE else [operand]


def _operand_types(call: Node, types: dict[Node, Type]) -> tuple[Type, ...]:
    return tuple(
        TupleType(types[each] for each in operand.operands) if operand.op == TUPLE else types[operand]
        for operand in call.operands
    )


class _Fitter:
    """Goes from the inputs to the outputs. A leaf gets its type at the first call that uses it."""

    def __init__(self, nodes: list[Node], vocabulary: Vocabulary) -> None:
        self.nodes = nodes
        self.vocabulary = vocabulary
        self.choices = vocabulary.choices
        self.options = vocabulary.options
        self.settled = {node for node in nodes if node.is_leaf and node.pinned}

    def first_misfit(self) -> Node | None:
        """Give the nodes their types, up to the first that cannot have one."""
        for node in self.nodes:
            if (node.is_call and not self.fit_call(node)) or (node.op == FIELD and not self.fit_field(node)):
                return node
        return None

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
                operand.operands = self._completed([self._as_tensor(each) for each in operand.operands])
        node.operands = [
            operand if declared.is_tuple else self._as_tensor(operand)
            for operand, declared in zip(node.operands, operator.operands, strict=True)
        ]
        tensors = [each for operand in node.operands for each in _members(operand)]
        for proposed, attrs in self._proposals(node, operator, tensors):
            types = self._chosen(tensors, proposed)
            if types is not None and (result := self._result_type(node, operator, types, attrs)):
                self._accept(node, operator, types, attrs, result)
                return True
        return False

    def _chosen(self, tensors: list[Node], proposed: Sequence[Type | None]) -> dict[Node, Type] | None:
        """The proposed types of the free operands, and the others' own. None if one is not allowed."""
        types: dict[Node, Type] = {}
        for tensor, wanted in zip(tensors, proposed, strict=True):
            type_ = tensor.type if tensor in self.settled else types.get(tensor, wanted)
            if type_ is None or not self._is_allowed(type_) or (tensor.is_leaf and type_.parts):
                return None
            types[tensor] = type_
        return types

    def _as_tensor(self, operand: Node) -> Node:
        """The operand, or one of its fields if it has turned out to be a tuple."""
        if not operand.is_call or not isinstance(operand.type, TupleType) or not operand.type.fields:
            return operand
        index = self.choices.integer(0, len(operand.type.fields) - 1) if self.choices.chance(40) else 0
        field = Node(FIELD, [operand], {"index": index}, operand.type.fields[index])
        self.settled.add(field)
        return field

    def _completed(self, members: list[Node]) -> list[Node]:
        """If a tuple's members are some fields of one value, half the time it gets all of them."""
        sources = {each.operands[0] if each.op == FIELD else None for each in members}
        whole = sources.pop() if len(sources) == 1 else None
        if not (whole and whole.type) or len(whole.type.parts) == len(members) or self.choices.chance(50):
            return members
        fields = [Node(FIELD, [whole], {"index": at}, each) for at, each in enumerate(whole.type.parts)]
        self.settled.update(fields)
        return fields

    # Proposals, from the least change to the most

    def _proposals(self, node: Node, operator: Operator, tensors: list[Node]) -> Iterator[_Proposal]:
        preferred = [each.type for each in tensors]
        if node.attrs is not None:
            yield preferred, node.attrs
        twins = [each for each in self.nodes if each.op == node.op and each in self.settled]
        if twins and self.choices.chance(60 if node.attrs is None else 90):
            # Parallel calls mostly agree.
            twin = self.choices.pick(twins)
            if len(theirs := [each.type for operand in twin.operands for each in _members(operand)]) == len(
                tensors
            ):
                yield theirs, node.attrs if node.pinned and node.attrs else twin.attrs or {}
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
            wanted = self._wanted_attributes(node, operator, attrs)
            for each in wanted:
                if all(preferred):
                    yield preferred, each
                elif model and self.choices.chance(30):
                    yield self._like(model, tensors, dtypes, keeps_shapes=True), each
                yield types, each
            if not operator.attributes:
                continue
            for each_types in [preferred, types] if all(preferred) and self.choices.chance(50) else [types]:
                if chosen := self._chosen(tensors, each_types):
                    yield each_types, self._closest(node, operator, chosen, attrs, wanted[-1])

    def _closest(
        self, node: Node, operator: Operator, types: dict[Node, Type], drawn: _Attrs, wanted: _Attrs
    ) -> _Attrs:
        """The drawn attributes, with the pinned one and as many others as the types allow set as wanted."""

        def with_wanted(name: str) -> _Attrs:
            others = {key: value for key, value in attrs.items() if key != name}
            return others | {name: wanted[name]} if name in wanted else others

        attrs = drawn
        attrs = with_wanted(node.pinned)
        if not self._result_type(node, operator, types, attrs):
            return attrs
        for name in (each.name for each in operator.attributes):
            if attrs.get(name) != wanted.get(name) and self._result_type(
                node, operator, types, with_wanted(name)
            ):
                attrs = with_wanted(name)
        return attrs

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
            elif old is None and keeps_shapes and tensor.op == CONSTANT and self.choices.chance(50):
                shape = ()
            elif old is None and keeps_shapes and len(tensors) > 1 and self.choices.chance(35):
                shape = self.vocabulary.broadcast_shape(model.shape)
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

    def _wanted_attributes(self, node: Node, operator: Operator, drawn: _Attrs) -> list[_Attrs]:
        """Real models mostly use default attributes and single axes, and neighbouring calls often agree."""
        if node.attrs is not None or not operator.attributes:
            return [node.attrs or {}]
        required = {each.name for each in operator.attributes if each.default is REQUIRED}
        dropped = self.choices.pick((50, 100, 0, 75))
        attrs = {
            name: value
            for name, value in drawn.items()
            if name in required or not self.choices.chance(dropped)
        }
        if isinstance(attrs.get("axis"), tuple) and self.choices.chance(50):
            attrs["axis"] = attrs["axis"][:1]
        if not self.choices.chance(40):
            return [attrs]
        borrowed = {
            each.name: self.vocabulary.shared_values(each, self.nodes) for each in operator.attributes
        }
        shared = {
            name: self.choices.pick(values)
            for name, values in borrowed.items()
            if values and self.choices.chance(70)
        }
        return [attrs | shared, attrs]

    # Accepting one

    def _result_type(
        self, node: Node, operator: Operator, types: dict[Node, Type], attrs: _Attrs
    ) -> Type | None:
        operands = _operand_types(node, types)
        try:
            result = operator.result_type(operator.settings(attrs), operands)
        except (TypeCheckError, LimitError):
            return None
        return result if all(map(self._is_allowed, (result, *operands))) else None

    def _accept(
        self, node: Node, operator: Operator, types: dict[Node, Type], attrs: _Attrs, result: Type
    ) -> None:
        operands, settings = _operand_types(node, types), operator.settings(attrs)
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
