"""An operator's entry: its attributes, type relation, formula, kernel, gradient rule and traits."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from types import SimpleNamespace
from typing import Any, NoReturn, TypeAlias

import numpy as np

from ..errors import InputError, TypeCheckError
from ..syntax import Attrs
from ..types import ANY, DTYPES, HAS_ANY, Size, TensorType, TupleType, Type, check_limits, replace_leaves
from .attributes import REQUIRED, Attribute
from .formula import Definition
from .sizes import UNKNOWN, AbstractCondition, Condition, SizeNeeded
from .traits import Traits


class Settings(SimpleNamespace):
    """Every attribute of one call, normalised, with defaults filled in: `attrs.axis`."""

    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__


# `require(name, condition)` inside a relation. `name` is a key of the operator's `constraints`.
Require: TypeAlias = Callable[[str, Condition], None]


class Violation(Exception):
    """A relation's constraint is false. The argument is its name."""


def require_now(name: str, condition: Condition) -> None:
    """The type checker's `Require`. A condition that depends on a `?` is left to run time."""
    if not isinstance(condition, AbstractCondition) and not condition:
        raise Violation(name)


@dataclass(frozen=True)
class Operand:
    """A tensor of one of `dtypes` or, if `is_tuple`, a non-empty tuple of them.

    `domain(attrs, *operand_types)` gives the lowest and the highest value of a range in which the kernel
    neither traps nor gives NaN. It guides the drawing of inputs, and is no part of the meaning.
    `real_domain` is the interval of floats outside which the result is NaN, as for a logarithm.
    `is_setting` marks one that is a constant in real programs and that TVM needs as one, such as a scale.
    """

    name: str
    dtypes: tuple[str, ...] = DTYPES
    is_tuple: bool = False
    domain: Callable[..., tuple[float, float]] | None = None
    real_domain: tuple[float, float] = (-math.inf, math.inf)
    is_setting: bool = False

    def admits(self, given: Type) -> bool:
        if self.is_tuple and not (isinstance(given, TupleType) and given.fields):
            return False
        tensors = given.parts if self.is_tuple else (given,)
        return all(isinstance(each, TensorType) and each.dtype in self.dtypes for each in tensors)

    def __str__(self) -> str:
        what = "a non-empty tuple of tensors" if self.is_tuple else "a tensor"
        return what if self.dtypes == DTYPES else f"{what} of {', '.join(self.dtypes)}"


def never_traps(attrs: Settings, *operands: Type) -> bool:
    return False


def not_given(*_: Any) -> NoReturn:
    """Stands for the relation or the kernel of a composite entry until a table derives it."""
    raise InputError("a composite operator works only in a table: use `OPERATORS.extend(operator)[name]`")


@dataclass(frozen=True, eq=False, kw_only=True)
class Operator:
    """One operator.

    - `relation(require, attrs, *operand_types)` returns the result type. `constraints` maps each name that
      it gives to `require` to a sentence that states the constraint.
    - `formula(attrs, output, *operands)` states one element of the result, in the terms of `formula.py`.
    - `kernel(attrs, *operands)` computes that on numpy arrays, and may raise `Trap`. It changes no operand.
    - `decomposition(attrs, *operands)` builds the result from `Term`s, by calling other operators. With it,
      the relation, the formula, the kernel, `may_trap` and the gradient rule may be left out.
    - `rule` links to the place in the manual that defines an operator which no formula can, such as `event`.
    - `may_trap(attrs, *operand_types)` says whether the kernel can trap on such operands.
    - `gradient(call, *operands)` gets a `Backward` and a `Term` per operand. It returns one gradient per
      operand: a `Term`, None for zero, or a sequence of those for a tuple.
    - `draw(source)` gets a `Draw` and proposes operand types and some attributes, for an operator whose
      relation would reject most blind draws.
    - `weight_shape(attrs, data)` gives the shape that the first operand's type and the attributes imply for
      all other operands, or None. Inference uses it for an operand whose type nothing else determines.
    - `traits` holds what other code may assume about every call.
    - `listed` is False for an operator that a table finds by name, but leaves out of iteration. The generator
      draws it only if it is named.
    - `specialised` is True for such an operator that is still part of Relay, such as a quantised one. It has
      a page in the reference and recorded theorems, which one that only our readers emit has not.
    """

    name: str
    summary: str
    operands: tuple[Operand, ...]
    attributes: tuple[Attribute, ...] = ()
    constraints: Mapping[str, str] = field(default_factory=dict)
    relation: Callable[..., Type] = not_given
    formula: Definition | None = None
    kernel: Callable[..., Any] = not_given
    decomposition: Callable[..., Any] | None = None
    rule: str | None = None
    gradient: Callable[..., Sequence[Any]] | None = None
    may_trap: Callable[..., bool] = never_traps
    draw: Callable[..., tuple[Sequence[Type], Attrs]] | None = None
    weight_shape: Callable[..., Sequence[Size] | None] | None = None
    traits: Traits = field(default_factory=Traits)
    listed: bool = True
    specialised: bool = False

    def __post_init__(self) -> None:
        if self.decomposition is None and not_given in (self.relation, self.kernel):
            raise InputError(f"the operator {self.name} needs a relation and a kernel, or a decomposition")

    @property
    def broadcasts(self) -> bool:
        """Whether it is elementwise over several operands, which are broadcast to one shape."""
        return self.traits.elementwise and len(self.operands) - len(self.traits.type_only) > 1

    def settings(self, given: Attrs) -> Settings:
        """Check a call's attributes and complete them. Raises `TypeCheckError`."""
        if not given:
            return self._defaults
        # Keyed on the repr, because 0, 0.0, -0.0 and False are equal.
        return _cached_settings(self, _AttrsKey(given))

    def complete(self, given: Attrs) -> Settings:
        """`settings` without its cache, for attributes that hold symbolic sizes."""
        known = {attribute.name: attribute for attribute in self.attributes}
        for name in given:
            if name not in known:
                raise self._bad_attribute(f"has no attribute `{name}`; it has {', '.join(known) or 'none'}")
        return Settings(**{name: self._setting(attribute, given) for name, attribute in known.items()})

    def without_defaults(self, values: Attrs) -> dict[str, Any]:
        """The attributes among `values` that differ from their defaults."""
        # Comparing reprs tells 0.0 from -0.0, and never compares a symbolic size.
        return {
            each.name: values[each.name]
            for each in self.attributes
            if each.default is REQUIRED or repr(values[each.name]) != repr(each.kind.normalise(each.default))
        }

    def result_type(self, attrs: Settings, operands: tuple[Type, ...]) -> Type:
        """The type of a call. Raises `TypeCheckError`, naming the broken constraint, or `LimitError`."""
        return _cached_result_type(self, attrs, operands)

    def relate(self, require: Require, attrs: Settings, operands: Sequence[Type]) -> Type:
        """Check the operands' form and run the relation. The types have `UNKNOWN` for `?`."""
        if len(operands) != len(self.operands):
            message = f"{self.name} takes {len(self.operands)} operand(s), but got {len(operands)}"
            raise TypeCheckError(message, rule="T-Op")
        for operand, given in zip(self.operands, operands, strict=True):
            if not operand.admits(given):
                message = f"{self.name}: `{operand.name}` must be {operand}, but is {given}"
                raise TypeCheckError(message, rule="T-Op")
        try:
            return self.relation(require, attrs, *operands)
        except Violation as violation:
            raise self._constraint_error(violation.args[0], attrs, operands) from None

    def depends_on_sizes(self, attrs: Settings, operands: Sequence[Type]) -> bool:
        """Whether a `?` among the operands leaves some constraint to run time."""
        conditions: list[Condition] = []
        with suppress(TypeCheckError):
            self.relate(
                lambda _, condition: conditions.append(condition), attrs, [*map(open_sizes, operands)]
            )
        return any(isinstance(each, AbstractCondition) for each in conditions)

    def evaluate(self, attrs: Settings, operands: Sequence[Any]) -> Any:
        """Run the kernel. Results are made contiguous, since numpy rounds differently on a view."""
        with np.errstate(all="ignore"):
            result = self.kernel(attrs, *operands)
        if isinstance(result, tuple | list):
            return tuple(np.asarray(each, order="C") for each in result)
        return np.asarray(result, order="C")

    @cached_property
    def _defaults(self) -> Settings:
        return self.complete({})

    def _setting(self, attribute: Attribute, given: Attrs) -> Any:
        value = given.get(attribute.name, attribute.default)
        if value is REQUIRED:
            raise self._bad_attribute(f"needs the attribute `{attribute.name}`: {attribute.kind}")
        try:
            return attribute.kind.normalise(value)
        except ValueError:
            raise self._bad_attribute(
                f"needs {attribute.kind} for `{attribute.name}`, not {value!r}"
            ) from None

    def _bad_attribute(self, problem: str) -> TypeCheckError:
        return TypeCheckError(f"{self.name} {problem}", rule="T-Op")

    def _constraint_error(self, constraint: str, attrs: Settings, operands: Sequence[Type]) -> TypeCheckError:
        facts = [f"{each.name}: {given}" for each, given in zip(self.operands, operands, strict=True)]
        facts += [f"{name}={value!r}" for name, value in vars(attrs).items()]
        statement = self.constraints.get(constraint, constraint).rstrip(".")
        message = f"{self.name}: {statement}; got {', '.join(facts)}"
        return TypeCheckError(message, rule=f"{self.name}/{constraint}")


class _AttrsKey(str):
    __slots__ = ("given",)
    given: Attrs

    def __new__(cls, given: Attrs) -> _AttrsKey:
        key = super().__new__(cls, repr(tuple(given.items())))
        key.given = given
        return key


@lru_cache(maxsize=8192)
def _cached_settings(operator: Operator, key: _AttrsKey) -> Settings:
    return operator.complete(key.given)


@lru_cache(maxsize=32768)
def _cached_result_type(operator: Operator, attrs: Settings, operands: tuple[Type, ...]) -> Type:
    try:
        result = close_sizes(operator.relate(require_now, attrs, [open_sizes(each) for each in operands]))
    except SizeNeeded:
        message = f"{operator.name}: the result's type depends on a ? size in {TupleType(operands)}"
        raise TypeCheckError(message, rule="T-Op") from None
    check_limits(result)
    return result


def open_sizes(given: Type) -> Type:
    """The type with `UNKNOWN` for each `?`, as relations and gradient rules take it."""
    return replace_leaves(
        given, HAS_ANY, lambda leaf: TensorType((UNKNOWN if n is ANY else n for n in leaf.shape), leaf.dtype)
    )


def close_sizes(given: Type) -> Type:
    """The inverse of `open_sizes`."""
    if isinstance(given, TensorType):
        return TensorType((ANY if n is UNKNOWN else n for n in given.shape), given.dtype)
    return given.with_parts(map(close_sizes, given.parts))
