"""An operator's page says enough to implement it, and its text evaluates to what the operator does."""

import re
from functools import cache

import numpy as np
import pytest

import relayspec as rs
from relayspec.interp.leaves import leaves
from relayspec.operator_reference import operator_page
from relayspec.operators import Operand, Operator
from relayspec.spec.formulas.general import general_case
from relayspec.spec.operators.examples import drawn_calls, result_of, tensors_in, worked_example
from relayspec.spec.types import TensorType

page = cache(operator_page)
# One of each family. tests/test_site.py looks at every page.
SAMPLE = (
    *("add", "cast_like", "sum", "reshape", "strided_slice", "take", "tile", "split", "nn.pad", "transpose"),
    *("layout_transform", "nn.dense", "nn.conv2d", "nn.conv1d_transpose", "nn.max_pool2d", "nn.gelu", "topk"),
)
PYTHON = {
    "−": "-",
    "·": "*",
    "≥": ">=",
    "≤": "<=",
    "≠": "!=",
    " = ": " == ",
    " mod ": " % ",
    ", else": " else",
}
PYTHON |= {" / ": " // ", "⌊": "(", "⌋": ")", **{chr(0x2080 + digit): str(digit) for digit in range(10)}}


def test_every_entry_has_a_formula_a_decomposition_or_a_rule():
    assert [x.name for x in rs.OPERATORS.entries() if not (x.formula or x.decomposition or x.rule)] == []


@pytest.mark.parametrize("name", SAMPLE)
def test_a_page_has_its_sections_and_an_example_that_shows_something(name):
    titles = re.findall(r"^## (.*)", page(name), re.M)
    meaning = "Decomposition" if rs.OPERATORS[name].decomposition else "Formula"
    assert titles[titles.index("Result type") :][:4] == ["Result type", meaning, "Example", "Gradient"]
    assert len(np.unique(leaves(worked_example(rs.OPERATORS[name]).result)[0])) > 1


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("nn.conv2d", "result : Tensor[(A₀, B₀, ⌊u₀ / strides₀⌋ + 1, ⌊u₁ / strides₁⌋ + 1), t]"),
        ("nn.conv2d", "where u₀ = A₂ + padding₀ + padding₂ − ((B₂ − 1) · dilation₀ + 1)"),
        ("nn.conv2d", "result[i₀, i₁, i₂, i₃] = Σ{c < B₁, h < B₂, w < B₃} pixel · weight[i₁, c, h, w]"),
        ("nn.conv2d", "where y = i₂ · strides₀ + h · dilation₀ − padding₀"),
        ("nn.dense", "result[i₀, i₁, i₂] = Σ{k < A₂} data[i₀, i₁, k] · weight[i₂, k]"),
        ("sum", "result[i] = Σ{k₀ < A₀, k₁ < A₂} data[k₀, i, k₁]"),
        ("take", "result[i₀, i₁, i₂] = data[i₀, indices[i₁] mod A₁, i₂]"),
        ("dyn.tile", "result[i₀, i₁, i₂] = data[i₀ mod A₀, i₁ mod A₁, i₂ mod A₂]"),
        ("cast_like", "result[i] = int32(data[i])"),
    ],
)
def test_a_page_states_the_textbook_formula(name, line):
    assert line in page(name).splitlines()


@pytest.mark.parametrize(
    ("length", "line"),
    [
        (lambda n: n * n if n > 0 else 1, "result : Tensor[(A · A), t]"),
        (lambda n: n**2, "result : Tensor[(4), t]"),
    ],
)
def test_a_users_relation_is_written_as_generally_as_it_allows(length, line):
    square = Operator(
        name="square",
        summary="Repeats a vector.",
        operands=(Operand("data"),),
        relation=lambda require, attrs, data: TensorType([length(data.shape[0])], data.dtype),
        kernel=lambda attrs, data: np.tile(data, len(data)),
        draw=lambda source: ([TensorType([2], "float32")], {}),
    )
    assert line in operator_page("square", rs.OPERATORS.extend(square)).splitlines()


class Names(dict):
    """The values of a case's names in one call. A `where` line is evaluated when it is used."""

    def __init__(self, case, operator, call):
        super().__init__(min=min, max=max, clamp=lambda at, low, high: min(max(at, low), high))
        sizes = re.findall(r"Tensor\[\((.*?)\)", " ".join(case.given))
        shapes = [each.shape for each in tensors_in(call[0]) if each.shape]
        for names, shape in zip(sizes, shapes, strict=True):
            self.update(zip(map(as_python, names.split(", ")), shape, strict=True))
        for name, value in vars(operator.settings(call[1])).items():
            if isinstance(value, tuple):
                self.update(
                    {name + "".join(map(str, at)): x for at, x in np.ndenumerate(np.array(value, object))}
                )
            self[name] = value
        self.lines = ()

    def __missing__(self, name):
        definitions = (re.fullmatch(r"where (\S+) = (.*)", line) for line in self.lines)
        return self.value(next(each[2] for each in definitions if each and as_python(each[1]) == name))

    def value(self, text):
        return eval(as_python(text), {}, self)


def as_python(text):
    for old, new in PYTHON.items():
        text = text.replace(old, new)
    return text


@pytest.mark.parametrize("name", SAMPLE)
def test_the_text_of_a_case_holds_for_a_real_call(name):
    operator = rs.OPERATORS[name]
    for call in drawn_calls(operator)[:12]:
        case, result = general_case(operator, rs.OPERATORS, call), result_of(operator, call)
        names = Names(case, operator, call)
        names.lines = case.relation
        shapes = [
            names.value(f"({each},)") for each in re.findall(r"Tensor\[\((.*?)\), \w+\]", case.relation[0])
        ]
        assert shapes == [each.shape for each in tensors_in([result]) if each.shape], call
        assert all(names.value(line[9:]) for line in case.relation if line.startswith("requires ")), call
        if operator.traits.moves == (0,) and len(call[0]) == 1 and isinstance(result, TensorType):
            assert_moves_as_written(operator, call, case, names)


def assert_moves_as_written(operator, call, case, names):
    (type_,), attrs = call
    names["data"] = data = (np.arange(np.prod(type_.shape, dtype=int)) + 1).reshape(type_.shape)
    names.lines, (target, _, element) = case.meaning, case.meaning[0].partition(" = ")
    for index, expected in np.ndenumerate(operator.evaluate(operator.settings(attrs), [data])):
        names.update(zip(re.findall(r"\bi\d*", as_python(target)), index, strict=True))
        assert names.value(element.replace("False", "0")) == expected, call
