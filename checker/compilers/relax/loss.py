"""The stage `Gradient` without arguments, for programs with any result.

Relax differentiates a float scalar. So the function gets an upstream gradient as one more parameter, and the
loss is the sum of the result times that gradient.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from typing import Any, Final

from tvm import relax

from ....spec.errors import Unsupported
from ....spec.module import MAIN, Module
from ....spec.syntax import Call, Expr, Function, Global, Let, OpCall, Projection, Tuple, Var
from ....spec.typecheck import typecheck
from ....spec.types import FLOATS, TensorType, Type, subtypes
from ...subjects.failure import Malformed
from ...subjects.program import Program, RelayProgram
from ...subjects.relation import Relation, Sides
from .errors import WRONG_GRADIENT_TYPE, as_our_failure
from .program import RelaxProgram

ADJOINT_SUFFIX: Final = "_adjoint"


def with_loss(program: RelaxProgram) -> Any:
    """The module in which the entry also takes an upstream gradient, and returns `(loss, result)`."""
    function = program.function
    result, upstream = function.body.body, relax.Var("upstream", function.ret_ty)
    terms = list(_weighted(result, upstream, function.ret_ty))
    if not terms or not differentiated(program.module):
        raise Unsupported("there are no floats to differentiate")
    dtype = max(dtype for _, dtype in terms)
    with as_our_failure():
        builder = relax.BlockBuilder(program.ir)
        total = reduce(
            relax.op.add, (each if of == dtype else relax.op.astype(each, dtype) for each, of in terms)
        )
        loss = relax.Var("loss", relax.TensorType((), dtype))
        blocks = [*function.body.blocks, relax.DataflowBlock([relax.VarBinding(loss, total)])]
        body = builder.normalize(relax.SeqExpr(blocks, relax.Tuple([loss, result])))
        module = program.ir.clone()
        module[program.entry] = relax.Function(
            [*function.params, upstream], body, None, function.is_pure, function.attrs
        )
    return module


def _weighted(result: Any, upstream: Any, of: Any) -> Iterator[tuple[Any, str]]:
    """For each float tensor of the result, its term of the loss and its dtype."""
    if isinstance(of, relax.TupleType):
        for index, field in enumerate(of.fields):
            part = (
                result.fields[index] if isinstance(result, relax.Tuple) else relax.TupleGetItem(result, index)
            )
            yield from _weighted(part, relax.TupleGetItem(upstream, index), field)
    elif isinstance(of, relax.TensorType) and (dtype := str(of.dtype.dtype)) in FLOATS:
        if not isinstance(of.shape, relax.ShapeExpr):
            raise Unsupported("no upstream gradient fits a result of unknown shape")
        product = relax.op.multiply(result, upstream)
        yield (relax.op.sum(product) if of.ndim else product), dtype


def differentiated(module: Module) -> list[int]:
    """The positions of the parameters that hold floats."""
    positions = []
    for position, parameter in enumerate(typecheck(module).parameters):
        kinds = {each.dtype in FLOATS for each in subtypes(parameter) if isinstance(each, TensorType)}
        if len(kinds) > 1:
            raise Unsupported("Relax does not say what gradient the integers in a parameter get")
        positions += [position] * (True in kinds)
    return positions


class LossGradient(Relation):
    """The adjoint function must give the result, and the gradient of the loss in each float parameter."""

    def sides(self, before: Program, after: Program) -> Sides:
        assert isinstance(before, RelaxProgram) and isinstance(after, RelaxProgram)
        source, chosen = before.module, differentiated(before.module)
        for at, found in zip(chosen, after.function.ret_ty.fields[1].fields, strict=True):
            owed = after.function.params[at].ty
            if relax.analysis.type_base_check(owed, found) == relax.analysis.BaseCheckResult.FAIL_L0:
                message = f"a parameter of type {owed} gets a gradient of type {found}"
                raise Malformed(message, rule=WRONG_GRADIENT_TYPE)
        signature, returned = typecheck(source), Var("returned")
        params = tuple(Var("x", each) for each in (*signature.parameters, signature.result))
        gradients = tuple(
            Projection(Projection(returned, 1), chosen.index(at))
            if at in chosen
            else _zeros_like(params[at], each)
            for at, each in enumerate(signature.parameters)
        )
        result = Tuple((Projection(Projection(returned, 0), 1), Tuple(gradients)))
        body = Let(returned, Call(Global(after.entry), params), result)
        functions = {**after.module.functions, after.entry: after.module.main, MAIN: Function(params, body)}
        return Sides(before, RelayProgram(after.module.with_functions(functions)))


def _zeros_like(value: Expr, of: Type) -> Expr:
    if isinstance(of, TensorType):
        return OpCall("zeros_like", (value,))
    return Tuple(tuple(_zeros_like(Projection(value, at), part) for at, part in enumerate(of.parts)))
