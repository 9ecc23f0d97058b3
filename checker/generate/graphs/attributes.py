"""Edits that keep a graph's calls, and vary their attributes."""

from __future__ import annotations

from typing import TypeAlias

from ....spec.operators.attributes import REQUIRED, Attribute, Axes, Axis
from ....spec.types import TensorType
from .balancing import balance
from .edits import PatternEditor, set_attribute
from .graph import Node
from .vocabulary import held_value, is_permutation

_Place: TypeAlias = tuple[Node, Attribute]


def _inverse(value: object) -> object:
    """The inverse of a permutation. Any other value is returned as it is."""
    if not (isinstance(value, tuple) and is_permutation(value)):
        return value
    return tuple(map([each % len(value) for each in value].index, range(len(value))))


def _weight(attribute: Attribute) -> int:
    """Apart from axes, one that may be left unset mostly repeats what the types say."""
    kind = getattr(attribute.kind, "kind", attribute.kind)
    return 1 if attribute.default is None and not isinstance(kind, Axis | Axes) else 3


class AttributeEditor(PatternEditor):
    def change_attribute(self) -> bool:
        """A new value or the default."""
        places = [(call, each) for call in self.calls for each in self._operator_of(call).attributes]
        named = [(call, each) for call, each in places if each.name in self.vocabulary.interests.words]
        if not places:
            return False
        call, attribute = self._pick_place(named if named and self.vocabulary.favours(40) else places)
        name, old, before = attribute.name, call.attrs or {}, held_value(call, attribute)
        resets = name in old and attribute.default is not REQUIRED and self.choices.chance(15)
        value = None if resets else self.vocabulary.other_attribute(attribute, call, self.nodes)
        self._keep_agreement([each for each in places if each != (call, attribute)], name, before, value)
        set_attribute(call, name, value)
        return call.attrs != old

    def _keep_agreement(self, others: list[_Place], name: str, before: list[object], value: object) -> None:
        """A rewrite may rest on two attributes that agree.

        So one that was equal may get the value too, and those of the same name may get it or, for a
        permutation, its inverse.
        """
        equal = [(call, each.name) for call, each in others if held_value(call, each) == before != []]
        if equal and self.choices.chance(35):
            set_attribute(*self.choices.pick(equal), value)
        for call, attribute in (each for each in others if each[1].name == name):
            held = [_inverse(_inverse(each)) for each in held_value(call, attribute)]
            were_inverses = [*map(_inverse, before)] == held
            if self.choices.chance(50 if were_inverses else 25):
                inverts = self.choices.chance(75 if were_inverses else 50)
                set_attribute(call, name, _inverse(value) if inverts else value)

    def _pick_place(self, places: list[_Place]) -> _Place:
        """Half the time a call is drawn first, and most likely one that may be moving nothing."""
        if self.choices.chance(50):
            calls = list(dict.fromkeys(call for call, _ in places))
            idle = [each for each in calls if each.operands and each.type == each.operands[0].type]
            call = self.choices.pick(
                calls + [each for each in idle if self._operator_of(each).traits.moves] * 3
            )
            places = [each for each in places if each[0] is call]
        return self.choices.pick([each for each in places for _ in range(_weight(each[1]))])

    def change_within_type(self) -> bool:
        """A weight grows or an attribute changes, and other attributes keep the call's type as it was."""
        calls = [each for each in self.calls if isinstance(each.type, TensorType) and self._lists_of(each)]
        if not calls:
            return False
        call = self.choices.pick(calls)
        weights = [each for each in call.operands[1:] if each.is_leaf and each.tensor_type.shape]
        if weights and self.choices.chance(60):
            weight = self.choices.pick(weights)
            shape = list(weight.tensor_type.shape)
            shape[-self.choices.integer(1, min(2, len(shape)))] += self.choices.pick((2, 2, 1))
            weight.type = TensorType(shape, weight.tensor_type.dtype)
            stated = {each.name for each in self._lists_of(call) if each.default is None}
            call.attrs = {name: value for name, value in (call.attrs or {}).items() if name not in stated}
        else:
            attribute = self.choices.pick(self._lists_of(call))
            set_attribute(call, attribute.name, self.vocabulary.other_attribute(attribute, call, self.nodes))
        return balance(call, self._operator_of(call), self.choices)

    def _lists_of(self, call: Node) -> list[Attribute]:
        attributes = self._operator_of(call).attributes
        return [each for each in attributes if any(isinstance(one, tuple) for one in held_value(call, each))]

    def borrow_attributes(self) -> bool:
        """Some attributes from a call of the same operator in another graph, on which a pass may fire too."""
        other = self.donor() if self.donor else None
        pairs = [
            (own, each)
            for own in self.calls
            for each in (other.calls() if other else ())
            if own.op == each.op
        ]
        if not pairs:
            return False
        call, model = self.choices.pick(pairs)
        old = call.attrs
        for name, value in (model.attrs or {}).items():
            if not self.choices.chance(25):
                set_attribute(call, name, value)
        return call.attrs != old

    def set_named_attributes(self) -> bool:
        """The attributes of one call that are among the interests all get favoured values, or defaults."""
        words = self.vocabulary.interests.words
        call = self.choices.pick(
            [each for each in self.calls if self._operator_of(each).attributes] or self.calls
        )
        old = call.attrs or {}
        call.attrs = dict(old)
        for attribute in self._operator_of(call).attributes:
            if attribute.name not in words:
                continue
            if attribute.default is not REQUIRED and self.choices.chance(30):
                call.attrs.pop(attribute.name, None)
            else:
                call.attrs[attribute.name] = self.vocabulary.attribute(attribute, call, self.nodes)
            call.pinned = attribute.name
        return call.attrs != old

    def reset_attributes(self) -> bool:
        """A call keeps only the attributes that have no default."""
        if calls := [each for each in self.calls if each.attrs]:
            call = self.choices.pick(calls)
            required = {each.name for each in self._operator_of(call).attributes if each.default is REQUIRED}
            call.attrs = {name: value for name, value in (call.attrs or {}).items() if name in required}
        return bool(calls)

    def redraw_all_attributes(self) -> bool:
        """New attributes for every call, on the same inputs as far as they fit."""
        for call in self.calls:
            call.attrs = None
        return any(self._operator_of(each).attributes for each in self.calls)

    def redraw_attributes(self) -> bool:
        calls = [each for each in self.calls if self._operator_of(each).attributes]
        if calls:
            call = self.choices.pick(calls)
            call.attrs = None
            for leaf in call.operands[1:]:
                leaf.type = None if leaf.is_leaf else leaf.type
        return bool(calls)
