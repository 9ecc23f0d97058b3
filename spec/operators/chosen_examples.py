"""Examples for the operators whose point a drawn call misses. Floats are float32, and integers int32."""

from __future__ import annotations

from math import inf, nan
from typing import Any, Final

_MATRIX: Final = [[3.0, 7.0, 7.0], [9.0, -1.0, 4.0]]
_FLAGS: Final = [[True, True], [True, False], [False, False]]
_IMAGE: Final = [[[[1.0, 5.0, 2.0], [4.0, 3.0, 9.0], [8.0, 6.0, 7.0]]]]
_CHANNELS: Final = [[[[1.0, 2.0], [3.0, 6.0]], [[-4.0, 0.0], [5.0, 7.0]]]]
_UPSTREAM: Final = [[[[10.0, 20.0], [30.0, 40.0]]]]

# The operands, and then the attributes.
CHOSEN_EXAMPLES: Final[dict[str, tuple[list[Any], dict[str, Any]]]] = {
    **dict.fromkeys(("all", "any"), ([_FLAGS], {"axis": (1,)})),
    **dict.fromkeys(("argmax", "argmin"), ([_MATRIX], {"axis": (1,)})),
    **dict.fromkeys(("isnan", "isinf", "isfinite"), ([[1.5, nan, inf, -inf]], {})),
    **dict.fromkeys(("bitwise_and", "bitwise_or", "bitwise_xor"), ([[12, 5, -1], [10, 3, 6]], {})),
    **dict.fromkeys(("nn.global_avg_pool2d", "nn.global_max_pool2d"), ([_CHANNELS], {})),
    **dict.fromkeys(
        ("nn.max_pool2d_grad", "nn.avg_pool2d_grad"), ([_UPSTREAM, _IMAGE], {"pool_size": (2, 2)})
    ),
    **dict.fromkeys(("divide", "floor_divide", "mod", "floor_mod"), ([[7, -7, 7, -7], [2, 2, -2, -2]], {})),
    **dict.fromkeys(
        ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"),
        ([[1.0, 2.0, 3.0, nan], 2.0], {}),
    ),
    "arange": ([1.0, 4.0, 0.75], {"start": 1.0, "stop": 4.0, "step": 0.75, "dtype": "float32"}),
    "argsort": ([_MATRIX], {}),
    "cast": ([[2.75, -2.75, 300.0, nan]], {"dtype": "int8"}),
    "clip": ([[-2.0, 0.5, 6.0, 8.0]], {"a_min": 0.0, "a_max": 6.0}),
    "fixed_point_multiply": ([[10, 7, -7]], {"multiplier": 1 << 30, "shift": 0}),
    "fixed_point_multiply_per_axis": (
        [[[10, 10], [7, 7]], [1 << 30, 3 << 29], [0, 0], [0, 1]],
        {"axes": (1,), "is_rshift_required": True},
    ),
    "layout_transform": (
        [[[[[1.0, 2.0]], [[3.0, 4.0]], [[5.0, 6.0]]]]],
        {"src_layout": "NCHW", "dst_layout": "NCHW2c"},
    ),
    "nn.depth_to_space": ([[[[[1.0, 2.0]], [[3.0, 4.0]], [[5.0, 6.0]], [[7.0, 8.0]]]]], {"block_size": 2}),
    "nn.max_pool2d": ([_IMAGE], {"pool_size": (2, 2)}),
    "one_hot": ([[2, 0, 5], 1.0, 0.0], {"depth": 3, "axis": -1, "dtype": "float32"}),
    "shape_of": ([_MATRIX], {"dtype": "int64"}),
    "ndarray_size": ([_MATRIX], {"dtype": "int64"}),
    "sign": ([[-2.5, 0.0, 3.0]], {}),
    "topk": ([_MATRIX], {"k": 2}),
    "variance": ([[[1.0, 2.0, 6.0], [4.0, 4.0, 7.0]], [[3.0], [5.0]]], {"axis": (1,)}),
    "where": ([[True, False, True], [1.0, 2.0, 3.0], -9.0], {}),
}
