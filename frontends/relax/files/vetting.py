"""Checks that a piece of TVMScript can do nothing but build IR.

TVM's parser evaluates each expression as Python. So an expression may use only the names that we hand
over, a few harmless builtins, and a short list of attributes, none of which leads to a module or a frame.
"""

from __future__ import annotations

import ast
import builtins
from collections import Counter
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any, Final, NamedTuple

SAFE_BUILTINS: Final = frozenset(
    "abs bool dict enumerate float int len list max min range reversed slice str sum tuple zip".split()  # noqa: SIM905
)
UNSAFE_BUILTINS: Final = frozenset(dir(builtins)) - SAFE_BUILTINS
_ATTRIBUTES: Final = frozenset(
    """
    access_ptr astype data dtype elem_offset fields ndim reshape shape strides ty value values vload vstore
    """.split()  # noqa: SIM905
)
_STATEMENTS: Final = (
    *(ast.FunctionDef, ast.Return, ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.Pass),
    *(ast.For, ast.While, ast.If, ast.With, ast.Assert, ast.Break, ast.Continue),
)
_REFUSED_EXPRESSIONS: Final = (ast.Await, ast.Yield, ast.YieldFrom, ast.NamedExpr)
_ARITHMETIC: Final = (
    *(ast.Expression, ast.BinOp, ast.UnaryOp, ast.Compare, ast.Call, ast.Name, ast.Constant, ast.Attribute),
    *(ast.operator, ast.unaryop, ast.cmpop, ast.Load),
)
_SIZE_FUNCTIONS: Final = frozenset(
    "Cast Select ceildiv floordiv floormod if_then_else int32 int64 max min truncdiv truncmod".split()  # noqa: SIM905
)


class Namespace(SimpleNamespace):
    """Stands in for one of Python's modules. A script may use each of its members."""


class Complaint(NamedTuple):
    node: ast.AST
    what: str


def bound_names(root: ast.AST) -> Counter[str]:
    """How often each name is bound under `root`."""
    found: Counter[str] = Counter()
    for node in ast.walk(root):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            found[node.id] += 1
        elif isinstance(node, ast.arg):
            found[node.arg] += 1
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            found[node.name] += 1
        elif type(node).__name__ == "TypeVar":
            found[vars(node)["name"]] += 1
    return found


def complaints(root: ast.AST, names: Mapping[str, Any]) -> Iterator[Complaint]:
    """What under `root` may not be evaluated, with `names` in scope."""
    bound = bound_names(root)
    namespaces = {name: each for name, each in names.items() if name not in bound}
    modules = _names_of_the_module(root, bound) - names.keys()
    for node in ast.walk(root):
        if isinstance(node, ast.Name):
            is_known = node.id in bound or node.id in names or node.id in SAFE_BUILTINS
            if node.id.startswith("__") or not is_known:
                yield Complaint(node, f"the name {node.id}")
        elif isinstance(node, ast.Attribute):
            is_function = isinstance(node.value, ast.Name) and node.value.id in modules
            is_allowed = is_function or _is_reachable(node, namespaces)
            if not is_allowed or node.attr.startswith("__") or not isinstance(node.ctx, ast.Load):
                yield Complaint(node, ast.unparse(node)[-60:])
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "Buffer":
            yield from _complaints_about_buffer(node)
        elif isinstance(node, ast.FunctionDef):
            if [decorator_name(each) for each in node.decorator_list] not in (["function"], ["prim_func"]):
                yield Complaint(node, f"the Python function {node.name}")
        elif isinstance(node, _REFUSED_EXPRESSIONS) or (
            isinstance(node, ast.stmt) and not isinstance(node, _STATEMENTS) and node is not root
        ):
            yield Complaint(node, f"Python's {type(node).__name__.lower()}")


def _complaints_about_buffer(call: ast.Call) -> Iterator[Complaint]:
    """TVM evaluates each string in the shape of a `T.Buffer` as if it stood there without quotes."""
    for shape in [*call.args[:1], *(each.value for each in call.keywords if each.arg == "shape")]:
        for node in ast.walk(shape):
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and not _is_size(node.value):
                yield Complaint(node, f"the size {node.value[:60]!r}")


def decorator_name(decorator: ast.expr) -> str:
    callee = decorator.func if isinstance(decorator, ast.Call) else decorator
    return str(getattr(callee, "attr", getattr(callee, "id", "")))


def _names_of_the_module(root: ast.AST, bound: Counter[str]) -> set[str]:
    """The class's own name, and each name that is only ever bound to it, as in `cls = Module`."""
    if not isinstance(root, ast.ClassDef) or bound[root.name] > 1:
        return set()
    aliases: Counter[str] = Counter()
    for node in ast.walk(root):
        match node:
            case ast.Assign([ast.Name(alias)], ast.Name(root.name)):
                aliases[alias] += 1
    return {root.name} | {alias for alias, count in aliases.items() if count == bound[alias]}


def _is_reachable(node: ast.Attribute, namespaces: Mapping[str, Any]) -> bool:
    owner = _resolve(node.value, namespaces)
    return node.attr in (vars(owner) if isinstance(owner, Namespace) else _ATTRIBUTES)


def _resolve(node: ast.expr, namespaces: Mapping[str, Any]) -> Any:
    if isinstance(node, ast.Attribute):
        owner = _resolve(node.value, namespaces)
        return vars(owner).get(node.attr) if isinstance(owner, Namespace) else None
    return namespaces.get(node.id) if isinstance(node, ast.Name) else None


def check_size_text(text: str) -> str:
    """The text, if it is arithmetic on sizes. Raises `ValueError`."""
    if not text.isidentifier() and not _is_size(text):
        raise ValueError(f"the size {text[:60]!r} is not arithmetic on sizes")
    return text


def _is_size(text: str) -> bool:
    try:
        return all(map(_is_arithmetic, ast.walk(ast.parse(text, mode="eval"))))
    except (SyntaxError, ValueError, RecursionError):
        return False


def _is_arithmetic(node: ast.AST) -> bool:
    if isinstance(node, ast.Attribute):
        return node.attr in _SIZE_FUNCTIONS
    if isinstance(node, ast.Name):
        return node.id not in UNSAFE_BUILTINS and not node.id.startswith("__")
    return isinstance(node, _ARITHMETIC)
