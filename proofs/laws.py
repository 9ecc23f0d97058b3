"""Laws: properties of the operators' type relations, written without using those relations' code."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from typing import Final

from ..spec.operators import OPERATORS, Settings, Term
from ..spec.operators.layouts import parse_layout
from ..spec.operators.reductions import REDUCTIONS
from ..spec.operators.sizes import Condition, all_of, implies, product, same_shape, select
from ..spec.types import Size, TensorType
from .case import Call, Case
from .theorem import Theorem

_BROADCASTING: Final = [op for op, each in OPERATORS.items() if each.broadcasts and len(each.operands) == 2]
_RESHAPES: Final = [
    op for op, each in OPERATORS.items() if each.traits.keeps_order and not each.traits.elementwise
]
_LAWS: Final[list[Theorem]] = []

_Law = Callable[[str, Case], None]


def _law(name: str, ops: Sequence[str], *, rank_polymorphic: bool = False) -> Callable[[_Law], _Law]:
    """Register a law for each of the operators. The function's docstring is its statement."""

    def register(law: _Law) -> _Law:
        statement = " ".join((law.__doc__ or "").split())
        _LAWS.extend(
            Theorem(f"{op}/{name}", statement, (op,), partial(law, op), rank_polymorphic) for op in ops
        )
        return law

    return register


def laws(op: str) -> list[Theorem]:
    return [law for law in _LAWS if op in law.operators]


def _claim_shape(case: Case, term: Term, shape: Sequence[Size]) -> None:
    case.claim_type(term, TensorType(shape, term.dtype), "the result")


def _one_dtype(terms: Sequence[Term]) -> bool:
    return len({term.dtype for term in terms}) == 1


def _either_way(case: Case, first: Callable[..., Term], second: Callable[..., Term]) -> None:
    """Claim that each expression is well-typed if the other is, with the same type.

    Each is a function that builds its expression with the `call` function that it is given.
    """
    assumed, claimed = case.each(((first, second), (second, first)))
    expected = assumed(lambda *call, **attrs: case.given(case.call_of(*call, **attrs)))
    case.claim_type(claimed(case.call), expected.type, "the other side")


@_law("accepts", ["nn.bias_add"], rank_polymorphic=True)
def _bias_accepts(op: str, case: Case) -> None:
    """It accepts exactly a vector of the axis's size and the data's dtype, and keeps the data's type."""
    call = case.any_call(op)
    (data, bias), axis = call.operands, call.attrs.axis

    def fits() -> Condition:
        in_range = -data.rank <= axis < data.rank
        return in_range and _one_dtype(call.operands) and same_shape(bias.shape, [data.shape[axis]])

    case.claim_type(case.exactly_if(call, fits, "the bias fits the axis"), data.type, "the result")


@_law("expands", ["nn.bias_add"], rank_polymorphic=True)
def _bias_expands(op: str, case: Case) -> None:
    """Its type is that of `add`, after `expand_dims` has given the bias an axis for each later one."""
    call = case.any_call(op)
    result, (data, bias) = case.given(call), call.operands
    column = bias.apply("expand_dims", axis=1, num_newaxis=data.rank - 1 - call.attrs.axis % data.rank)
    case.claim_type(data + column, result.type, "the sum")


def _agree(fields: Sequence[Term], free_axis: int | None) -> Condition:
    first = fields[0]
    if not _one_dtype(fields) or any(field.rank != first.rank for field in fields):
        return False
    axes = [axis for axis in range(first.rank) if axis != free_axis]
    return all_of(field.shape[axis] == first.shape[axis] for field in fields for axis in axes)


@_law("accepts", ["concatenate"], rank_polymorphic=True)
def _concatenate_accepts(op: str, case: Case) -> None:
    """It accepts exactly tensors that agree off its axis, and adds their sizes on it."""
    call = case.any_call(op)
    fields, axis = list(call.operands[0]), call.attrs.axis
    shape = list(fields[0].shape)

    def fits() -> Condition:
        return -len(shape) <= axis < len(shape) and _agree(fields, axis % len(shape))

    result = case.exactly_if(call, fits, "the tensors agree off the axis")
    shape[axis] = sum(field.shape[axis] for field in fields)
    _claim_shape(case, result, shape)


@_law("associative", ["concatenate"], rank_polymorphic=True)
def _concatenate_associative(op: str, case: Case) -> None:
    """Both groupings of three tensors are well-typed if one is, with the same type."""
    a = case.tensor("a")
    b, c, axis = case.tensor("b", a.rank), case.tensor("c", a.rank), case.unknowns.axis(a.rank)
    _either_way(
        case,
        lambda call: call(op, case.pack([call(op, case.pack([a, b]), axis=axis), c]), axis=axis),
        lambda call: call(op, case.pack([a, call(op, case.pack([b, c]), axis=axis)]), axis=axis),
    )


def _joined_with_ends(op: str, case: Case) -> tuple[Call, Term, list[Size]]:
    """Where each tensor ends in the result, according to the relation on the tensors up to it."""
    call = case.any_call(op)
    result, fields, axis = case.given(call), list(call.operands[0]), call.attrs.axis
    prefixes = (case.pack(fields[: count + 1]) for count in range(len(fields)))
    return call, result, [prefix.apply(op, axis=axis).shape[axis] for prefix in prefixes]


@_law("split-undoes", ["concatenate"], rank_polymorphic=True)
def _split_undoes(op: str, case: Case) -> None:
    """`split` at the joints gives back the operands' types, if none is empty along the axis."""
    call, result, ends = _joined_with_ends(op, case)
    case.assume(all_of(field.shape[call.attrs.axis] > 0 for field in call.operands[0]))
    parts = result.apply("split", indices_or_sections=ends[:-1], axis=call.attrs.axis)
    case.claim_type(parts, call.operands[0].type, "the split")


@_law("one-source", ["concatenate"], rank_polymorphic=True)
def _one_source(op: str, case: Case) -> None:
    """Each index of the result along the axis falls in exactly one operand."""
    call, result, ends = _joined_with_ends(op, case)
    axis, index = call.attrs.axis, case.unknowns.integer(0)
    case.assume(index < result.shape[axis])
    offsets = (index - start for start in (0, *ends))
    inside = (
        (at >= 0) & (at < field.shape[axis]) for field, at in zip(call.operands[0], offsets, strict=False)
    )
    case.claim(sum(select(each, 1, 0) for each in inside) == 1, "an index has no source, or several")


@_law("concatenate-undoes", ["split"])
def _concatenate_undoes(op: str, case: Case) -> None:
    """Joining the parts gives back the data's type."""
    call = case.any_call(op)
    joined = case.given(call).apply("concatenate", axis=call.attrs.axis)
    case.claim_type(joined, call.operands[0].type, "the concatenation")


@_law("accepts", ["stack"])
def _stack_accepts(op: str, case: Case) -> None:
    """It accepts exactly tensors of one type, and agrees with `expand_dims` and `concatenate`."""
    call = case.any_call(op)
    fields, axis = list(call.operands[0]), call.attrs.axis
    positions = fields[0].rank + 1
    result = case.exactly_if(
        call, lambda: -positions <= axis < positions and _agree(fields, None), "they agree"
    )
    layers = case.pack(field.apply("expand_dims", axis=axis) for field in fields)
    case.claim_type(layers.apply("concatenate", axis=axis), result.type, "the concatenation")


@_law("broadcasts", _BROADCASTING, rank_polymorphic=True)
def _broadcasts(op: str, case: Case) -> None:
    """It accepts exactly operands of one dtype whose sizes, from the last, are equal or 1, and the result has
    the size that is not 1."""
    call = case.any_call(op)
    pairs = list(zip_longest(*(operand.shape[::-1] for operand in call.operands), fillvalue=1))

    def fit() -> Condition:
        return _one_dtype(call.operands) and all_of(implies((a != 1) & (b != 1), a == b) for a, b in pairs)

    result = case.exactly_if(call, fit, "the shapes broadcast")
    _claim_shape(case, result, [select(b != 1, b, a) for a, b in reversed(pairs)])


@_law("commutative", ["add"], rank_polymorphic=True)
def _commutative(op: str, case: Case) -> None:
    """Broadcasting is commutative: swapping the operands keeps the call well-typed, and keeps its type."""
    call = case.any_call(op)
    result = case.given(call)
    case.claim_type(case.call(op, *reversed(call.operands)), result.type, "the swapped call")


@_law("associative", ["add"], rank_polymorphic=True)
def _associative(op: str, case: Case) -> None:
    """Broadcasting is associative: both groupings are well-typed if one is, with the same type."""
    a, b, c = map(case.tensor, "abc")
    _either_way(case, lambda call: call(op, call(op, a, b), c), lambda call: call(op, a, call(op, b, c)))


@_law("undoes-broadcasting", ["collapse_sum_like"], rank_polymorphic=True)
def _collapse_undoes(op: str, case: Case) -> None:
    """It takes a broadcast result back to either operand's type, and accepts only what broadcasts back."""
    a, b = case.tensor("a"), case.tensor("b")
    if case.each((False, True)):
        case.claim_type(case.given(case.call_of(op, a, b)) + a, a.type, "the sum with the data")
    else:
        total, operand = case.given(case.call_of("add", a, b)), case.each((a, b))
        case.claim_type(total.apply(op, operand), operand.type, "the collapsed sum")


@_law("keeps-count", [*_RESHAPES, "transpose"])
def _keeps_count(op: str, case: Case) -> None:
    """The result has as many elements as the data."""
    call = case.any_call(op)
    result = case.given(call)
    case.claim(product(result.shape) == product(call.operands[0].shape), "the number of elements changes")


@_law("reduces", REDUCTIONS, rank_polymorphic=True)
def _reduces(op: str, case: Case) -> None:
    """Exactly the listed axes go, or shrink to 1. With `exclude`, exactly the others do."""
    call = case.any_call(op)
    result, attrs, data = case.given(call), call.attrs, call.operands[0]
    shape: list[Size] = []
    for axis, size in enumerate(data.shape):
        goes = not attrs.axis or (axis in attrs.axis or axis - data.rank in attrs.axis) != attrs.exclude
        shape += [1] * attrs.keepdims if goes else [size]
    _claim_shape(case, result, shape)


@_law("exclude", REDUCTIONS, rank_polymorphic=True)
def _exclude(op: str, case: Case) -> None:
    """`exclude` is the complement: listing the other axes instead keeps the call well-typed, and its type."""
    call = case.any_call(op)
    result, attrs, rank = case.given(call), call.attrs, call.operands[0].rank
    others = tuple(axis for axis in range(rank) if not {axis, axis - rank} & set(attrs.axis or ()))
    # An empty list means all axes, so it is not the complement of any list.
    case.assume(bool(attrs.axis and others))
    complement = Settings(**vars(attrs) | {"axis": others, "exclude": not attrs.exclude})
    case.claim_type(case.accepted(replace(call, attrs=complement)), result.type, "the complement")


@_law("inner-sizes", ["nn.dense", "nn.matmul", "nn.batch_matmul"])
def _inner_sizes(op: str, case: Case) -> None:
    """The two sizes that are summed over are equal."""
    call = case.any_call(op)
    case.given(call)
    (a, b), flags = call.operands, vars(call.attrs)
    inner = (
        a.shape[-2 if flags.get("transpose_a") else -1],
        b.shape[-1 if flags.get("transpose_b", True) else -2],
    )
    case.claim(inner[0] == inner[1], "the inner sizes differ")


def _plane(term: Term, layout: str) -> list[Size]:
    return [term.shape[parse_layout(layout).axis(name)] for name in "HW"]


def _claim_windows(
    case: Case,
    attrs: Settings,
    sizes: Sequence[Size],
    taps: Sequence[Size],
    counts: Sequence[Size],
    ceil: bool,
) -> None:
    side = case.each((0, 1))
    padded = attrs.padding[side] + sizes[side] + attrs.padding[side + 2]
    stride, count = attrs.strides[side], counts[side]

    def end(window: Size) -> Size:
        return window * stride + (taps[side] - 1) * attrs.dilation[side] + 1

    case.claim(count >= 1, "there is no window")
    if ceil:
        case.claim(end(count - 1) < padded + stride, "the last window hangs over by a whole stride")
        case.claim(end(count - 1) >= padded, "the last window stops short of the padded input's end")
    else:
        case.claim(end(count - 1) <= padded, "the last window leaves the padded input")
        case.claim(end(count) > padded, "one more window would fit")


@_law("windows", ["nn.max_pool2d", "nn.avg_pool2d"])
def _pool_windows(op: str, case: Case) -> None:
    """Every window lies inside the padded input, and one more would not. With `ceil_mode` the last window
    instead reaches the padded input's end and hangs over by less than a stride, so the others lie inside."""
    call = case.any_call(op)
    result, attrs = case.given(call), call.attrs
    sizes, counts = _plane(call.operands[0], attrs.layout), _plane(result, attrs.layout)
    _claim_windows(case, attrs, sizes, attrs.pool_size, counts, attrs.ceil_mode)


@_law("windows", ["nn.conv2d"])
def _convolution_windows(op: str, case: Case) -> None:
    """Every window lies inside the padded input, and one more would not."""
    call = case.any_call(op)
    result, attrs, (data, weight) = case.given(call), call.attrs, call.operands
    counts = _plane(result, attrs.out_layout or attrs.data_layout)
    _claim_windows(
        case, attrs, _plane(data, attrs.data_layout), _plane(weight, attrs.kernel_layout), counts, False
    )


@_law("restores-size", ["nn.conv2d_transpose"])
def _restores_size(op: str, case: Case) -> None:
    """It takes a convolution's result back to the input's shape, if `output_padding` is the number of rows
    and of columns of the padded input that lie after the last window."""
    data, weight, integer = case.tensor("data", 4), case.tensor("weight", 4), case.unknowns.integer
    strides, dilation, padding = (
        [integer(1), integer(1)],
        [integer(1), integer(1)],
        [integer(0) for _ in range(4)],
    )
    attrs = {"strides": strides, "dilation": dilation, "padding": padding, "groups": integer(1)}
    result = case.given(case.call_of("nn.conv2d", data, weight, **attrs))
    unread = [
        (padding[i] + data.shape[2 + i] + padding[2 + i] - (weight.shape[2 + i] - 1) * dilation[i] - 1)
        % strides[i]
        for i in (0, 1)
    ]
    case.claim_type(
        result.apply(op, weight, output_padding=unread, **attrs), data.type, "the transposed result"
    )


@_law("inverts", ["layout_transform"])
def _inverts(op: str, case: Case) -> None:
    """Swapping the two layouts gives back the data's type, if every block is full."""
    call = case.any_call(op)
    result, (data,), attrs = case.given(call), call.operands, call.attrs
    source, target = parse_layout(attrs.src_layout), parse_layout(attrs.dst_layout)
    case.assume(target.has_full_blocks(source.sizes(data.shape, source.dimensions), source.dimensions))
    back = result.apply(op, src_layout=attrs.dst_layout, dst_layout=attrs.src_layout)
    case.claim_type(back, data.type, "the round trip")
