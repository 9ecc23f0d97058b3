"""Relax differentiates a float scalar. This makes one of any result, and unpacks what comes back."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any, Final

import numpy as np

from ....interp.values import Value
from ....spec.errors import Unsupported
from ....spec.module import MAIN, Module
from ....spec.operators import Term
from ....spec.operators.terms import Builder
from ....spec.syntax import Call, Constant, Expr, Function, Global, Let, Projection, Tuple, Var
from ....spec.typecheck import typecheck
from ....spec.types import FLOATS, TensorType, TupleType, Type, subtypes

ADJOINT: Final = f"{MAIN}_adjoint"


def with_loss(module: Module) -> Module:
    """@main takes an upstream gradient as well, and returns `(sum of result * upstream, result)`."""
    main, result_type = module.main, typecheck(module).result
    result, upstream = Var("result"), Var("upstream", result_type)
    builder = Builder(module.operators)
    terms = list(_weighted(builder.term(result, result_type), builder.term(upstream, result_type)))
    if not terms or not differentiated(module):
        raise Unsupported("there are no floats to differentiate")
    dtype = max(each.dtype for each in terms)
    loss = reduce(add, (each.cast(dtype) for each in terms))
    body = Let(result, main.body, Tuple((loss.expr, result)))
    return module.with_main(replace(main, params=(*main.params, upstream), body=body, result_type=None))


def _weighted(result: Term, upstream: Term) -> Iterator[Term]:
    if isinstance(result.type, TupleType):
        for pair in zip(result, upstream, strict=True):
            yield from _weighted(*pair)
    elif result.dtype in FLOATS:
        yield (result * upstream).apply("sum") if result.rank else result * upstream


def differentiated(module: Module) -> list[int]:
    """The positions of the parameters that hold floats."""
    positions = []
    for position, parameter in enumerate(typecheck(module).parameters):
        kinds = {each.dtype in FLOATS for each in subtypes(parameter) if isinstance(each, TensorType)}
        if len(kinds) > 1:
            raise Unsupported("Relax does not say what gradient the integers in a parameter get")
        positions += [position] * (True in kinds)
    return positions


def unpack_value(source: Module, returned: Value) -> Value:
    """`(result, gradients)`, from what the adjoint function returned."""
    (_, result), gradients = returned
    return result, _all_gradients(source, gradients.__getitem__, np.asarray, tuple)


def unpack_module(source: Module, derived: Module) -> Module:
    """A module that returns `(result, gradients)`, from one whose @main is the adjoint function."""
    signature = typecheck(source)
    params = tuple(Var("x", each) for each in (*signature.parameters, signature.result))
    returned = Call(Global(ADJOINT), params)

    def gradient(index: int) -> Expr:
        return Projection(Projection(returned, 1), index)

    gradients = _all_gradients(source, gradient, Constant, Tuple)
    main = Function(params, Tuple((Projection(Projection(returned, 0), 1), gradients)))
    return derived.with_functions({**derived.functions, ADJOINT: derived.main, MAIN: main})


def _all_gradients(
    source: Module,
    given: Callable[[int], Any],
    tensor: Callable[[Value], Any],
    pack: Callable[[tuple[Any, ...]], Any],
) -> Any:
    """A gradient per parameter, as values or as expressions: zeros for those that hold no floats."""

    def zeros(of: Type) -> Any:
        if isinstance(of, TensorType):
            return tensor(np.zeros(of.shape, of.dtype))
        return pack(tuple(map(zeros, of.parts)))

    chosen, parameters = differentiated(source), enumerate(typecheck(source).parameters)
    return pack(tuple(given(chosen.index(at)) if at in chosen else zeros(each) for at, each in parameters))
