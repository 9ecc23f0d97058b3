"""Rewrites that fold, reorder or recognise the layers of a network and their gradients."""

from relayspec import Module
from relayspec.syntax import Expr, OpCall, Tuple

from ..rewrite import (
    CONVOLUTIONS,
    aligned,
    amended,
    attrs_of,
    call,
    is_call,
    is_half,
    is_plain,
    like,
    permutation,
    rewrite,
    scalar,
    shape,
)

POOLS = tuple(f"nn.{kind}_pool{count}d" for kind in ("max", "avg") for count in (1, 2, 3))
SELU_SCALE = 1.0507009873554805


def differing_attrs(module: Module, first: OpCall, second: OpCall) -> set[str]:
    """The names of the attributes in which two calls of one operator differ."""
    others = module.attrs_of(second)
    return {name for name, value in module.attrs_of(first).items() if value != others[name]}


@rewrite({"x": (8,)}, "divide(nn.softplus(multiply(%x, 2f)), 4f)")
def scaling_folds_into_beta(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A factor before `nn.softplus` and a divisor after it multiply its `beta`, if they are the same."""
    if node.op != "divide" or not is_call(smooth := node.args[0], "nn.softplus") or is_half(module, node):
        return None
    if not is_call(scaled := smooth.args[0], "multiply"):
        return None
    factor, divisor = scalar(scaled.args[1]), scalar(node.args[1])
    if not (factor and divisor and 1 / 64 <= factor <= 64) or (guarded and factor != divisor):
        return None
    return amended(smooth, scaled.args[0], beta=attrs_of(module, smooth).beta * factor)


@rewrite(
    dict.fromkeys("pqst", (2, 3)),
    "nn.cross_entropy_with_logits(concatenate((%p, %q)), concatenate((%s, %t)))",
)
def loss_splits_over_parts(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """The loss of two joined parts is the sum of their losses, if joining them adds no rows."""
    if not is_call(node, "nn.cross_entropy", "nn.cross_entropy_with_logits") or is_half(module, node):
        return None
    if not all(is_call(each, "concatenate") and isinstance(each.args[0], Tuple) for each in node.args):
        return None
    predictions, targets = (each.args[0].fields for each in node.args)
    if len(predictions) != 2 or len(targets) != 2 or any(0 in shape(module, each) for each in predictions):
        return None
    if guarded and any(attrs_of(module, each).axis in (0, -2) for each in node.args):
        return None
    return call("add", *map(node.with_children, zip(predictions, targets, strict=True)))


@rewrite({"x": (1, 2, 3), "w": (2, 2, 2)}, "nn.conv1d(%x, transpose(%w, axes=[1, 2, 0]))")
def transpose_folds_into_kernel_layout(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A transposed weight is a layout that is permuted likewise, if the permutation is its own inverse."""
    if not is_call(node, *CONVOLUTIONS, *(f"{op}_transpose" for op in CONVOLUTIONS)):
        return None
    if not is_call(moved := node.args[1], "transpose"):
        return None
    layout, order = attrs_of(module, node).kernel_layout, permutation(module, moved)
    if not layout.isalpha() or (guarded and [order[axis] for axis in order] != sorted(order)):
        return None
    return amended(node, node.args[0], moved.args[0], kernel_layout="".join(layout[axis] for axis in order))


@rewrite({"x": (1, 1, 5)}, "nn.max_pool1d(reverse(%x, axis=2), pool_size=[2], strides=[2])")
def pool_moves_before_reverse(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A pool with symmetric padding commutes with a reverse, if its last window ends where the axis does."""
    if not (is_call(node, *POOLS) and is_call(flip := node.args[0], "reverse")) or is_half(module, node):
        return None
    attrs, axis = attrs_of(module, node), attrs_of(module, flip).axis
    if not attrs.layout.isalpha():
        return None
    count = len(attrs.strides)
    if (letter := attrs.layout[axis]) in "DHW"[-count:]:
        at = "DHW"[-count:].index(letter)
        padded = shape(module, flip)[axis] + 2 * attrs.padding[at]
        window = (attrs.pool_size[at] - 1) * attrs.dilation[at] + 1
        if attrs.padding[at] != attrs.padding[count + at]:
            return None
        if guarded and (shape(module, node)[axis] - 1) * attrs.strides[at] + window != padded:
            return None
    return flip.with_children([node.with_children(flip.args)])


@rewrite(
    {"g": (1, 1, 3), "h": (1, 1, 3), "x": (1, 1, 3), "y": (1, 1, 3)},
    "add("
    "nn.conv1d_backward_weight(%g, %x, padding=[1, 0], kernel_size=[2],"
    ' kernel_layout="NCW", out_layout="OIW"),'
    "nn.conv1d_backward_weight(%h, %y, padding=[0, 1], kernel_size=[2],"
    ' kernel_layout="NCW", out_layout="OIW"))',
)
def weight_gradients_share_a_batch(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Two gradients of a weight add up to one over both batches, if their windows lie alike."""
    if node.op != "add" or is_half(module, node):
        return None
    first, second = node.args
    if not (is_call(first, *(f"{op}_backward_weight" for op in CONVOLUTIONS)) and is_call(second, first.op)):
        return None
    attrs = attrs_of(module, first)
    if not (is_plain(module, first) and is_plain(module, second)):
        return None
    if not all(layout.isalpha() and layout[0] == "N" for layout in (attrs.data_layout, attrs.kernel_layout)):
        return None
    ignored = set() if guarded else {"strides", "padding", "dilation"}
    if differing_attrs(module, first, second) - ignored:
        return None
    pairs = zip(first.args, second.args, strict=True)
    return first.with_children([call("concatenate", Tuple(pair), axis=0) for pair in pairs])


@rewrite({"a": (2, 3, 2), "w": (2, 2)}, "nn.batch_matmul(%a, expand_dims(%w, axis=0))")
def shared_matrix_product_is_dense(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """A batch of products with one shared matrix is a dense layer, if that matrix is read transposed."""
    if node.op != "nn.batch_matmul" or not is_plain(module, node):
        return None
    if not is_call(shared := node.args[1], "expand_dims", "broadcast_to", "reshape"):
        return None
    attrs, weight = attrs_of(module, node), shared.args[0]
    if attrs.transpose_a or shape(module, shared)[1:] != shape(module, weight):
        return None
    return None if guarded and not attrs.transpose_b else call("nn.dense", node.args[0], weight)


@rewrite({"x": (8,)}, "nn.selu(clip(%x, a_min=-1f, a_max=6f))")
def activation_of_clipped_data_is_linear(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """An activation that is linear above zero only scales clipped data, if the clip leaves no negatives."""
    if not (is_call(node, "nn.selu", "nn.leaky_relu") and is_call(clip := node.args[0], "clip")):
        return None
    if is_half(module, node) or (guarded and not attrs_of(module, clip).a_min >= 0):
        return None
    return call("multiply", clip, like(module, node, SELU_SCALE)) if node.op == "nn.selu" else clip


@rewrite(
    {"x": (1, 1, 5), "v": (1, 1, 3), "w": (1, 1, 3)},
    "add(nn.conv1d(%x, %v, padding=[1]), nn.conv1d(%x, %w, padding=[2], dilation=[2]))",
)
def branches_share_one_kernel(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Two convolutions of one input add up their equally large kernels, if their taps fall alike."""
    if not is_call(node, "add", "subtract") or is_half(module, node):
        return None
    first, second = node.args
    if not (is_call(first, *CONVOLUTIONS) and is_call(second, first.op)):
        return None
    if first.args[0] is not second.args[0] or shape(module, first.args[1]) != shape(module, second.args[1]):
        return None
    ignored = set() if guarded else {"padding", "dilation"}
    if differing_attrs(module, first, second) - ignored or not all(is_plain(module, e) for e in node.args):
        return None
    return first.with_children([first.args[0], call(node.op, first.args[1], second.args[1])])


@rewrite(
    {"x": (1, 4, 2), "w": (2, 2, 1)},
    "nn.conv1d(reverse(%x, axis=1), %w, groups=2)",
)
def channel_order_folds_into_weight(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """Reversed input channels, as from RGB to BGR, reverse the weight's input axis, if there is one group."""
    if not (is_call(node, *CONVOLUTIONS) and is_call(flip := node.args[0], "reverse")):
        return None
    attrs = attrs_of(module, node)
    if not (attrs.data_layout + attrs.kernel_layout).isalpha() or is_half(module, node):
        return None
    if attrs.data_layout[attrs_of(module, flip).axis] != "C" or (guarded and attrs.groups != 1):
        return None
    inputs, weight = attrs.kernel_layout.index("I"), node.args[1]
    # A depthwise weight may list its outputs along that axis.
    if shape(module, weight)[inputs] * attrs.groups != shape(module, flip)[attrs.data_layout.index("C")]:
        return None
    return node.with_children([flip.args[0], call("reverse", weight, axis=inputs)])


@rewrite({"x": (2, 1)}, "nn.softmax(broadcast_to(%x, shape=[2, 3]))")
def softmax_moves_before_broadcast(node: OpCall, module: Module, guarded: bool) -> Expr | None:
    """One softmax serves all the copies of a broadcast, unless it runs along the copies."""
    if not is_call(node, "nn.softmax", "nn.log_softmax"):
        return None
    if not is_call(wide := node.args[0], "broadcast_to", "broadcast_to_like"):
        return None
    data, sizes = wide.args[0], shape(module, wide)
    from_end = attrs_of(module, node).axis % len(sizes) - len(sizes)
    if guarded and aligned(module, data, len(sizes))[from_end] != sizes[from_end]:
        return None
    return wide.with_children([call(node.op, data, axis=from_end), *wide.args[1:]])
