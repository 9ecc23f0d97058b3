"""Random calls of each Relax operator, with inputs inside its domain."""

# A table of one line for each operator reads best unbroken.
# ruff: noqa: E501

import itertools
import random
from operator import attrgetter

import numpy as np
import tvm
from tvm import relax


class Call:
    """Draws the arguments of one call. Each tensor becomes a parameter, and has an input."""

    def __init__(self, seed):
        self.choices = random.Random(seed)
        self.numbers = np.random.default_rng(self.choices.getrandbits(32))
        self.params, self.inputs = [], []
        self.shape = self.sizes(self.pick(2, 3))
        self.axis = self.choices.randrange(-len(self.shape), len(self.shape))

    def pick(self, *options):
        return self.choices.choice(options)

    def flag(self):
        return self.pick(False, True)

    def sizes(self, count, low=1, high=4):
        return [self.choices.randint(low, high) for _ in range(count)]

    def given(self, value):
        self.inputs.append(np.asarray(value))
        self.params.append(relax.Var(f"x{len(self.params)}", relax.TensorType(value.shape, str(value.dtype))))
        return self.params[-1]

    def floats(self, shape=None, low=-2, high=2):
        return self.given(
            self.numbers.uniform(low, high, self.shape if shape is None else shape).astype("float32")
        )

    def integers(self, shape=None, low=-5, high=6, dtype="int64"):
        return self.given(
            self.numbers.integers(low, high, self.shape if shape is None else shape).astype(dtype)
        )

    def bools(self, shape=None):
        return self.integers(shape, 0, 2, "bool")

    def pair(self, draw, *bounds):
        """Two tensors that broadcast."""
        return draw(), draw([self.pick(1, size) for size in self.shape[self.pick(0, 1) :]], *bounds)

    def axes(self):
        return self.choices.sample(range(len(self.shape)), self.pick(1, 2))

    def resized(self, size):
        """The shape with another size along the axis."""
        return [size if at == self.axis % len(self.shape) else each for at, each in enumerate(self.shape)]

    def vectors(self, count, low=-2):
        return [self.floats([self.shape[self.axis]], low) for _ in range(count)]

    def image(self, dimensions, channels=2):
        return self.floats([self.pick(1, 2), channels, *self.sizes(dimensions, 4, 6)])

    def window(self, dimensions):
        return {
            "strides": self.sizes(dimensions, 1, 3),
            "padding": self.sizes(2 * dimensions, 0, 1),
            "dilation": self.sizes(dimensions, 1, 2),
        }

    def boxes(self):
        """Rows of a class, a score and two corners."""
        rows = self.numbers.uniform(0, 1, (2, 5, 6))
        rows[..., 0], rows[..., 4:] = rows[..., 0].round(), rows[..., 4:] + 1
        return self.given(rows.astype("float32"))

    def regions(self):
        corners = np.sort(self.numbers.uniform(0, 5, (3, 2, 2)), 1).reshape(3, 4)
        return self.given(np.insert(corners, 0, 0, 1).astype("float32"))


def convolution(op, c, dimensions, transposed):
    groups, window = c.pick(1, 2), c.window(dimensions)
    weight = [2, 2] if transposed else [4, 2 // groups]
    if transposed:
        window["output_padding"] = [c.pick(0, stride - 1) for stride in window["strides"]]
    return op(c.image(dimensions), c.floats(weight + c.sizes(dimensions, 1, 2)), groups=groups, **window)


def pooling(c, dimensions):
    return {
        "pool_size": c.sizes(dimensions, 2, 2),
        "ceil_mode": c.flag(),
        "count_include_pad": c.flag(),
        **c.window(dimensions),
    }


def backward(op, c, forward, *operands, **attrs):
    shape = relax.BlockBuilder().normalize(forward(*operands, **attrs)).ty.shape
    return op(c.floats([int(size) for size in shape]), *operands, **attrs)


def loss(c):
    batch, classes, *rest = c.shape
    weights = [c.floats([classes], 0.5)] * c.flag()
    return c.floats(), c.integers([batch, *rest], 0, classes), *weights


def reduction(c):
    return {"reduction": c.pick("none", "sum", "mean"), "ignore_index": c.pick(-100, 1)}


def attention(op, c, has_bias):
    queries, keys, heads = c.sizes(3)
    operands = [c.floats([2, length, heads, 3]) for length in (queries, keys, keys)]
    bias = [c.floats([1, heads, queries, keys])] if has_bias else []
    scale = c.pick(None, tvm.tirx.FloatImm("float32", 0.5))
    return op(*operands, *bias, scale=scale, causal_mask=c.pick(None, "TopLeft", "BottomRight"))


def resize(op, c, dimensions):
    modes = (
        "half_pixel",
        "align_corners",
        "asymmetric",
        "pytorch_half_pixel",
        "tf_half_pixel_for_nn",
        "tf_crop_and_resize",
    )
    return op(
        c.image(dimensions),
        c.sizes(dimensions, 2, 7),
        roi=[c.pick(0.0, 0.25) for _ in range(dimensions)] + [c.pick(0.75, 1.25) for _ in range(dimensions)],
        method=c.pick("nearest_neighbor", "linear", "cubic"),
        coordinate_transformation_mode=c.pick(*modes),
        rounding_method=c.pick("", "round", "floor", "ceil", "round_prefer_floor", "round_prefer_ceil"),
        cubic_exclude=c.pick(0, 1),
    )


def affine(c):
    return {"center": c.pick(True, True, False), "scale": c.pick(True, True, False)}


def channel_norm(op, c, *groups):
    return op(c.image(2, 4), c.floats([4]), c.floats([4]), *groups, 1, c.pick([2, 3], [-1]), **affine(c))


def along_axes(op, c, parameters, **attrs):
    axes = sorted(c.axes())
    return op(
        c.floats(), *(c.floats([c.shape[axis] for axis in axes]) for _ in range(parameters)), axes, **attrs
    )


def slicing(c, count):
    strides = [c.pick(1, 2, -1) for _ in range(count)]
    return [c.pick(0, -9) if each > 0 else -1 for each in strides], [9 * each for each in strides], strides


def inspection(op, c):
    return relax.Call(op, [c.floats(), *[relax.prim_value(c.pick(0, 1))] * op.name.endswith("_i")])


# Operators, and a function of the operator and a `Call` that draws a call of it.
FAMILIES = {
    "abs asinh atan ceil cos cosh erf exp floor negative round sigmoid sign sin sinh square tan tanh trunc isfinite isinf isnan flatten size ones_like zeros_like nn.relu nn.gelu nn.gelu_tanh nn.selu nn.silu nn.dropout nn.batch_flatten grad.no_grad grad.start_checkpoint grad.end_checkpoint": lambda op, c: op(c.floats()),
    "acos asin atanh": lambda op, c: op(c.floats(None, -0.9, 0.9)),
    "acosh log rsqrt sqrt": lambda op, c: op(c.floats(None, 1.1, 5)),
    "add subtract multiply maximum minimum equal not_equal less less_equal greater greater_equal": lambda op, c: op(*c.pair(c.pick(c.floats, c.integers))),
    "divide floor_divide mod floor_mod": lambda op, c: op(*c.pair(c.pick(c.floats, c.integers), *c.pick((1, 4), (-4, -1)))),
    "atan2 log_add_exp": lambda op, c: op(*c.pair(c.floats)),
    "power": lambda op, c: op(c.floats(None, 0.5), c.floats()),
    "logical_and logical_or logical_xor": lambda op, c: op(*c.pair(c.bools)),
    "logical_not": lambda op, c: op(c.bools()),
    "bitwise_and bitwise_or bitwise_xor left_shift right_shift": lambda op, c: op(*c.pair(c.integers, 0, 9)),
    "bitwise_not": lambda op, c: op(c.integers()),
    "clip": lambda op, c: op(c.floats(), c.pick(-1.0, 0.0), c.pick(0.5, 1.0)),
    "astype": lambda op, c: op(c.floats(), c.pick("int32", "float16", "bool", "bfloat16")),
    "where": lambda op, c: op(c.bools(), *c.pair(c.floats)),
    "ewise_fma": lambda op, c: op(c.floats(), c.floats(), c.floats()),
    "sum mean prod max min variance std": lambda op, c: op(c.floats(), c.pick(None, c.axes()), c.flag()),
    "argmax argmin median": lambda op, c: op(c.floats(), c.pick(None, c.axis), c.flag()),
    "cumsum cumprod": lambda op, c: op(c.floats(), c.pick(None, c.axis), exclusive=c.flag()),
    "flip nn.softmax nn.log_softmax": lambda op, c: op(c.floats(), c.axis),
    "zeros ones": lambda op, c: op(c.shape, c.pick("float32", "int8", "bool")),
    "full": lambda op, c: op(c.shape, c.floats([]), c.pick(None, "int32")),
    "full_like": lambda op, c: op(c.floats(), c.floats([])),
    "arange": lambda op, c: op(c.pick(-2, 0, 1), c.pick(3, 8), c.pick(1, 2, 3), c.pick("int64", "float32")),
    "eye": lambda op, c: op(*c.sizes(2), c.pick(-1, 0, 2)),
    "eye_like tril triu": lambda op, c: op(c.floats(c.sizes(2)), c.pick(-1, 0, 2)),
    "hamming_window": lambda op, c: op(c.pick(3, 6), c.flag(), 0.54, 0.46, "float32"),
    "one_hot": lambda op, c: op(c.integers(None, 0, 3), relax.prim_value(1.5), relax.prim_value(0.0), 3, c.pick(0, 1, -1)),
    "reshape": lambda op, c: op(c.floats(), c.pick(c.shape[::-1], [-1, c.shape[0]])),
    "permute_dims": lambda op, c: op(c.floats(), c.choices.sample(range(len(c.shape)), len(c.shape))),
    "expand_dims": lambda op, c: op(c.floats(), c.axes()),
    "squeeze": lambda op, c: op(c.floats(c.resized(1)), c.pick(None, c.axis)),
    "broadcast_to": lambda op, c: op(c.floats(c.resized(1)), [2, *c.shape]),
    "collapse_sum_to": lambda op, c: op(c.floats([2, *c.shape]), c.resized(1)),
    "collapse_sum_like": lambda op, c: op(*c.pair(c.floats)),
    "concat": lambda op, c: op([c.floats(), c.floats(c.resized(2))], c.axis),
    "stack": lambda op, c: op([c.floats(), c.floats()], c.axis),
    "split": lambda op, c: op(c.floats(c.resized(5)), c.pick(2, 5, [1, 3]), c.axis),
    "repeat": lambda op, c: op(c.floats(), 2, c.pick(None, c.axis)),
    "tile": lambda op, c: op(c.floats(), c.sizes(c.pick(1, 2, 4), 1, 2)),
    "meshgrid": lambda op, c: op([c.floats([size]) for size in c.shape], c.pick("ij", "ij", "xy")),
    "layout_transform": lambda op, c: op(c.floats([3, 4]), c.pick(lambda i, j: (j, i), lambda i, j: (j // 2, i, j % 2))),
    "strided_slice": lambda op, c: op(c.floats(), [c.axis], *slicing(c, 1)),
    "dynamic_strided_slice": lambda op, c: op(c.floats(), *(c.given(np.array(each)) for each in slicing(c, len(c.shape)))),
    "slice_scatter": lambda op, c: op(c.floats(c.resized(5)), c.floats(c.resized(2)), 1, 4, 2, c.axis),
    "reverse_sequence": lambda op, c: op(c.floats(), c.integers(c.shape[:1], 1, c.shape[1] + 1)),
    "take": lambda op, c: op(c.floats(), c.integers([2, 3]), c.axis, c.pick("clip", "wrap", "nan")),
    "gather_elements": lambda op, c: op(c.floats(), c.integers(c.resized(2), 0, c.shape[c.axis]), c.axis),
    "gather_nd": lambda op, c: op(c.floats(), c.integers([3, 2], 0, min(c.shape))),
    "index_tensor": lambda op, c: op(c.floats(), [c.integers([2, 1], 0, c.shape[0]), c.integers([3], -c.shape[1], c.shape[1])]),
    "index_put": lambda op, c: op(c.floats(), tuple(c.integers([3], 0, size) for size in c.shape), c.floats([3]), c.flag()),
    "scatter_elements": lambda op, c: op(c.floats(), c.integers(c.resized(1), -1, c.shape[c.axis]), c.floats(c.resized(1)), c.axis, c.pick("update", "add", "mul", "mean", "min", "max")),
    "scatter_nd": lambda op, c: op(c.floats(), c.integers([3, 1], 0, c.shape[0]), c.floats([3, *c.shape[1:]]), c.pick("update", "add", "mul", "min", "max")),
    "bucketize": lambda op, c: op(c.floats(), c.given(np.float32([-1, 0, 0.5])), c.flag(), c.flag()),
    "matmul": lambda op, c: op(c.floats(), c.floats([*c.pick([], [1], [2, 1]), c.shape[-1], 2])),
    "outer": lambda op, c: op(c.floats(c.sizes(1)), c.floats(c.sizes(1))),
    "einsum": lambda op, c: op([c.floats([2, 3, 3]), c.floats([3, 2])], c.pick("bij,jk->bik", "...ij,jk", "bii,ib->i")),
    "quantize": lambda op, c: op(c.floats(), *c.vectors(1, 0.01), c.integers([c.shape[c.axis]], dtype="int8"), c.axis, c.pick("int8", "uint8")),
    "dequantize": lambda op, c: op(c.integers(dtype="int8"), *c.vectors(1, 0.01), c.integers([c.shape[c.axis]], dtype="int8"), c.axis),
    "shape_to_tensor": lambda op, c: op(relax.ShapeExpr(c.shape)),
    "nn.leakyrelu nn.softplus": lambda op, c: op(c.floats(), c.pick(0.5, 2.0)),
    "nn.prelu": lambda op, c: op(c.floats(), *c.vectors(1), c.axis),
    "nn.pad": lambda op, c: op(c.floats([3, 4]), c.sizes(4, 0, 2), c.pick("constant", "reflect", "replicate", "circular"), 1.5),
    "nn.pixel_shuffle": lambda op, c: op(c.image(2, c.pick(4, 8)), 2),
    "nn.batch_norm": lambda op, c: op(c.floats(), *c.vectors(4, 0.5), c.axis, training=c.flag(), **affine(c)),
    "nn.layer_norm": lambda op, c: along_axes(op, c, 2, **affine(c)),
    "nn.rms_norm": lambda op, c: along_axes(op, c, 1),
    "nn.group_norm": lambda op, c: channel_norm(op, c, c.pick(1, 2)),
    "nn.instance_norm": channel_norm,
    "nn.attention": lambda op, c: attention(op, c, has_bias=False),
    "nn.attention_bias": lambda op, c: attention(op, c, has_bias=True),
    "nn.attention_var_len": lambda op, c: op(*(c.floats([1, 3, 2, 2]) for _ in range(3)), relax.const([0, 1, 3], "int32"), relax.const(2)),
    "nn.cross_entropy_with_logits": lambda op, c: op(c.floats(), c.floats()),
    "nn.nll_loss": lambda op, c: op(*loss(c), **reduction(c)),
    "grad.nll_loss_backward": lambda op, c: backward(op, c, relax.op.nn.nll_loss, *loss(c), **reduction(c)),
    "grad.take_backward": lambda op, c: backward(op, c, relax.op.take, c.floats(), c.integers([3], 0, c.shape[c.axis]), axis=c.axis),
    "grad.max_pool2d_backward": lambda op, c: backward(op, c, relax.op.nn.max_pool2d, c.image(2), **pooling(c, 2) | {"dilation": (1, 1)}),
    "grad.avg_pool2d_backward": lambda op, c: backward(op, c, relax.op.nn.avg_pool2d, c.image(2), **pooling(c, 2) | {"dilation": (1, 1)}),
    "image.resize2d": lambda op, c: resize(op, c, 2),
    "image.resize3d": lambda op, c: resize(op, c, 3),
    "image.grid_sample": lambda op, c: op(c.floats([1, 2, 3, 4]), c.floats([1, 2, 3, 2]), c.pick("nearest", "bilinear", "bicubic"), "NCHW", c.pick("zeros", "border", "reflection"), c.flag()),
    "image.affine_grid": lambda op, c: op(c.floats([2, 2, 3]), c.sizes(2, 2), c.flag()),
    "vision.roi_align": lambda op, c: op(c.image(2), c.regions(), c.sizes(2, 1, 2), c.pick(0.5, 1.0), c.pick(-1, 2), c.flag(), mode=c.pick("avg", "max")),
    "vision.roi_pool": lambda op, c: op(c.image(2), c.regions(), c.sizes(2, 1, 2), c.pick(0.5, 1.0)),
    "vision.multibox_transform_loc": lambda op, c: op(c.floats([2, 3, 2]), c.floats([2, 8]), c.floats([1, 2, 4]), c.flag(), 0.2, (0.1, 0.2, 0.3, 0.4), c.flag()),
    "vision.get_valid_counts": lambda op, c: op(c.boxes(), 0.4, c.pick(0, -1)),
    "vision.non_max_suppression": lambda op, c: op(c.boxes(), c.integers([2], 3, 6, "int32"), c.integers([2, 5], 0, 9, "int32"), c.pick(-1, 2), 0.4, c.flag(), c.pick(-1, 3), return_indices=c.flag(), invalid_to_bottom=c.flag()),
    "vision.all_class_non_max_suppression": lambda op, c: op(c.floats([1, 4, 4], 0), c.floats([1, 2, 4], 0), relax.const(2, "int64"), relax.const(0.3), relax.const(0.2)),
}  # fmt: skip

DRAWERS = {name: draw for names, draw in FAMILIES.items() for name in names.split()}
for n, pool in itertools.product((1, 2, 3), ("max", "avg")):
    DRAWERS |= {
        f"nn.conv{n}d": lambda op, c, n=n: convolution(op, c, n, transposed=False),
        f"nn.conv{n}d_transpose": lambda op, c, n=n: convolution(op, c, n, transposed=True),
        f"nn.{pool}_pool{n}d": lambda op, c, n=n: op(c.image(n), **pooling(c, n)),
        f"nn.adaptive_avg_pool{n}d": lambda op, c, n=n: op(c.image(n), c.sizes(n)),
    }


def draw_module(name, seed):
    """A module whose `main` is one call of the operator, and its inputs. Raises `KeyError` if none is drawn."""
    call, builder = Call(f"{name} {seed}"), relax.BlockBuilder()
    if name.startswith("inspect."):
        expr = inspection(tvm.ir.Op.get(f"relax.{name}"), call)
    else:
        expr = DRAWERS[name](attrgetter(name)(relax.op), call)
    with builder.function("main", call.params):
        builder.emit_func_output(builder.emit(expr))
    return builder.get(), call.inputs
