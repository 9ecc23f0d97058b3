"""Building and comparing values in tests, without the product's own comparison."""

import numpy as np

import relayspec as rs


def f32(data):
    return np.array(data, "float32")


def plain(value):
    """A value as Python lists, tuples and numbers."""
    if isinstance(value, rs.Data):
        return (value.constructor, *map(plain, value.fields))
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    return value.tolist()


def cons(*items):
    result = rs.Data("Nil")
    for item in reversed(items):
        result = rs.Data("Cons", (item, result))
    return result


def evaluate(text, *args):
    return plain(rs.run(rs.parse(text), *args))


def decode(value):
    """A value in the notation of the recorded cases."""
    if isinstance(value, list):
        return tuple(map(decode, value))
    if "constructor" in value:
        return rs.Data(value["constructor"], decode(value["fields"]))
    return np.array(value["data"], value["dtype"]).reshape(value["shape"])


def assert_same(actual, expected, tolerance=0.0):
    if isinstance(expected, rs.Data):
        assert actual.constructor == expected.constructor
        assert_same(actual.fields, expected.fields, tolerance)
    elif isinstance(expected, tuple):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, tolerance)
    elif tolerance and expected.dtype.kind == "f":
        scale = max(1, np.abs(expected).max(initial=0))
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale, strict=True)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)
