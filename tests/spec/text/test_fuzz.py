"""Any bytes give a module or a RelayError, and a module prints to a fixed point."""

import json
import random
import re

import numpy as np
import pytest

from relayspec.spec.errors import RelayError
from relayspec.spec.text import parse
from relayspec.spec.text.metadata import write_metadata

PROGRAM = """#[version = "0.0.5"]
type Seq[A] { More(A, Seq[A]), Done, }
def @f[A](%x.1: A, %g: fn (A) -> ref((int32,))) -> Tensor[(2, ?), float32] { %g(%x.1) /* ty=A */ }
def @main(%a:b: Tensor[(2), float32], %t, Primitive=1) {
  %1 = (%0, meta[relay.Constant][0], -1.5e3f);
  let %r: Ref[int32] = let %k = %t.0.1; ref(%k - 1);
  ref_write(%r, 2i64); // done
  let %h = fn () { %0 = sum(%a:b, axis=[0, -1], name="x\\n", eps=1e-5f); %h() };
  match? (More(%1, Nil)) { More(%p, (_, Done)) => { @f(%p, Some) }, _ => if (True) { @hd } else { %0 * %0 } }
}
"""
METADATA = write_metadata([np.arange(4, dtype="int8").reshape(2, 2)])
PIECES = re.findall(r"\w+|\s+|.", PROGRAM)
ODD = [
    "free_var",
    "extern",
    "\0",
    "²",
    "٣",
    "%٣",
    "\ud800",
    "'",
    "9" * 5000,
    "#[metadata]",
    "%",
    "@",
    ".",
    "type",
]
JUNK = [
    None,
    True,
    -1,
    0,
    1,
    2,
    3,
    5,
    10**30,
    1e400,
    "",
    "3",
    "Array",
    "IntImm",
    "Map",
    [],
    [2],
    {},
    {"a": 1},
]


def is_accepted(text):
    try:
        module = parse(text)
    except RelayError as error:
        assert str(error)
        return False
    printed = str(module)
    try:
        assert str(parse(printed)) == printed
    except RelayError as error:
        # Graph names can carry a variable out of its scope, which is for the type checker to refuse.
        assert "unbound variable" in error.message
    return True


def edited_tokens(choices):
    pieces = list(PIECES)
    for _ in range(choices.randint(1, 3)):
        at = choices.randrange(len(pieces))
        pieces[at : at + choices.choice([0, 1, 1, 3])] = choices.choices(
            PIECES + ODD, k=choices.randint(0, 2)
        )
    return "".join(pieces) + METADATA


def edited_bytes(choices):
    data = bytearray((PROGRAM + METADATA).encode())
    data[choices.randrange(len(data))] = choices.randrange(256 if choices.random() < 0.1 else 128)
    return bytes(data[: choices.choice([len(data)] * 3 + [choices.randrange(len(data))])])


def edited_graph(choices):
    graph = json.loads(METADATA.split("\n")[1])
    holder = graph
    while True:
        key = choices.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not isinstance(holder[key], dict | list) or choices.random() < 0.2:
            break
        holder = holder[key]
    holder[key] = choices.choice(JUNK)
    program = choices.choice(["meta[relay.Constant][0]", "sum(1, a=meta[relay.Constant][0])"])
    return f"{program}\n#[metadata]\n{json.dumps(graph)}"


@pytest.mark.parametrize("edit", [edited_tokens, edited_bytes, edited_graph])
def test_edited_text(edit):
    assert is_accepted(PROGRAM + METADATA)
    choices = random.Random(0)
    accepted = sum(is_accepted(edit(choices)) for _ in range(1000))
    assert 20 < accepted < 980


def test_random_bytes():
    choices = random.Random(0)
    accepted = sum(is_accepted(choices.randbytes(choices.randrange(12))) for _ in range(2000))
    assert accepted < 100
