"""Edits that keep a graph's calls, and vary a constant, a shape or a dtype."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Final

import numpy as np

from ....spec.types import DTYPES, TensorType
from .attributes import AttributeEditor
from .graph import CONSTANT, INPUT, MAX_ELEMENTS
from .vocabulary import converted, shapes_of

_SIZE_ATTRIBUTES: Final = frozenset({"shape", "newshape", "end", "channels", "units", "depth", "size"})


class Editor(AttributeEditor):
    """All the edits of a graph."""

    def redraw_details(self) -> bool:
        """The same calls with new types and, half the time, new attributes. Scalar constants stay."""
        keeps_attributes = self.choices.chance(50)
        for node in self.nodes:
            if node.is_call and not keeps_attributes:
                node.attrs = None
            elif node.op == INPUT or (node.op == CONSTANT and node.tensor_type.shape):
                node.type = None
        return True

    def change_constant(self) -> bool:
        """New elements, or one that is new or one more or less."""
        constants = [each for each in self.leaves if each.value is not None]
        if not constants:
            return False
        constant = self.choices.pick(constants)
        old, new = constant.value, self.vocabulary.constant(constant.tensor_type, self.nodes)
        assert old is not None
        is_step = old.dtype.kind in "iu" and self.choices.chance(30)
        if is_step:
            new = converted(old.astype(np.int64) + self.choices.pick((1, 1, -1)), constant.tensor_type)
        if is_step or (old.size > 1 and self.choices.chance(25)):
            at = self.choices.integer(0, old.size - 1)
            new, element = old.copy(), new.flat[at]
            new.flat[at] = element
        alike = [
            each
            for each in constants
            if each.type == constant.type and each.value is not None and each.value.tobytes() == old.tobytes()
        ]
        for each in alike if len(alike) > 1 and self.choices.chance(50) else [constant]:
            each.value = new
        return new.tobytes() != old.tobytes()

    def change_one_shape(self) -> bool:
        """A leaf gets a shape near its own, or near that of a value beside it or elsewhere."""
        if not self.leaves:
            return False
        leaf = self.choices.pick(self.leaves)
        old = leaf.tensor_type
        beside = [each for node in self.nodes if leaf in node.operands for each in (node, *node.operands)]
        others = shapes_of(self.choices.pick(([leaf], beside, beside, self.nodes)))
        shape = self.choices.pick(others or [old.shape])
        broadcasts = [
            each for each in self.calls if leaf in each.operands and self._operator_of(each).broadcasts
        ]
        if broadcasts and isinstance(broadcasts[0].type, TensorType) and self.choices.chance(50):
            shape = self.vocabulary.broadcast_shape(broadcasts[0].tensor_type.shape)
        elif shape == old.shape or not self.choices.chance(30):
            shape = self.vocabulary.nearby_shape(shape, self.nodes)
        leaf.type, leaf.pinned = TensorType(shape, old.dtype), "type"
        if leaf.op == CONSTANT and self.choices.chance(50):
            leaf.value = None
        return shape != old.shape

    def change_one_axis(self) -> bool:
        """An axis gets another size in most leaves that have it, and in what else states its size."""
        places = [(leaf, at) for leaf in self.leaves for at in range(-leaf.tensor_type.rank, 0)]
        if not places:
            return False
        units = [(leaf, at) for leaf, at in places if leaf.op == INPUT and leaf.tensor_type.shape[at] == 1]
        first, axis = self.choices.pick(units if units and self.choices.chance(60) else places)
        old, new = first.tensor_type.shape[axis], max(self.vocabulary.size(self.nodes), 2)
        for leaf in self.leaves:
            shape = list(leaf.tensor_type.shape)
            alike = [at for at in range(-len(shape), 0) if shape[at] == old]
            if leaf is first or (alike and self.choices.chance(80)):
                is_aligned = leaf is first or (axis in alike and self.choices.chance(80))
                shape[axis if is_aligned else self.choices.pick(alike)] = new
                leaf.type = TensorType(shape, leaf.tensor_type.dtype)
            elif not shape and leaf.value is not None and leaf.value == old and self.choices.chance(60):
                leaf.value = converted(np.asarray(new), leaf.tensor_type)
        for call in self.calls:
            call.attrs = {
                name: self._with_size(value, old, new) if name in _SIZE_ATTRIBUTES else value
                for name, value in (call.attrs or {}).items()
            }
        return bool(old != new)

    def _with_size(self, value: object, old: int, new: int) -> object:
        if isinstance(value, tuple) and old in value:
            at = self.choices.pick([at for at, each in enumerate(value) if each == old])
            return (*value[:at], new, *value[at + 1 :])
        return new if value == old else value

    def change_all_shapes(self) -> bool:
        """All sizes equal, one size replaced everywhere, or another shape for all leaves that have one."""
        if not self.leaves:
            return False
        old = self.choices.pick(self.leaves).tensor_type.shape
        size, new = self.vocabulary.size(self.nodes), self.vocabulary.shape()
        replaced = self.choices.pick(old or (1,))
        change: Callable[[tuple[int, ...]], tuple[int, ...]] = self.choices.pick(
            (
                lambda shape: new if shape == old else shape,
                lambda shape: new if shape == old else shape,
                lambda shape: tuple(each if each == 1 else max(size, 2) for each in shape),
                lambda shape: (max(size, 2),) * len(shape),
                lambda shape: tuple(size if each == replaced else each for each in shape),
                lambda shape: tuple(max(each, 2) for each in shape),
                lambda shape: (size, *shape) if len(shape) == len(old) else shape,
                lambda shape: shape[1:] if len(shape) == len(old) else shape,
            )
        )
        return self._resize(change)

    def _resize(self, change: Callable[[tuple[int, ...]], tuple[int, ...]]) -> bool:
        """Change each leaf's shape, and an attribute that gives a call's result one of those shapes."""
        shapes = {shape: change(shape) for shape in shapes_of(self.leaves)}
        for leaf in self.leaves:
            leaf.type = TensorType(shapes[leaf.tensor_type.shape], leaf.tensor_type.dtype)
        for call in self.calls:
            if call.attrs and isinstance(call.type, TensorType) and (old := call.type.shape) in shapes:
                call.attrs = {
                    name: shapes[old] if value == old else value for name, value in call.attrs.items()
                }
        return any(old != new for old, new in shapes.items()) and all(
            math.prod(each) <= MAX_ELEMENTS for each in shapes.values()
        )

    def enlarge(self) -> bool:
        """One size, or each, grows. That leaves room for strides, offsets and windows."""
        sizes = [size for each in self.leaves for size in each.tensor_type.shape]
        if not sizes:
            return False
        grown = sizes if self.choices.chance(40) else [self.choices.pick(sizes)]
        factor = self.choices.integer(2, 4)
        return self._resize(lambda shape: tuple(size * factor if size in grown else size for size in shape))

    def change_dtype(self) -> bool:
        if not self.leaves:
            return False
        old, new = (
            self.choices.pick(self.leaves).tensor_type.dtype,
            self.vocabulary.dtype(DTYPES, usual=False),
        )
        alike = [each for each in self.leaves if each.tensor_type.dtype == old]
        for leaf in [self.choices.pick(alike)] if self.choices.chance(20) else alike:
            leaf.type = TensorType(leaf.tensor_type.shape, new or old)
            leaf.pinned = "type" if len(alike) == 1 else ""
        return new != old

    def to_usual_dtypes(self) -> bool:
        """The leaves get the usual float, or the usual integer if they hold integers and are to stay so."""
        dtypes, old = self.vocabulary.options.dtypes, [each.type for each in self.leaves]
        keeps_integers = self.choices.chance(50)
        for leaf in self.leaves:
            own = leaf.tensor_type
            usual = "int32" if keeps_integers and "int" in own.dtype else "float32"
            leaf.type = TensorType(own.shape, usual) if usual in dtypes and own.dtype != "bool" else own
        return old != [each.type for each in self.leaves]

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
