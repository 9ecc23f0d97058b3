"""The operator table, and what is needed to write an entry."""

from . import binary, broadcasting, creation, reductions, unary
from .attributes import (
    Attribute,
    Axes,
    Axis,
    Choice,
    Count,
    Dtype,
    Either,
    Flag,
    Integer,
    Integers,
    Kind,
    Number,
    Optional,
    Shape,
)
from .definition import Operand, Operator, OperatorTable, Require, Settings
from .terms import Backward, Term

__all__ = [
    "OPERATORS",
    "Attribute",
    "Axes",
    "Axis",
    "Backward",
    "Choice",
    "Count",
    "Dtype",
    "Either",
    "Flag",
    "Integer",
    "Integers",
    "Kind",
    "Number",
    "Operand",
    "Operator",
    "OperatorTable",
    "Optional",
    "Require",
    "Settings",
    "Shape",
    "Term",
]

_FAMILIES = (unary, binary, broadcasting, creation, reductions)

OPERATORS = OperatorTable(*(operator for family in _FAMILIES for operator in family.OPERATORS))
