"""Relax's calls of kernels, and of packed functions that write to an argument."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Final

import tvm
from tvm import relax

from ....spec.errors import TypeCheckError, Unsupported
from ....spec.operators import Term
from ....spec.tir.syntax import Buffer, Kernel, Variable
from ....spec.types import TensorType
from .. import externs
from ..context import Context
from ..memory import placeholders
from ..types import read_dtype
from .headers import Header, header_of, is_handle
from .prim_funcs import read_prim_func

# One name serves all of them, since passes rename kernels.
_STUB: Final = "a kernel without a body"


def call_tir(context: Context, node: Any, callee: Any) -> Term:
    """R-Kernel: `call_tir`, `call_tir_with_grad`, and `call_dps_packed` of a PrimFunc."""
    builder, kernel = context.builder, _kernel(context, callee)
    if any(map(is_handle, context.module[callee.name_hint].params)):
        raise Unsupported(f"the kernel {kernel.name}: a parameter that is a bare handle")
    inputs, (declared,) = context.spread(node.args[1]), node.ty_args
    likes = [_template(context, each) for each in externs.leaf_types(declared)]
    arguments = _arguments(context, kernel, [*inputs, *likes])
    if not kernel.body:
        results = _unknown_outputs(context, _STUB, inputs, likes)
    else:
        operands = builder.pack(arguments[: len(inputs)]), builder.pack(likes)
        results = list(builder.bind(builder.call("call_tir", *operands, kernel=kernel)))
    return externs.shaped_like(context, declared, iter(results))


def call_tir_inplace(context: Context, node: Any, callee: Any) -> Term:
    """R-Inplace."""
    inputs, (declared,) = context.spread(node.args[1]), node.ty_args
    indices = list(map(int, node.attrs.inplace_indices))
    results = [
        inputs[index] if index >= 0 else _new_output(context, _template(context, type_))
        for index, type_ in zip(indices, externs.leaf_types(declared), strict=True)
    ]
    added = [result for index, result in zip(indices, results, strict=True) if index < 0]
    call_prim_func(context, callee, inputs + added)
    return externs.shaped_like(context, declared, iter(results))


def call_inplace_packed(context: Context, node: Any, name: str) -> Term:
    inputs, (declared,) = [context.term(each) for each in node.args[1:]], node.ty_args
    returned = externs.unknown_result(context, name, inputs, declared)
    values = context.builder.fields(returned) if isinstance(declared, relax.TupleType) else [returned]
    results = [context.builder.bind(value) for value in values]
    for at, index in enumerate(map(int, node.attrs.inplace_indices)):
        if index >= 0:
            placeholders.assign(context.builder, inputs[index], results[at])
            results[at] = inputs[index]
    return context.builder.pack(results) if isinstance(declared, relax.TupleType) else results[0]


def call_prim_func(context: Context, callee: Any, args: Sequence[Term]) -> Term:
    """R-Inplace: a direct call, which writes to its arguments' own memory."""
    builder, kernel = context.builder, _kernel(context, callee)
    params = context.module[callee.name_hint].params
    if not kernel.body:
        if not any(map(is_handle, params)):
            _arguments(context, kernel, args)
        # Sizes may follow the outputs.
        write_unknown_outputs(context, _STUB, sorted(args, key=lambda each: not _is_size(context, each)))
        return builder.pack([])
    handles = [at for at, param in enumerate(params) if is_handle(param) and at < len(args)]
    args = [
        each for at, arg in enumerate(args) for each in (header_of(builder, arg) if at in handles else [arg])
    ]
    if len(params) + (len(Header._fields) - 1) * len(handles) < len(kernel.params):
        result = builder.zeros([], kernel.params[-1].dtype)
        *inputs, _ = _arguments(context, kernel, [*args, result])
        return builder.call("call_tir", builder.pack(inputs), builder.pack([result]), kernel=kernel)[0]
    arguments = _arguments(context, kernel, args)
    context.unwritten.difference_update(builder.origin(each) for each in args)
    return placeholders.call(builder, kernel, arguments)


def write_unknown_outputs(context: Context, name: str, args: Sequence[Term]) -> bool:
    """R-Destination: fill the new tensors at the end of an unknown function's arguments, if there are any."""
    builder, count = context.builder, len(args)
    while count and builder.origin(args[count - 1]) in context.unwritten:
        count -= 1
    outputs = args[count:]
    for output, value in zip(outputs, _unknown_outputs(context, name, args[:count], outputs), strict=True):
        placeholders.assign(builder, output, value)
        context.unwritten.discard(builder.origin(output))
    return bool(outputs)


def _is_size(context: Context, arg: Term) -> bool:
    return arg.type == TensorType((), "int64") and context.builder.origin(arg) not in context.unwritten


def is_prim_func(context: Context, callee: Any) -> bool:
    is_defined = isinstance(callee, relax.GlobalVar) and callee.name_hint in context.module
    return is_defined and isinstance(context.module[callee.name_hint], tvm.tirx.PrimFunc)


def _kernel(context: Context, callee: Any) -> Kernel:
    if not is_prim_func(context, callee):
        raise Unsupported("a kernel that is not a PrimFunc of the module")
    return read_prim_func(context.module, str(callee.name_hint))


def _new_output(context: Context, like: Term) -> Term:
    output = placeholders.allocate(context.builder, like)
    context.unwritten.add(context.builder.origin(output))
    return output


def _unknown_outputs(
    context: Context, name: str, inputs: Sequence[Term], likes: Sequence[Term]
) -> list[Term]:
    """The values that `call_dps_packed` has for these outputs."""
    names = externs.result_names(name, len(likes))
    values = (
        externs.unknown_tensor(context, each, inputs, like) for each, like in zip(names, likes, strict=True)
    )
    return [context.builder.bind(value) for value in values]


def _arguments(context: Context, kernel: Kernel, args: Sequence[Term]) -> list[Term]:
    """A term for each parameter. Raises `TypeCheckError` for a call that TVM's runtime would refuse."""
    if len(args) != len(kernel.params):
        message = f"the kernel {kernel.name} takes {len(kernel.params)} arguments, but is given {len(args)}"
        raise TypeCheckError(message, context.builder.span, rule="call_tir/count")
    return [_argument(context, kernel, *pair) for pair in zip(kernel.params, args, strict=True)]


def _argument(context: Context, kernel: Kernel, param: Buffer | Variable, arg: Term) -> Term:
    if not isinstance(arg.type, TensorType):
        raise Unsupported(f"an argument of the kernel {kernel.name} that is not known to be a tensor")
    if isinstance(param, Variable) and arg.rank == 0:
        return arg.cast(param.dtype)
    if isinstance(param, Buffer) and (arg.rank, arg.dtype) == (len(param.shape), param.dtype):
        return arg
    wanted = f"{param.dtype} of rank {len(param.shape)}" if isinstance(param, Buffer) else "a scalar"
    given = context.builder.type_of(arg)
    message = f"the parameter {param.name} of the kernel {kernel.name} is {wanted}, but is given {given}"
    raise TypeCheckError(message, context.builder.span, rule="call_tir/parameters")


def _template(context: Context, tensor_type: Any) -> Term:
    if not isinstance(tensor_type, relax.TensorType) or (dtype := read_dtype(tensor_type.dtype)) is None:
        raise Unsupported("an output of a kernel that is not a tensor of a known dtype")
    return context.builder.zeros(context.sizes_of_type(tensor_type), dtype)
