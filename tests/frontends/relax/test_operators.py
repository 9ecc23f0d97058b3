"""Relax's operators against numpy, with constant sizes and with named ones."""

import numpy as np
import pytest

from tests.frontends.relax.one_call import assert_agrees, each_case


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def normalized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def attention(q, k, v, mask=0):
    return np.einsum(
        "bhqk,bkhd->bqhd", softmax(np.einsum("bqhd,bkhd->bhqk", q, k) / q.shape[3] ** 0.5 + mask), v
    )


def batch_norm(x, g, b, mean, variance):
    scaled = normalized(x, (0, 2)) * g[:, None] + b[:, None]
    return scaled, 0.9 * mean + 0.1 * x.mean((0, 2)), 0.9 * variance + 0.1 * x.var((0, 2))


# The shapes of a, b, ...; the call; and the same in numpy.
CASES = [
    ("n,m", "R.reshape(a, (m, n))", lambda a: a.reshape(5, 3)),
    ("n,m,2", "R.reshape(a, (-1, 2))", lambda a: a.reshape(-1, 2)),
    ("n,m m,n", "R.reshape(a, R.shape_of(b))", lambda a, b: a.reshape(5, 3)),
    ("n,m", "R.flatten(a)", np.ravel),
    ("n,m", "R.expand_dims(a, [-1, 1])", lambda a: a[:, None, :, None]),
    ("n,1,2", "R.squeeze(a, [1])", lambda a: a[:, 0]),
    ("n,1 m,", "R.broadcast_to(a, (2, n, m))", lambda a, b: np.broadcast_to(a, (2, 3, 5))),
    ("2,n,m", "R.collapse_sum_to(a, (n, 1))", lambda a: a.sum((0, 2))[:, None]),
    ("n,2 m,2", "R.concat((a, b))", lambda a, b: np.concatenate((a, b))),
    ("n, n,", "R.stack((a, b), 1)", lambda a, b: np.stack((a, b), 1)),
    ("n,m", "R.repeat(a, 2)", lambda a: np.repeat(a, 2)),
    ("n,m", "R.tile(a, [2])", lambda a: np.tile(a, 2)),
    ("n,m", "R.permute_dims(a)", np.transpose),
    ("n,m", "R.layout_transform(a, lambda i, j: (j, i))", np.transpose),
    ("n,", "R.layout_transform(R.const([True, True, False, False]), lambda i: (i % 2, i // 2))", lambda a: np.array([[True, False], [True, False]])),
    ("n,m", "R.layout_transform(a, lambda i, j: (j // 2, i, j % 2), pad_value=7)", lambda a: np.pad(a, ((0, 0), (0, 1)), constant_values=7).reshape(3, 3, 2).transpose(1, 0, 2)),
    ("n,m", "R.strided_slice(a, [1], [1], [n + 1])", lambda a: a[:, 1:4]),
    ("n,m", "R.strided_slice(a, [0, -1], [-1, 9], [-9, 0], [-1, -2])", lambda a: a[::-1, 9:0:-2]),
    ("n,m", "R.strided_slice(a, [1], [4], [4])", lambda a: a[:, 4:4]),
    ("n,m", 'R.dynamic_strided_slice(a, R.const([1, -1], "int64"), R.const([9, 0], "int64"), R.const([1, -3], "int64"))', lambda a: a[1:, -1:0:-3]),
    ("n,m", "R.split(a, 2, 1)", lambda a: (a[:, :3], a[:, 3:])),
    ("n,m", "R.split(a, [1, 1, 7])", lambda a: tuple(np.split(a, [1, 1, 7]))),
    ("n,m", "R.take(a, R.prim_value(n - 1), axis=1)", lambda a: a[:, 2]),
    ("n,m", '(R.zeros((m, 2), "int8"), R.ones((n,), "bool"))', lambda a: (np.zeros((5, 2), "int8"), np.ones(3, bool))),
    ("n,m", 'R.full((m,), R.const(2.5), "int32")', lambda a: np.full(5, 2, "int32")),
    ("n,m", 'R.ones_like(a, "int8")', lambda a: np.ones((3, 5), "int8")),
    ("n,m", 'R.arange(-n, m, 3, "int64")', lambda a: np.arange(-3, 5, 3)),
    ("n,m", "(R.tril(a, 1), R.triu(a, n - 4))", lambda a: (np.tril(a, 1), np.triu(a, -1))),
    ("n,m", "R.round(R.divide(R.floor(R.multiply(a, R.const(4.0))), R.const(2.0)))", lambda a: np.rint(np.floor(a * 4) / 2)),
    ("n,m", "R.clip(a, 0, 0.5)", lambda a: np.clip(a, 0, 0.5)),
    ("n,m", "R.unique(R.sign(a))", lambda a: np.float32([-1, 1])),
    ("n,m", "R.unique(R.concat((a, a)), sorted=False)", np.ravel),
    ("n,m", "R.unique(R.sqrt(a))", lambda a: np.unique(np.sqrt(a))),
    ("n,m", "(R.std(a, 1), R.argmax(a), R.mean(a, []))", lambda a: (a.std(1), a.argmax(), a)),
    *(
        (shapes, "R.matmul(a, b)", np.matmul)
        for shapes in ("m, m,", "n,m m,", "m, n,m,2", "2,n,m m,n", "n,2,m 1,m,n", "n,1,2,m m,m,n", "n,m 2,n,m,n")
    ),
    ("n,2,m 2, 2, 2, 2,", "R.nn.batch_norm(a, b, c, d, e, 1, training=True)", batch_norm),
    ("1,n,2,4 1,m,2,4 1,m,2,3", "R.nn.attention(a, b, c)", attention),
    ("1,n,2,4 1,m,2,4 1,m,2,3", 'R.nn.attention(a, b, c, causal_mask="BottomRight")', lambda *qkv: attention(*qkv, np.triu(np.full((3, 5), -np.inf, "float32"), 3))),
]  # fmt: skip


@pytest.mark.filterwarnings("ignore:invalid value")
@each_case(CASES)
def test_an_operator_agrees_with_numpy(shapes, call, reference, named):
    assert_agrees(shapes, call, reference, named)
