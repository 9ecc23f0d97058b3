"""The metadata section, as TVM lays it out."""

import base64
import json
import struct

import pytest

from relayspec.spec.errors import LimitError, ParseError
from relayspec.spec.text import parse


def encoded(shape, elements, code=0, bits=32):
    header = struct.pack("<QQiiiBBH", 0xDD5E40F096B4A13F, 0, 1, 0, len(shape), code, bits, 1)
    return base64.b64encode(
        header + struct.pack(f"<{len(shape) + 1}q", *shape, len(elements)) + elements
    ).decode()


def with_metadata(program, nodes, tensors=()):
    """`nodes` are numbered from 3, and the first is `META`."""
    kind = nodes[0]["type_key"]
    top = [
        {"type_key": ""},
        {"type_key": "Map", "keys": [kind], "data": [2]},
        {"type_key": "Array", "data": [3]},
    ]
    graph = {"root": 1, "nodes": top + nodes, "b64ndarrays": list(tensors)}
    return f"{program.replace('META', f'meta[{kind}][0]')}\n#[metadata]\n{json.dumps(graph, indent=1)}"


CONSTANT = {"type_key": "relay.Constant", "attrs": {"data": "0"}}
PAIR = encoded((1, 2), struct.pack("<2i", 7, -1))


def integer(value, dtype="int32"):
    return {"type_key": "IntImm", "attrs": {"dtype": dtype, "value": str(value)}}


def test_one_index_is_one_read_only_node():
    first, second = parse(with_metadata("(META, META)", [CONSTANT], [PAIR])).main.body.fields
    assert first is second
    assert (first.value.tolist(), first.value.dtype, first.value.flags.writeable) == (
        [[7, -1]],
        "int32",
        False,
    )


@pytest.mark.parametrize(
    ("nodes", "value"),
    [
        ([CONSTANT], ((7, -1),)),
        ([{"type_key": "runtime.BoxInt", "repr_str": "4"}], 4),
        ([{"type_key": "runtime.BoxBool", "repr_str": "true"}], True),
        ([{"type_key": "runtime.BoxFloat", "repr_str": "0.5"}], 0.5),
        ([{"type_key": "Map", "keys": ["k"], "data": [4]}, integer(1, "bool")], (("k", True),)),
    ],
)
def test_attribute_values(nodes, value):
    assert repr(parse(with_metadata("sum(1, a=META)", nodes, [PAIR])).main.body.attrs["a"]) == repr(value)


def test_an_attribute_object_is_expanded():
    fields = {"ceil_mode": "1", "count_include_pad": "0", "strides": "4", "layout": "6", "out_layout": "7"}
    nodes = [
        {"type_key": "relay.attrs.AvgPool2DAttrs", "attrs": fields},
        {"type_key": "Array", "data": [5, 5]},
        integer(2),
        {"type_key": "runtime.String", "repr_str": "NCHW"},
        {"type_key": "runtime.String"},
    ]
    attrs = parse(with_metadata("sum(1, META)", nodes)).main.body.attrs
    assert attrs == {"ceil_mode": True, "count_include_pad": False, "strides": (2, 2), "layout": "NCHW"}


GOOD = with_metadata("META", [CONSTANT], [PAIR])


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("meta[relay.Constant][0]", "show_meta_data=True"),
        (GOOD[:-30], "cut off"),
        (GOOD + "x", "not valid JSON"),
        (GOOD.replace("][0]", "][1]"), "holds 1 of that kind"),
        (GOOD.replace('"root": 1', '"root": -1'), "not as TVM writes it"),
        ("1\n#[metadata]\n" + "[" * 100_000, "metadata section"),
        (with_metadata("META", [CONSTANT], [encoded((3,), bytes(8))]), "has 8 bytes"),
        (with_metadata("META", [CONSTANT], [encoded((1,), bytes(2), code=3, bits=16)]), "unsupported dtype"),
        (with_metadata("META", [CONSTANT], ["AAAA"]), "header"),
        (
            with_metadata("sum(1, META)", [{"type_key": "relay.attrs.NewAttrs", "attrs": {"a": "0"}}]),
            "not known",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_errors(text, complaint):
    with pytest.raises(ParseError, match=complaint):
        parse(text)


DOUBLING = [{"type_key": "Array", "data": [n + 1, n + 1]} for n in range(3, 60)] + [integer(0)]


@pytest.mark.parametrize(
    "text",
    [
        with_metadata("META", [CONSTANT], [encoded((2**40, 2**20), b"")]),
        with_metadata("META", [CONSTANT], [encoded((1,) * 40, bytes(4))]),
        with_metadata("sum(1, a=META)", [CONSTANT], [encoded((2**14, 2**14, 0), b"")]),
        with_metadata("sum(1, a=META)", [{"type_key": "Array", "data": [3]}]),
        with_metadata("sum(1, a=META)", DOUBLING),
    ],
    ids=["bytes", "rank", "empty rows", "cycle", "doubling"],
)
def test_limits(text):
    with pytest.raises(LimitError):
        parse(text)
