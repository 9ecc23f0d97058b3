"""Tuples that double are handled or refused, never expanded. `benchmarks/costs.py` tries every command."""

import pytest

import relayspec as rs
from relayspec.interp.json_values import to_json
from relayspec.passes import PASSES

DOUBLING = "let %a0 = %x;" + "".join(f"let %a{n + 1} = (%a{n}, %a{n});" for n in range(40))


def doubling(ending):
    return rs.parse(f"def @main(%x: float32) {{ {DOUBLING} {ending} }}")


@pytest.mark.parametrize("name", PASSES)
@pytest.mark.parametrize("ending", ["%x * %x", "%a40" + ".1" * 40 + " * %x"], ids=["dead", "projected"])
def test_every_pass_finishes(name, ending):
    result = rs.run(rs.parse(str(rs.transform(doubling(ending), name))), 3)
    assert result == ((9, (6,)) if name.startswith("gradient") else 9)


@pytest.mark.parametrize(
    "expand",
    [
        lambda module: str(rs.typecheck(module)),
        lambda module: to_json(rs.run(module, 1)),
        rs.gradient,
        rs.split,
    ],
)
def test_what_must_expand_the_tuples_refuses(expand):
    with pytest.raises(rs.LimitError, match="limit"):
        expand(doubling("%a40"))


def test_a_large_type_without_repeats_is_printed():
    module = rs.parse(f"def @main(%x: int32) {{ ({'%x, ' * 110_000}) }}")
    assert str(rs.typecheck(module)).count("int32") == 110_001
