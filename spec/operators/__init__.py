"""The operator table."""

from .definition import Operand, Operator, OperatorTable

__all__ = ["OPERATORS", "Operand", "Operator", "OperatorTable"]

OPERATORS = OperatorTable()
