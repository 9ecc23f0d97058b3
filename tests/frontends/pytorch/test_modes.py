"""Interpolation, topk, embeddings, bfloat16 and nested inputs, against PyTorch's values and autograd."""

import itertools
from collections import UserDict, namedtuple

import numpy as np
import pytest

import relayspec as rs

torch = pytest.importorskip("torch", reason="needs the extra `torch`")
F = torch.nn.functional
pytestmark = pytest.mark.filterwarnings("ignore")


def normal(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(dtype)


def assert_agrees(model, inputs):
    comparison = rs.compare_with_torch(model, inputs)
    assert comparison.agrees, str(comparison)
    return comparison


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_every_mode_of_interpolate(rank, dtype):
    smooth = [{"mode": ("linear", "bilinear", "trilinear")[rank - 1]}]
    if rank == 2:
        smooth += [{"mode": "bicubic"}, *({"mode": x, "antialias": True} for x in ("bilinear", "bicubic"))]
    modes = [{"mode": each} for each in ("nearest", "nearest-exact", "area")]
    modes += [each | {"align_corners": aligns} for each in smooth for aligns in (False, True)]
    extents = [{"size": (7, 3, 2)[:rank]}, {"scale_factor": (1.7, 0.6, 2.0)[:rank]}]
    extents += [{"scale_factor": 0.7, "recompute_scale_factor": True}]

    def model(x):
        return [F.interpolate(x, **mode, **extent) for mode, extent in itertools.product(modes, extents)]

    assert_agrees(model, [normal(1, 2, *(5, 6, 3)[:rank], dtype=dtype)])


def test_upsampling_layers():
    layers = (
        torch.nn.Upsample(scale_factor=2),
        torch.nn.Conv2d(2, 2, 3),
        torch.nn.UpsamplingBilinear2d((3, 9)),
    )
    assert_agrees(torch.nn.Sequential(*layers), [normal(2, 2, 3, 4)])


def test_interpolating_bytes_smoothly_is_refused_by_name():
    with pytest.raises(rs.Unsupported) as refusal:
        rs.from_torch(lambda x: F.interpolate(x, 3, mode="bilinear"), [torch.ones(1, 1, 2, 2).byte()])
    assert "upsample_bilinear2d.vec of the dtype uint8" in "".join(refusal.value.notes)


def test_every_mode_of_topk():
    def model(x, counts):
        ordered = [x.topk(*each) for each in itertools.product((1, 3), (0, -1, 1), (True, False))]
        values, indices = x.topk(2, sorted=False)
        return (
            ordered,
            counts.topk(2),
            values.sum(-1),
            indices.sum(-1),
            x.softmax(-1).gather(-1, x.topk(2)[1]),
        )

    assert_agrees(model, [normal(3, 4, 5), torch.tensor([[3, -1, 9], [0, 7, 2]])])


def test_topk_takes_nan_for_the_largest_and_the_first_of_a_tie():
    x = torch.tensor([1.0, float("nan"), 4.0, 4.0, -1.0])
    module, arguments = rs.from_torch(lambda x: (x.topk(3)[1], x.topk(4, largest=False)[1]), [x])
    assert [each.tolist() for each in rs.run(module, *arguments.values())] == [[1, 2, 3], [4, 0, 2, 3]]


@pytest.mark.parametrize(
    "options", [{"padding_idx": 0}, {"padding_idx": -2}, {"padding_idx": 2, "sparse": True}]
)
def test_the_padding_row_of_an_embedding_is_read_and_gets_no_gradient(options):
    table = torch.nn.Embedding.from_pretrained(normal(4, 3), freeze=False, **options)
    gradient = assert_agrees(table, [torch.tensor([[0, 2, 2], [1, 3, 0]])]).gradients["weight"].ours
    assert [not row.any() for row in gradient] == [at == options["padding_idx"] % 4 for at in range(4)]


def test_a_network_in_bfloat16():
    torch.manual_seed(0)
    nn = torch.nn
    layers = [nn.Conv2d(2, 3, 2), nn.GELU(), nn.Upsample(scale_factor=2, mode="bilinear"), nn.Flatten()]
    model = nn.Sequential(*layers, nn.Linear(48, 5), nn.LayerNorm(5)).bfloat16()
    comparison = assert_agrees(model, [normal(2, 2, 3, 3, dtype=torch.bfloat16)])
    assert {each.ours.dtype.name for each in comparison.gradients.values()} == {"bfloat16"}


def test_autocast_to_bfloat16():
    def model(x, w):
        with torch.autocast("cpu", torch.bfloat16):
            return F.linear(x, w).tanh()

    assert assert_agrees(model, [normal(2, 3), normal(4, 3)]).values["result"].ours.dtype.name == "bfloat16"


Pair = namedtuple("Pair", "first second")
A, B = normal(2, 3), normal(1, 3)


@pytest.mark.parametrize(
    ("model", "inputs", "names"),
    [
        (lambda batch: batch["b"] / batch["a"], {"b": B, "a": A}, ["batch.b", "batch.a"]),
        (lambda batch: batch["batch"] * 2, [{"batch": A}], ["batch.batch"]),
        (lambda x, y: x / y, {"y": B, "x": A}, ["y", "x"]),
        (lambda x, y=None: x / y, UserDict(y=B, x=A), ["y", "x"]),
        (lambda **named: {"out": named["p"] / named["q"]}, {"p": A, "q": B}, ["p", "q"]),
        (
            lambda x, *, how, mask, flag: x.exp() * (how == "exp" and flag and not mask),
            {"how": "exp", "mask": None, "x": A, "flag": True},
            ["x"],
        ),
        (
            lambda x, more: x / more["in"][0].second * more[7],
            [A, {"in": [Pair(A, B)], 7: 0.5}],
            ["x", "more.in.0.first", "more.in.0.second", "more.7"],
        ),
        (lambda d: d["a.b"] / d["a"]["b"], {"a.b": A, "a": {"b": B}}, ["d.a.b", "input:d.a.b"]),
        (lambda d: d["v"] * 2, {"v": [1.0, 2.0]}, ["d.v"]),
    ],
)
def test_inputs_in_dicts_and_by_keyword(model, inputs, names):
    module, arguments = rs.from_torch(model, inputs)
    assert list(arguments) == [each.name for each in module.main.params] == names
    np.testing.assert_array_equal(
        *(rs.run(each, *arguments.values()) for each in (module, rs.parse(str(module))))
    )
    assert list(assert_agrees(model, inputs).gradients) == names


def test_a_dict_with_a_missing_or_a_bad_entry_is_an_input_error():
    with pytest.raises(rs.InputError, match="'y'"):
        rs.from_torch(lambda x, y: x + y, {"x": A})
    with pytest.raises(rs.InputError, match=r"batch\.x is a object"):
        rs.from_torch(lambda batch: batch["x"], {"x": object()})
