"""What a TVMScript file can reach: copies of TVM's namespaces that hold only what builds IR."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Collection
from functools import cache, wraps
from types import ModuleType
from typing import Any, Final, TypeVar

import numpy as np
import tvm
from tvm import relax, te, tirx, topi
from tvm.script import parser

from ....spec.types import DTYPES
from .saved_json import TYPE_RULES, load_json
from .vetting import Namespace, check_size_text

# They compile, register or execute something, or evaluate strings that we do not see.
_WITHHELD: Final = frozenset(
    "DTensor DtypeConstructor call_kernel inline jit macro meta_class pyfunc rewriter".split()  # noqa: SIM905
)
_DECORATORS: Final = ("function", "prim_func", "ir_module")
_RELAX_FAMILIES: Final = ("builtin", "ccl", "grad", "image", "memory", "nn", "vision", "vm")
_NUMPY: Final = "arange array eye full inf nan ones pi zeros"
_RELAX: Final = (
    "AnyType Call ExternFunc FuncType ShapeExpr ShapeType TensorType Tuple TupleGetItem TupleType const"
)


class _Decorator:
    """All that TVM's parser needs of a decorator. A real one would parse the source of what it is given."""

    def __init__(self, real: Any) -> None:
        self.dispatch_token = getattr(real, "dispatch_token", None)

    def __call__(self, *args: Any, **options: Any) -> _Decorator:
        return self


def _builders(source: Any, home: str = "tvm.", **others: Any) -> Namespace:
    """The public members of `source` that are defined under `home`."""
    members = {name: getattr(source, name) for name in dir(source) if not name.startswith("_")}
    kept = {
        name: member
        for name, member in members.items()
        if not isinstance(member, ModuleType)
        and str(getattr(member, "__module__", "")).startswith(home)
        and name not in _WITHHELD
        and not name.startswith("register")
    }
    inert = {name: _Decorator(kept[name]) for name in _DECORATORS if name in kept}
    return Namespace(**kept | inert | others)


def _some(source: Any, names: str | Collection[str], **others: Any) -> Namespace:
    listed = names.split() if isinstance(names, str) else names
    return Namespace(**{name: getattr(source, name) for name in listed if hasattr(source, name)} | others)


def _with_checked_sizes(make_type: Callable[..., Any], keyword: str) -> Callable[..., Any]:
    """TVM hands a size that is a string to `eval`."""

    def checked(sizes: Any) -> Any:
        if sizes is None or isinstance(sizes, tvm.ir.Expr) or (isinstance(sizes, str) and keyword == "shape"):
            return sizes
        return tuple(check_size_text(each) if isinstance(each, str) else each for each in sizes)

    @wraps(make_type)
    def make(*args: Any, **named: Any) -> Any:
        first = checked(args[0] if args else named.pop(keyword, None))
        made = make_type(first, *args[1:], **named)
        if isinstance(getattr(made, keyword), str):
            raise ValueError(f"{keyword} must be a list of sizes")
        return made

    return make


def _callable_type(params: Any = None, ret: Any = None, purity: Any = None, derive_func: Any = None) -> Any:
    if derive_func is not None and not str(derive_func).startswith(TYPE_RULES):
        raise ValueError(f"derive_func must be one of {TYPE_RULES}*")
    params = (
        [_scalar_type(each) for each in params] if isinstance(params, list | tuple) else _scalar_type(params)
    )
    return parser.relax.Callable(params, _scalar_type(ret), purity, derive_func)


def _tuple_type(*fields: Any) -> Any:
    listed = fields[0] if len(fields) == 1 and isinstance(fields[0], list | tuple) else fields
    return parser.relax.Tuple([_scalar_type(each) for each in listed])


def _scalar_type(type_: Any) -> Any:
    """TVM prints a scalar type inside another type as `T.int64`, which its parser does not take there."""
    is_scalar = isinstance(type_, parser.tirx.DtypeConstructor) or type_ is parser.tirx.bool
    return parser.relax.Prim(type_().ty.dtype) if is_scalar else type_


def _constant(value: Any, dtype: Any = None) -> Any:
    """TVM prints an infinity or a NaN as a string, which its parser does not take."""
    return relax.const(float(value) if isinstance(value, str) else value, dtype)


def _take_backward(*operands: Any, axis: Any = None, mode: Any = None) -> Any:
    """TVM prints a `mode`, which has no effect and which its parser does not take."""
    return relax.op.grad.take_backward(*operands, axis=axis)


@cache
def importable() -> Namespace:
    """What an import finds, by its dotted path."""
    dialect = parser.relax
    script_relax = _builders(
        dialect,
        "tvm.",
        Tensor=_with_checked_sizes(dialect.Tensor, "shape"),
        Shape=_with_checked_sizes(dialect.Shape, "values"),
        Callable=_callable_type,
        Tuple=_tuple_type,
        const=_constant,
        **{name: _builders(getattr(dialect, name), "tvm.relax.") for name in _RELAX_FAMILIES},
    )
    script_relax.grad.take_backward = _take_backward
    script_tir = _builders(parser.tirx, axis=_builders(parser.tirx.axis), Buffer=parser.tirx.Buffer)
    script_ir = _builders(parser.ir)
    scripts = {"relax": script_relax, "tirx": script_tir, "tir": script_tir, "ir": script_ir}
    scalars = _some(tirx, "Cast FloatImm IntImm Var const")
    operators = _builders(relax.op, "tvm.relax.op.", nn=script_relax.nn)
    return Namespace(
        tvm=Namespace(
            script=Namespace(**scripts, parser=Namespace(**scripts), ir_module=script_ir.ir_module),
            ir=_some(tvm.ir, "PrimType Range Var", load_json=load_json),
            relax=_builders(relax, "tvm.relax.op.", op=operators, **vars(_some(relax, _RELAX))),
            runtime=_some(tvm.runtime, "tensor"),
            tirx=scalars,
            tir=scalars,
            te=_some(te, "compute max min reduce_axis sum"),
            topi=_builders(topi, "tvm.topi.", nn=_builders(topi.nn, "tvm.topi.")),
            **vars(_some(tvm, "cpu cuda")),
        ),
        numpy=_some(np, [*_NUMPY.split(), *DTYPES]),
        math=_some(math, "e inf nan pi prod sqrt"),
        typing=Namespace(TypeVar=TypeVar),
    )


def usual_names() -> dict[str, Any]:
    """What a printed module uses, whose imports are comments."""
    root = importable()
    script = root.tvm.script
    return {"tvm": root.tvm, "I": script.ir, "R": script.relax, "T": script.tirx, "TypeVar": TypeVar}


def imported_names(statement: ast.Import | ast.ImportFrom) -> dict[str, Any]:
    """What an import would bind, as far as it is among what a file can reach. Nothing is imported."""
    found = {}
    for alias in statement.names:
        if isinstance(statement, ast.ImportFrom):
            name, path = alias.asname or alias.name, f"{statement.module}.{alias.name}"
        else:
            name = alias.asname or alias.name.partition(".")[0]
            path = alias.name if alias.asname else name
        value: Any = importable()
        for part in path.split("."):
            value = vars(value).get(part) if isinstance(value, Namespace) else None
        if value is not None:
            found[name] = value
    return found
