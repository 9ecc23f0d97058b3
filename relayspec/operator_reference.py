"""An operator's page in the specification, made from its entry in the table."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from .interp import run
from .interp.display import show
from .interp.values import Value
from .passes import transform
from .passes.gradient import vjp
from .proofs.catalogue import theorems
from .spec.errors import RelayError
from .spec.formulas import formulas, has_formula, notation
from .spec.module import MAIN, Module
from .spec.operators import OPERATORS, Operator, OperatorTable, Settings, expand
from .spec.operators.attributes import REQUIRED
from .spec.operators.choices import SeededChoices
from .spec.operators.drawing import NoCall, draw_call
from .spec.syntax import Function, OpCall, Var
from .spec.types import FLOATS, TensorType, Type, subtypes

_ATTEMPTS = 120
_BEST_SIZE = 6
_DTYPES = ("float32", "int32", "bool")


class Example(NamedTuple):
    module: Module
    inputs: tuple[Value, ...]
    result: Value


def operator_page(name: str, operators: OperatorTable = OPERATORS) -> str:
    """Markdown."""
    operator = operators[name]
    example = worked_example(operator, operators)
    operands = [(f"`{each.name}`", str(each)) for each in operator.operands]
    attributes = [
        (f"`{each.name}`", str(each.kind), _default(each.default), each.summary)
        for each in operator.attributes
    ]
    constraints = [(f"`{name}/{key}`", statement) for key, statement in operator.constraints.items()]
    sections = {
        "Operands": _table(("Operand", "Is"), operands),
        "Attributes": _table(("Attribute", "Is", "Default", "Meaning"), attributes),
        "Constraints": _table(("Constraint", "Demands"), constraints),
        "Example": _example(example) if example else "",
        "Formula": _formula(example) if example and has_formula(operator) else "",
        "Decomposition": _decomposition(example) if example and operator.decomposition else "",
        "Gradient": _gradient(operator, example),
        "Theorems": _table(("Theorem", "States", "Status"), list(_theorems(name, operators))),
    }
    parts = (f"## {title}\n\n{body}" for title, body in sections.items() if body)
    return "\n\n".join([f"# {name}", operator.summary, *parts]) + "\n"


def worked_example(operator: Operator, operators: OperatorTable) -> Example | None:
    """The most readable of some drawn calls that runs to finite values. A product must give no zeros."""
    calls = []
    for seed in range(_ATTEMPTS):
        with suppress(NoCall):
            calls.append(draw_call(operator, SeededChoices(seed), dtypes=_DTYPES))
    for operands, attrs in sorted(calls, key=lambda call: _awkwardness(*call)):
        params = tuple(Var(each.name, given) for each, given in zip(operator.operands, operands, strict=True))
        module = Module({MAIN: Function(params, OpCall(operator.name, params, attrs))}, operators=operators)
        settings = operator.settings(attrs)
        domains = [each.domain(settings, *operands) if each.domain else (-3, 4) for each in operator.operands]
        inputs = tuple(
            _sample(*each, index) for index, each in enumerate(zip(operands, domains, strict=True))
        )
        with suppress(RelayError):
            result = run(module, *inputs)
            is_blank = operator.traits.bilinear and not np.all(result)
            if "nan" not in show(result) and "inf" not in show(result) and not is_blank:
                return Example(module, inputs, result)
    return None


def _awkwardness(operands: Sequence[Type], attrs: Mapping[str, Any]) -> float:
    tensors = [each for operand in operands for each in subtypes(operand) if isinstance(each, TensorType)]
    counts = [math.prod(each.shape) for each in tensors]
    without_floats = not any(each.dtype in FLOATS for each in tensors[:1])
    return (
        abs(max(counts, default=0) - _BEST_SIZE)
        + 50 * (0 in counts)
        + 20 * without_floats
        + len(attrs)
        + counts.count(1)
    )


def _sample(given: Type, domain: tuple[float, float], salt: int) -> Value:
    if not isinstance(given, TensorType):
        return tuple(_sample(each, domain, salt + index) for index, each in enumerate(given.parts))
    low, high = (0, 1) if given.dtype == "bool" else domain
    step = 0.5 if given.dtype in FLOATS else 1
    grid = np.arange(math.ceil(low / step), math.floor(high / step) + 1) * step
    shuffled = np.random.default_rng(salt).permutation(grid if grid.size else [low])
    return np.resize(shuffled, given.shape).astype(given.dtype)


def _example(example: Example) -> str:
    given = zip(example.module.main.params, example.inputs, strict=True)
    lines = [
        *(f"%{param.name} = {show(value)}" for param, value in given),
        f"result = {show(example.result)}",
    ]
    return f"{_program(example.module)}\n\n```text\n" + "\n".join(lines) + "\n```"


def _call_of(example: Example) -> tuple[Operator, Settings, tuple[Type, ...]]:
    call = example.module.main.body
    assert isinstance(call, OpCall)
    operator = example.module.operators[call.op]
    return operator, operator.settings(call.attrs), tuple(map(example.module.typing.type_of, call.args))


def _formula(example: Example) -> str:
    operator, attrs, types = _call_of(example)
    result, found = operator.result_type(attrs, types), formulas(operator, attrs, types)
    lines = [notation(each, f"result.{each.output.field}" if result.parts else "result") for each in found]
    text = f"In the example the result is a `{result}`, with these elements:\n\n"
    text += "```{formula}\n" + "\n".join(lines) + "\n```"
    if not all(each.is_exact for each in found):
        text += "\n\nFor floats this holds over the reals. The order of the operations is not specified."
    return text


def _decomposition(example: Example) -> str:
    operator, attrs, types = _call_of(example)
    table = example.module.operators
    function = expand(table, operator.name, attrs, types).function
    return f"The example, in primitive operators:\n\n{_program(Module({MAIN: function}, operators=table))}"


def _gradient(operator: Operator, example: Example | None) -> str:
    if operator.gradient is None:
        return "It has no gradient rule."
    if example is None:
        return ""
    derived = transform(vjp(example.module, "first_order"), "gnf")
    return f"What its rule makes of the example, as `vjp` gives it:\n\n{_program(derived)}"


def _program(module: Module) -> str:
    text = str(module).partition("#[metadata]")[0].partition("\n")[2]
    return f"```relay\n{text.strip()}\n```"


def _theorems(name: str, operators: OperatorTable) -> Iterator[tuple[str, ...]]:
    recorded = recorded_theorems() if operators[name] is OPERATORS.get(name) else {}
    for theorem in theorems(name, operators=operators):
        extent = recorded.get(theorem.name, f"run `relayspec prove {name}`")
        is_proved = extent.startswith(("every", "up to", "at "))
        yield f"`{theorem.name}`", theorem.statement, f"proved, {extent}" if is_proved else extent


@cache
def recorded_theorems() -> Mapping[str, str]:
    """How far each theorem about the built-in operators is proved. CI proves them again, and compares."""
    text = files(f"{__package__}.spec").joinpath("manual", "theorems.json").read_text(encoding="utf-8")
    return dict(json.loads(text)["theorems"])


def _default(value: Any) -> str:
    return "required" if value is REQUIRED else f"`{list(value) if isinstance(value, tuple) else value!r}`"


def _table(header: Sequence[str], rows: Sequence[Iterable[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows] if rows else []
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)
