"""The condition under which an operator accepts operands whose sizes are known only at run time.

The operator's relation is run with a variable for each such size. The type checker's `?` will not do: it is
one object, so a relation can take two different unknown sizes for the same one.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NoReturn

import z3

from ...interp.values import Value
from ...spec.errors import TypeCheckError
from ...spec.operators import Operator, Settings
from ...spec.operators.definition import Violation
from ...spec.operators.sizes import Condition, SizeNeeded
from ...spec.types import Size, TensorType, TupleType, Type
from .. import symbolic as sizes
from .logic import Term, both
from .values import SizeTerm, symbolic


def size_constraints(operator: Operator, attrs: Settings, operands: Sequence[Value]) -> Term | None:
    """The conjunction of the relation's constraints, or None if the relation branches on an unknown size."""
    variables: dict[int, tuple[sizes.Symbolic, Term]] = {}
    constraints: list[Term] = []

    def variable(size: SizeTerm) -> Size:
        if isinstance(size, int):
            return size
        fresh = sizes.Symbolic.make(f"operand size {len(variables)}")
        return variables.setdefault(size.get_id(), (fresh, size))[0]

    def type_of(value: Value) -> Type:
        if isinstance(value, tuple):
            return TupleType(map(type_of, value))
        tensor = symbolic(value)
        return TensorType(map(variable, tensor.shape), tensor.dtype)

    def require(name: str, condition: Condition) -> None:
        if isinstance(condition, sizes.Formula):
            constraints.append(condition.term)
        elif not condition:
            raise Violation(name)

    token = sizes.FORK.set(_refuse_to_branch)
    try:
        operator.relation(require, attrs, *map(type_of, operands))
    except (sizes.NotSymbolic, SizeNeeded, TypeCheckError, Violation):
        return None
    finally:
        sizes.FORK.reset(token)
    pairs = [(name.term, size) for name, size in variables.values()]
    return both(*(z3.substitute(each, *pairs) for each in constraints))


def _refuse_to_branch(condition: sizes.Formula) -> NoReturn:
    raise sizes.NotSymbolic
