"""Relax's `nn`, `image` and `grad` operators against PyTorch, with constant sizes and with named ones."""

import re
from functools import partial
from itertools import product

import numpy as np
import pytest

import relayspec as rs
from tests.frontends.relax.one_call import assert_agrees, each_case
from tests.relax_scripts import floats, main, read, tvm

torch = pytest.importorskip("torch", reason="needs the extra `torch`")
F = torch.nn.functional


def attention(q, k, v, bias=None, *, mask=None, scale=None):
    q, k, v = (each.transpose(1, 2) for each in (q, k, v))
    mask = bias if mask is None else mask
    return F.scaled_dot_product_attention(q, k, v, mask, scale=scale, enable_gqa=True).transpose(1, 2)


def band(rows, columns, low, high):
    return torch.ones(rows, columns).tril(high).triu(low).bool()


def pulled_back(forward):
    def backward(upstream, data, *others):
        return torch.autograd.grad(forward(data.requires_grad_(), *others), data, upstream)[0]

    return backward


def channels_last(function):
    return lambda data, *others: function(data.movedim(-1, 1), *others).movedim(1, -1)


def group_norm(data, gamma, beta):
    return F.group_norm(data, 2, gamma, beta)


def cropped(data):
    """The box from (0.25, -0.5) to (0.75, 1), in 3 by 4 points, with 7 outside the image."""
    rows, columns = torch.linspace(0.25, 0.75, 3), torch.linspace(-0.5, 1, 4)
    grid = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1)[None] * 2 - 1
    return F.grid_sample(data, grid, align_corners=True).where(columns >= 0, 7)


CEILING = {"kernel_size": 2, "stride": 2, "padding": 1, "ceil_mode": True}
OUR_CEILING = "pool_size=2, strides=2, padding=1, ceil_mode=True"
IMAGES = {1: "n,2,m", 2: "n,2,m,k", 3: "n,2,m,k,n"}
TARGETS = 'R.const([[2, 0], [1, 1], [0, 2]], "int64")'
STARTS = 'R.const([0, 2, 5], "int32"), R.const(3, "int32")'
CLASSES = torch.tensor([[2, 0], [1, 1], [0, 2]])


def windowed(n):
    image, kernel = IMAGES[n], ",2" * n
    conv, transposed, adaptive, largest, mean = (
        getattr(F, f"{name}{n}d")
        for name in ("conv", "conv_transpose", "adaptive_avg_pool", "max_pool", "avg_pool")
    )
    last = f"N{'DHW'[-n:]}C"
    return [
        (f"{image} 4,1{kernel}", f"R.nn.conv{n}d(a, b, 2, 1, 2, groups=2)", lambda a, b: conv(a, b, None, 2, 1, 2, 2)),
        (f"{image} 2,3{kernel}", f"R.nn.conv{n}d_transpose(a, b, 2, 1, 1, 2)", lambda a, b: transposed(a, b, None, 2, 1, 1, 1, 2)),
        (image, f"R.nn.max_pool{n}d(a, {OUR_CEILING})", partial(largest, **CEILING)),
        (image, f"R.nn.avg_pool{n}d(a, {OUR_CEILING}, count_include_pad=True)", partial(mean, **CEILING)),
        (image, f'R.nn.max_pool{n}d(a, 2, dilation=2, out_layout="{last}")', lambda a: largest(a, 2, 1, 0, 2).movedim(1, -1)),
        (image, f'R.nn.adaptive_avg_pool{n}d(a, 2, out_layout="{last}")', lambda a: adaptive(a, 2).movedim(1, -1)),
        (image, f"R.nn.adaptive_avg_pool{n}d(a)", lambda a: a),
    ]  # fmt: skip


def losses(reduction):
    loss = partial(F.nll_loss, reduction=reduction, ignore_index=1)
    options, upstream = f'reduction="{reduction}", ignore_index=1', "3,2" if reduction == "none" else ","
    return [
        ("3,m,2", f"R.nn.nll_loss(a, {TARGETS}, {options})", lambda a: loss(a, CLASSES)),
        ("3,m,2 m,", f"R.nn.nll_loss(a, {TARGETS}, b, {options})", lambda a, b: loss(a, CLASSES, b)),
        ("m,", f'R.nn.nll_loss(a, R.const(2, "int32"), {options})', lambda a: loss(a, torch.tensor(2))),
        (f"{upstream} 3,m,2 m,", f"R.grad.nll_loss_backward(a, b, {TARGETS}, c, {options})", pulled_back(lambda b, c: loss(b, CLASSES, c))),
    ]  # fmt: skip


def resizing(n, method, mode, rounding, theirs, **options):
    size = ("m + 2", "n", "2")[:n]
    call = f'R.image.resize{n}d(a, ({", ".join(size)}), method="{method}", coordinate_transformation_mode="{mode}", rounding_method="{rounding}")'
    return IMAGES[n], call, partial(F.interpolate, size=(7, 3, 2)[:n], mode=theirs, **options)


def sampling(n, method, padding, align):
    layout = f"NC{'DHW'[-n:]}"
    call = f'R.image.grid_sample(a, R.add(b, b), "{method}", "{layout}", "{padding}", {align})'
    return f"{IMAGES[n]} n,{n}{',k' * n}", call, lambda a, b: F.grid_sample(a, (b + b).movedim(1, -1), method, padding, align)  # fmt: skip


# The shapes of a, b, ...; the call; and the same in PyTorch.
CASES = [
    *(("n,m", f"R.nn.{name}(a)", getattr(F, name)) for name in ("relu", "gelu", "silu", "selu")),
    ("n,m", "R.nn.gelu_tanh(a)", partial(F.gelu, approximate="tanh")),
    ("n,m", "R.nn.softplus(a, 2.0, 1.0)", partial(F.softplus, beta=2, threshold=1)),
    ("n,m", "R.nn.leakyrelu(a)", F.leaky_relu),
    ("n,m,2 m,", "R.nn.prelu(a, b)", F.prelu),
    ("n,m,2 1,", "R.nn.prelu(a, b)", F.prelu),
    ("n,m", "R.nn.softmax(a, 0)", lambda a: a.softmax(0)),
    ("n,m", "R.nn.log_softmax(a)", lambda a: a.log_softmax(1)),
    ("n,m", "R.nn.dropout(a)[0]", lambda a: a),
    ("n,m,k", "R.nn.batch_flatten(a)", lambda a: a.flatten(1)),
    *(("1,n,m", f'R.nn.pad(a, [0, 0, 1, 0, 2, 3], "{mode}")', partial(F.pad, pad=(2, 3, 1, 0), mode=mode)) for mode in ("constant", "reflect", "replicate", "circular")),
    ("n,8,m,2", "R.nn.pixel_shuffle(a, 2)", partial(F.pixel_shuffle, upscale_factor=2)),
    ("4,n,m", "R.nn.pixel_shuffle(a, 2)", partial(F.pixel_shuffle, upscale_factor=2)),
    *(case for n in IMAGES for case in windowed(n)),
    ("n,2,3,3 n,2,m,k", "R.grad.max_pool2d_backward(a, b, (2, 2), (2, 2), (1, 1, 1, 1), ceil_mode=True)", pulled_back(partial(F.max_pool2d, **CEILING))),
    ("n,2,3,3 n,2,m,k", "R.grad.avg_pool2d_backward(a, b, (2, 2), (2, 2), (1, 1, 1, 1), ceil_mode=True)", pulled_back(partial(F.avg_pool2d, **CEILING, count_include_pad=False))),
    ("n,2 n,m", 'R.grad.take_backward(a, b, R.const([4, 4], "int64"), 1)', pulled_back(lambda b: b[:, [4, 4]])),
    ("n,m", "R.grad.end_checkpoint(R.grad.start_checkpoint(R.grad.no_grad(a)))", lambda a: a),
    ("2,n,m n,m n,m", "R.nn.layer_norm(a, b, c, [-2, -1])", lambda a, b, c: F.layer_norm(a, (3, 5), b, c)),
    ("2,n,m m,n m,n", "R.nn.layer_norm(a, b, c, [2, 1], center=False)", lambda a, b, c: F.layer_norm(a, (3, 5), b.T)),
    ("2,n,m n,m", "R.nn.rms_norm(a, b, [1, 2], 0.5)", lambda a, b: F.rms_norm(a, (3, 5), b, 0.5)),
    ("n,k,m k, k,", "R.nn.group_norm(a, b, c, 2, 1, [2])", group_norm),
    ("n,m,k k, k,", "R.nn.group_norm(a, b, c, 2, -1, [-2])", channels_last(group_norm)),
    ("n,k,m k, k,", "R.nn.instance_norm(a, b, c, 1, [2], scale=False)", lambda a, b, c: F.instance_norm(a, weight=torch.ones(4), bias=c)),
    ("n,k,m k, k, k, k,", "R.nn.batch_norm(a, b, c, d, R.abs(e), -2, training=False)[0]", lambda a, b, c, d, e: F.batch_norm(a, d, e.abs(), b, c)),
    ("n,k,m k, k, k, k,", "R.nn.batch_norm(a, b, c, d, e, 1)[0]", lambda a, b, c, d, e: F.batch_norm(a, d, e, b, c, True)),
    ("k, k, k, k, k,", "R.nn.batch_norm(a, b, c, d, e, 0)[0]", lambda a, b, c, d, e: c),
    ("2,n,k,3 2,m,2,3 2,m,2,1", "R.nn.attention(a, b, c, scale=T.float32(0.5))", partial(attention, scale=0.5)),
    ("2,n,k,3 2,m,k,3 2,m,k,2 1,k,1,m", "R.nn.attention_bias(a, b, c, d)", attention),
    ("1,n,2,3 1,m,2,3 1,m,2,2", 'R.nn.attention(a, b, c, causal_mask="TopLeft")', partial(attention, mask=band(3, 5, -9, 0))),
    ("1,n,2,3 1,m,2,3 1,m,2,2", 'R.nn.attention(a, b, c, causal_mask="BottomRight", window_size=T.int32(2))', partial(attention, mask=band(3, 5, 1, 2))),
    ("1,m,2,3 1,m,2,3 1,m,2,2", f'R.nn.attention_var_len(a, b, c, {STARTS}, causal_mask="BottomRight")', partial(attention, mask=torch.block_diag(band(2, 2, -9, 0), band(3, 3, -9, 0)))),
    ("n,m,2 n,m,2", "R.nn.cross_entropy_with_logits(a, b)", lambda a, b: -(a * b).sum() / 3),
    ("m, m,", "R.nn.cross_entropy_with_logits(a, b)", lambda a, b: -(a * b).sum()),
    *(case for reduction in ("none", "sum", "mean") for case in losses(reduction)),
    *(resizing(n, "nearest_neighbor", "asymmetric", "floor", "nearest") for n in (2, 3)),
    resizing(2, "nearest_neighbor", "half_pixel", "round_prefer_ceil", "nearest-exact"),
    resizing(2, "nearest_neighbor", "tf_half_pixel_for_nn", "", "nearest-exact"),
    resizing(2, "linear", "pytorch_half_pixel", "", "bilinear"),
    resizing(3, "linear", "align_corners", "", "trilinear", align_corners=True),
    resizing(2, "cubic", "half_pixel", "", "bicubic"),
    ("1,2,n,k", 'R.image.resize2d(a, (m, 9), method="cubic", cubic_alpha=-0.5, cubic_exclude=1)', partial(F.interpolate, size=(5, 9), mode="bicubic", antialias=True)),
    ("1,n,k,2", 'R.image.resize2d(a, (m, 9), layout="NHWC", out_dtype="float64")', channels_last(lambda a: F.interpolate(a, (5, 9), mode="bilinear").double())),
    ("1,2,m,k", 'R.image.resize2d(a, (n, k), [0.25, -0.5, 0.75, 1.0], coordinate_transformation_mode="tf_crop_and_resize", extrapolation_value=7.0)', cropped),
    *(("1,1,1,k", f'R.image.resize2d(a, (1, 8), method="nearest_neighbor", coordinate_transformation_mode="asymmetric", rounding_method="{name}")', partial(torch.index_select, dim=3, index=torch.tensor(read_at))) for name, read_at in (("round", [0, 0, 1, 2, 2, 2, 3, 3]), ("round_prefer_floor", [0, 0, 1, 1, 2, 2, 3, 3]), ("ceil", [0, 1, 1, 2, 2, 3, 3, 3]))),
    *(sampling(2, *each) for each in product(("nearest", "bilinear", "bicubic"), ("zeros", "border", "reflection"), (False, True))),
    sampling(3, "bilinear", "zeros", False),
    ("n,m,k,2 n,2,1,k", 'R.image.grid_sample(a, b, layout="NHWC")', channels_last(lambda a, b: F.grid_sample(a, b.movedim(1, -1), align_corners=False))),
    ("n,2,3 m,k", "R.image.affine_grid(a, (m, k))", lambda a, b: F.affine_grid(a, (3, 1, 5, 4), True).movedim(-1, 1)),
    ("n,3,4", "R.image.affine_grid(a, (2, n, 1), False)", lambda a: F.affine_grid(a, (3, 1, 2, 3, 1), False).movedim(-1, 1)),
]  # fmt: skip


@each_case(CASES)
def test_a_layer_agrees_with_pytorch(shapes, call, reference, named):
    assert_agrees(shapes, call, lambda *inputs: reference(*map(torch.tensor, inputs)).detach().numpy(), named)


def test_every_layer_of_the_installed_tvm_has_a_case():
    layers = {name for name in tvm.ir.Op.list_op_names() if re.match(r"relax\.(nn|image|grad)\.", name)}
    tested = {f"relax.{name}" for _, call, _ in CASES for name in re.findall(r"R\.(\w+\.\w+)", call)}
    assert layers == tested


@pytest.mark.parametrize("call", ["R.nn.nll_loss(a, {})", "R.grad.nll_loss_backward(R.const(1.0), a, {})"])
def test_a_target_that_is_no_class_traps(call):
    with pytest.raises(rs.Trap):
        rs.run(read(main('a: R.Tensor((3,), "float32")', call.format('R.const(3, "int64")'))), floats(3))


def test_no_gradient_passes_through_no_grad():
    module = read(main('a: R.Tensor((), "float32")', "R.multiply(a, R.grad.no_grad(a))"))
    assert rs.run(rs.gradient(module), np.float32(3)) == (9, (3,))


def test_bfloat16_parameters_and_constants_are_read_and_written():
    module = read(
        main(
            'a: R.Tensor((3, 5), "bfloat16")',
            'R.matmul(a, R.permute_dims(R.add(a, R.const(1.5, "bfloat16"))))',
        )
    )
    data = torch.tensor(floats(3, 5)).bfloat16()
    for each in (module, read(rs.to_relax(module))):
        result = rs.run(each, data.float().numpy().astype("bfloat16"))
        assert result.dtype == "bfloat16"
        np.testing.assert_array_equal(result.astype("float32"), (data @ (data + 1.5).T).float().numpy())


def test_a_weight_that_does_not_fit_a_size_that_only_we_know_traps():
    module = main(
        'x: R.Tensor((1, 3, 2), "float32"), w: R.Tensor((1,), "float32")',
        "m = T.int64()",
        'y = R.match_cast(x, R.Tensor((1, m, 2), "float32"))',
        "R.nn.group_norm(y, w, w, 1, 1, [2])",
    )
    with pytest.raises(rs.Trap):
        rs.run(read(module), floats(1, 3, 2), floats(1))
