"""Events and unknown functions under our passes and the checker, and the attributes that name sizes."""

import numpy as np
import pytest

import relayspec as rs
from relayspec.spec.named_sizes import NamedSizes
from relayspec.spec.types import ANY


def program(body):
    return rs.parse(f"def @main(%x: Tensor[(3), float32]) {{ {body} }}")


PRINT = 'event((%x,), name="print");'


@pytest.mark.parametrize("passes", ["dce", "dce-inline", "cse", "fold", "pe", "gnf", "anf", "fuse", "inline"])
def test_passes_keep_events_and_unknown_functions(passes):
    module = program(f"""
        let %log = fn (%v) {{ event((%v,), name="log"); () }};
        {PRINT} {PRINT} %log(1f); %log(1f); event((2,), name="last");
        unknown((1f,), 0f, name="f")""")
    after = rs.transform(module, passes)
    assert "unknown(" in str(after)
    assert rs.equivalent(module, after).status == "passed"


@pytest.mark.parametrize(
    "other", ["%x", f"{PRINT} {PRINT} %x", 'event((-%x,), name="print"); %x', 'event((%x,), name="{a}"); %x']
)
def test_a_caller_sees_events(other):
    assert rs.equivalent(program(f"{PRINT} %x"), program(other)).status == "differs"


@pytest.mark.parametrize("arguments", ['(%x,), %x, name="g"', '(reverse(%x, axis=0),), %x, name="f"'])
def test_an_unknown_function_depends_on_its_name_and_on_each_element(arguments):
    before = program('unknown((%x,), %x, name="f")')
    assert rs.equivalent(before, program(f"unknown({arguments})")).status == "differs"


def test_named_sizes_give_shapes_and_values():
    module = rs.parse("""
        def @main(%x: (Tensor[(?, ?, 3), float32], bool), %s: Tensor[(2), int64], %y: Tensor[(?), int32],
                  Sizes=["shape n, max(n * m - 1, 0), 3", "", "value m, 4", "shape _"],
                  SizeRanges=[["m", 1, 8]]) { 0 }""")
    sizes = NamedSizes.of(rs.parse(str(module)).main)
    assert sizes.ranges == {"n": (0, None), "m": (1, 8)}
    tensors = sizes.at({"n": 2, "m": 3})
    assert [each.shape for each in tensors] == [(2, 5, 3), (), (2,), (ANY,)]
    np.testing.assert_array_equal(tensors[2].value, [3, 4])


@pytest.mark.parametrize("sizes", ['["shape n", "shape n"]', '["shape n, n"]', '["shape n +"]', "3", "[4]"])
def test_named_sizes_that_do_not_describe_the_parameters_are_ignored(sizes):
    assert NamedSizes.of(rs.parse(f"def @main(%x: Tensor[(?), float32], Sizes={sizes}) {{ 0 }}").main) is None
