"""An operator of one's own, which takes a tuple of tensors."""

from relayspec.operators import FLOATS, Attribute, Number, Operand, Operator, all_of, same_shape


def relation(require, attrs, data):
    first = data.fields[0]
    require("same-dtype", all(field.dtype == first.dtype for field in data.fields))
    require("same-shape", all_of(same_shape(field.shape, first.shape) for field in data.fields))
    return first


def kernel(attrs, data):
    return attrs.scale * sum(field * field for field in data)


def gradient(call, data):
    # One entry per operand. The entry for a tuple has one gradient per field.
    return [[call.upstream * field * (2 * call.attrs.scale) for field in data]]


SUM_OF_SQUARES = Operator(
    name="sum_of_squares",
    summary="`scale` times the sum of the tensors' squares, element by element.",
    operands=(Operand("data", FLOATS, is_tuple=True),),
    attributes=(Attribute("scale", Number(), 1.0, "The factor."),),
    constraints={
        "same-dtype": "The tensors have the same dtype.",
        "same-shape": "The tensors have the same shape.",
    },
    relation=relation,
    kernel=kernel,
    gradient=gradient,
)
