"""More rewrites from the literature, each at several scales and with a false twin of the same type.

They are rules of TASO, TensorRight, XLA's algebraic simplifier, and TVM's SimplifyExpr, FoldScaleAxis and
CombineParallel passes.
"""

from typing import NamedTuple

from tests.proofs.rewrite_pairs import BITS, REALS, Rewrite, conv, cut, join, pad, per_channel, pool


class Scale(NamedTuple):
    """A batch, the rows and columns of a weight, and an image's channels and side."""

    batch: int | str
    rows: int
    columns: int
    channels: int
    side: int


TINY, REALISTIC = Scale(3, 4, 6, 4, 6), Scale(8, 256, 384, 64, 28)
ANY_BATCH, REALISTIC_ANY_BATCH = TINY._replace(batch="?"), REALISTIC._replace(batch="?")


def transpose(tensor, *axes):
    return f"transpose({tensor}, axes={list(axes)})"


def reshape(tensor, *shape):
    return f"reshape({tensor}, newshape={list(shape)})"


def gather(tensor, *columns):
    return f"take({tensor}, stack({columns}), axis=1)"


def over(reduction, tensor, *axes):
    return f"{reduction}({tensor}, axis={list(axes)})"


# fmt: off
def movements(scale):
    """These only move, select or compare elements, so they keep every bit of a float."""
    n, _, k, c, s = scale
    matrix, two, image = f"x:{n}x{k}", f"x:{n}x{k} y:{n}x{k}", f"x:{n}x{c}x{s}x{s}"
    yield "a reshape is undone", image, (
        reshape(reshape("%x", 0, -1), 0, c, s, s), "%x", transpose("%x", 0, 1, 3, 2))
    yield "a transpose of unit axes is a reshape", f"x:{n}x{c}x1x1", (
        transpose("%x", 0, 2, 3, 1), reshape("%x", -1, 1, 1, c), f"reverse({reshape('%x', -1, 1, 1, c)}, axis=3)")
    yield "a slice passes a transpose", matrix, (
        cut("transpose(%x)", 0, 1, 3), f"transpose({cut('%x', 1, 1, 3)})", f"transpose({cut('%x', 1, 2, 4)})")
    yield "a slice undoes a pad", image, (
        cut(cut(pad("%x", 0), 2, 1, s + 1), 3, 1, s + 1), "%x", cut(cut(pad("%x", 0), 2, 0, s), 3, 1, s + 1))
    yield "reversals cancel", two, (
        "reverse(reverse(%x, axis=0) + %y, axis=0)", "%x + reverse(%y, axis=0)", "%x + %y")
    yield "a reversal is a slice", matrix, (
        "reverse(%x, axis=1)", f"strided_slice(%x, begin=[-1], end=[{-k - 1}], strides=[-1], axes=[1])", "%x")
    yield "concatenations associate", f"{two} z:{n}x{k}", (
        join(0, join(0, "%x", "%y"), "%z"), join(0, "%x", join(0, "%y", "%z")), join(0, "%x", "%z", "%y"))
    yield "concatenations interchange", two, (
        join(0, join(1, "%x", "%x"), join(1, "%y", "%y")), join(1, *[join(0, "%x", "%y")] * 2),
        join(1, join(0, "%x", "%y"), join(0, "%y", "%x")))
    yield "adjacent slices join", matrix, (
        join(1, cut("%x", 1, 0, 2), cut("%x", 1, 2, k - 1)), cut("%x", 1, 0, k - 1), cut("%x", 1, 1, k))
    yield "stack is a concatenation", two, (
        "stack((%x, %y), axis=1)", join(1, "expand_dims(%x, axis=1)", "expand_dims(%y, axis=1)"),
        "stack((%y, %x), axis=1)")
    yield "repeat is a reshaped stack", matrix, (
        "repeat(%x, repeats=2, axis=1)", reshape("stack((%x, %x), axis=2)", 0, 2 * k), join(1, "%x", "%x"))
    yield "a channel shuffle is undone", image, (
        f"let %s = {reshape(transpose(reshape('%x', 0, 2, c // 2, s, s), 0, 2, 1, 3, 4), 0, c, s, s)};"
        + reshape(transpose(reshape("%s", 0, c // 2, 2, s, s), 0, 2, 1, 3, 4), 0, c, s, s), "%x",
        "reverse(%x, axis=1)")
    yield "a blocked layout is a transpose", image, (
        'layout_transform(%x, src_layout="NCHW", dst_layout="NCHW2c")',
        transpose(reshape("%x", 0, c // 2, 2, s, s), 0, 1, 3, 4, 2),
        transpose(reshape("%x", 0, 2, c // 2, s, s), 0, 2, 3, 4, 1))
    yield "clips merge", matrix, (
        "clip(clip(%x, a_min=1f, a_max=6f), a_min=2f, a_max=9f)", "clip(%x, a_min=2f, a_max=6f)",
        "clip(%x, a_min=2f, a_max=9f)")
    yield "relu passes a gather", matrix, (
        gather("nn.relu(%x)", 2, 0, 2), f"nn.relu({gather('%x', 2, 0, 2)})",
        f"nn.relu({gather('%x', 2, 0, 1)})")
    yield "a gather of a range is a slice", matrix, (
        gather("%x", 1, 2), cut("%x", 1, 1, 3), cut("%x", 1, 0, 2))
    yield "maxima merge", image, (
        over("max", over("max", "%x", 3), 0), over("max", "%x", 0, 3), over("max", "%x", 0, 2))
    yield "a maximum passes an elementwise one", two, (
        over("max", "maximum(%x, %y)", 1), f"maximum({over('max', '%x', 1)}, {over('max', '%y', 1)})",
        f"maximum({over('max', '%x', 1)}, {over('min', '%y', 1)})")
    yield "max pooling passes a concatenation", f"{image} y:{n}x{c}x{s}x{s}", (
        pool("max", join(1, "%x", "%y")), join(1, pool("max", "%x"), pool("max", "%y")),
        join(1, pool("max", "%y"), pool("max", "%x")))
    yield "max pooling separates", image, (
        "nn.max_pool2d(%x, pool_size=[3, 3], padding=[1, 1])",
        "nn.max_pool2d(nn.max_pool2d(%x, pool_size=[1, 3], padding=[0, 1]), pool_size=[3, 1], padding=[1, 0])",
        "nn.max_pool2d(%x, pool_size=[1, 3], padding=[0, 1])")
    yield "max pooling is a reshaped maximum", image, (
        pool("max", "%x"), over("max", reshape("%x", 0, c, s // 2, 2, s // 2, 2), 3, 5),
        over("max", reshape("%x", 0, c, 2, s // 2, 2, s // 2), 2, 4))
    yield "argmax passes a transpose", matrix, (
        over("argmax", "transpose(%x)", 0), over("argmax", "%x", 1), over("argmin", "%x", 1))


def ring_laws(scale):
    """These hold over the reals, and for integers that wrap."""
    n, m, k, c, s = scale
    matrix, two, image = f"x:{n}x{k}", f"x:{n}x{k} y:{n}x{k}", f"x:{n}x{c}x{s}x{s}"
    dense, kernel = f"{matrix} w:{m}x{k}", f"{c}x{c}x3x3"
    yield "a sum ignores a reshape", image, (
        over("sum", reshape("%x", 0, c, -1), 0, 2), over("sum", "%x", 0, 2, 3),
        over("sum", "%x * %x", 0, 2, 3))
    yield "a sum ignores a reversal", matrix, (
        over("sum", "reverse(%x, axis=0)", 0), over("sum", "%x", 0), over("sum", "reverse(%x, axis=1)", 0))
    yield "a sum over a batch splits", two, (
        over("sum", join(0, "%x", "%y"), 0), f"{over('sum', '%x', 0)} + {over('sum', '%y', 0)}",
        f"{over('sum', '%x', 0)} - {over('sum', '%y', 0)}")
    yield "a factor leaves a sum", f"{matrix} b:{k}", (
        over("sum", "%x * %b", 0), f"{over('sum', '%x', 0)} * %b", f"{over('sum', '%x', 0)} + %b")
    yield "a sum passes a matrix product", dense, (
        over("sum", "nn.dense(%x, %w)", 1), over("sum", f"%x * {over('sum', '%w', 0)}", 1),
        over("sum", f"%x * {over('max', '%w', 0)}", 1))
    yield "dense layers merge", f"{dense} v:{k}x{m}", (
        "nn.dense(nn.dense(%x, %w), %v)", "nn.dense(%x, nn.matmul(%v, %w))", "nn.matmul(%x, nn.matmul(%v, %w))")
    yield "a matrix product distributes", f"{dense} v:{m}x{k}", (
        "nn.dense(%x, %w) + nn.dense(%x, %v)", "nn.dense(%x, %w + %v)", "nn.dense(%x, %w - %v)")
    yield "a matrix product splits along its sum", dense, (
        "nn.dense(%x, %w)",
        " + ".join(f"nn.dense({cut('%x', 1, *at)}, {cut('%w', 1, *at)})" for at in ((0, 2), (2, k))),
        " + ".join(f"nn.dense({cut('%x', 1, *at)}, {cut('%w', 1, *at)})" for at in ((0, 2), (1, k))))
    yield "a slice passes a matrix product", dense, (
        cut("nn.dense(%x, %w)", 1, 1, 3), f"nn.dense(%x, {cut('%w', 0, 1, 3)})",
        f"nn.dense(%x, {cut('%w', 0, 0, 2)})")
    yield "a Gram matrix of a concatenation adds", two, (
        f"let %z = {join(0, '%x', '%y')}; nn.matmul(%z, %z, transpose_a=True)",
        "nn.matmul(%x, %x, transpose_a=True) + nn.matmul(%y, %y, transpose_a=True)",
        "nn.matmul(%x, %x, transpose_a=True)")
    yield "a batch of products is one product", f"x:{n}x{s}x{k} w:{m}x{k}", (
        "nn.batch_matmul(%x, expand_dims(%w, axis=0), transpose_b=True)",
        reshape(f"nn.dense({reshape('%x', -1, k)}, %w)", -1, s, m),
        reshape(f"nn.dense({reshape(transpose('%x', 1, 0, 2), -1, k)}, %w)", -1, s, m))
    yield "parallel dense layers batch", f"{dense} v:{m}x{k}", (
        "(nn.relu(nn.dense(%x, %w)), nn.relu(nn.dense(%x, %v)))",
        *(
            "let %p = split(nn.relu(nn.batch_matmul(stack((%x, %x), axis=0), stack((%w, %v), axis=0),"
            f"transpose_b=True)), indices_or_sections=2); (squeeze(%p.{a}, axis=[0]), squeeze(%p.{1 - a}, axis=[0]))"
            for a in (0, 1)
        ))
    yield "a scale folds forward into a convolution", f"{image} w:{kernel} g:{c}", (
        conv(f"%x * {per_channel('%g', 2)}", "%w"), conv("%x", f"%w * {per_channel('%g', 2)}"),
        conv("%x", f"%w * {per_channel('%g', 3)}"))
    yield "a scale folds backward through a bias", f"{image} w:{kernel} b:{c} g:{c}", (
        f"nn.bias_add({conv('%x', '%w')}, %b) * {per_channel('%g', 2)}",
        f"nn.bias_add({conv('%x', '%w * ' + per_channel('%g', 3))}, %b * %g)",
        f"nn.bias_add({conv('%x', '%w * ' + per_channel('%g', 3))}, %b)")
    yield "a 1x1 convolution is a dense layer", f"{image} w:{c}x{c}x1x1", (
        "nn.conv2d(%x, %w)",
        *(
            transpose(reshape(f"{op}({reshape(transpose('%x', 0, 2, 3, 1), -1, c)}, {reshape('%w', c, c)})",
                              -1, s, s, c), 0, 3, 1, 2)
            for op in ("nn.dense", "nn.matmul")
        ))
    yield "a 1x1 convolution merges into the one before", f"{image} w:{kernel} v:{c}x{c}x1x1", (
        f"nn.conv2d({conv('%x', '%w')}, %v)",
        conv("%x", transpose(f"nn.conv2d({transpose('%w', 1, 0, 2, 3)}, %v)", 1, 0, 2, 3)),
        conv("%x", "nn.conv2d(%w, %v)"))
    yield "a stride is a slice", f"{image} w:{kernel}", (
        conv("%x", "%w", ", strides=[2, 2]"),
        *(
            f"strided_slice({conv('%x', '%w')}, begin=[0, {at}], end=[{s}, {s}], strides=[2, 2], axes=[2, 3])"
            for at in (0, 1)
        ))
    yield "a transposed convolution flips its kernel", f"{image} w:{kernel}", (
        'nn.conv2d_transpose(%x, %w, padding=[1, 1], kernel_layout="IOHW")',
        conv("%x", f"reverse(reverse({transpose('%w', 1, 0, 2, 3)}, axis=2), axis=3)"),
        conv("%x", transpose("%w", 1, 0, 2, 3)))
    yield "three parallel convolutions combine", f"{image} u:{kernel} v:{kernel} w:{kernel}", (
        "(" + ", ".join(f"nn.relu({conv('%x', each)})" for each in ("%u", "%v", "%w")) + ")",
        *(
            f"split(nn.relu({conv('%x', join(0, '%u', *rest))}), indices_or_sections=3, axis=1)"
            for rest in (("%v", "%w"), ("%w", "%v"))
        ))


def real_laws(scale):
    n, m, k, c, s = scale
    matrix, image = f"x:{n}x{k}", f"x:{n}x{c}x{s}x{s}"
    mean = "mean(%x, axis=[1], keepdims=True)"
    yield "a mean over a batch merges", image, (
        over("mean", over("mean", "%x", 2, 3), 0), over("mean", "%x", 0, 2, 3), over("sum", "%x", 0, 2, 3))
    yield "average pooling passes a 1x1 convolution", f"{image} w:{c}x{c}x1x1", (
        pool("avg", "nn.conv2d(%x, %w)"), f"nn.conv2d({pool('avg', '%x')}, %w)",
        f"nn.conv2d({pool('max', '%x')}, %w)")
    yield "average pooling is a convolution", image, (
        pool("avg", "%x"),
        *(
            f'nn.conv2d(%x, full({each}f, shape=[{c}, 1, 2, 2], dtype="float32"), strides=[2, 2], groups={c})'
            for each in (0.25, 0.5)
        ))
    yield "a batch norm folds into a dense layer", f"{matrix} w:{m}x{k} g:{m} b:{m} m:{m} v:{m}", (
        "nn.batch_norm(nn.dense(%x, %w), %g, %b, %m, %v, epsilon=0.5).0",
        *(
            f"let %s = %g * rsqrt(%v + 0.5f); nn.dense(%x, %w * {per_channel('%s', 1)}) + (%b {sign} %m * %s)"
            for sign in "-+"
        ))
    yield "a layer norm decomposes", f"{matrix} g:{k} b:{k}", (
        "nn.layer_norm(%x, %g, %b, epsilon=0.5)",
        *(
            f"let %d = %x - {mean}; %d / sqrt({each}(%d * %d, axis=[1], keepdims=True) + 0.5f) * %g + %b"
            for each in ("mean", "sum")
        ))
    yield "softmax ignores a shift", f"{matrix} t:", (
        "nn.softmax(%x + %t, axis=0)", "nn.softmax(%x, axis=0)", "nn.softmax(%x * %t, axis=0)")
    yield "attention scales its queries", f"q:{n}x{s}x{c} k:1x{c}x{s}", (
        "nn.softmax(nn.batch_matmul(%q, %k) * 0.125f)", "nn.softmax(nn.batch_matmul(%q * 0.125f, %k))",
        "nn.softmax(nn.batch_matmul(%q, %k)) * 0.125f")

# fmt: on


def rewrites(scale, dtype="float32"):
    """By name, those that hold for this dtype."""
    is_float = dtype.startswith("float")
    families = [(movements, BITS), (ring_laws, REALS if is_float else BITS)] + [(real_laws, REALS)] * is_float
    return {
        name: Rewrite(exact, params, *bodies, dtype)
        for family, exact in families
        for name, params, bodies in family(scale)
    }
