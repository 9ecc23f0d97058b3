"""An operator's page in the specification, made from its entry in the table."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

from .interp.display import show
from .passes import transform
from .passes.gradient import vjp
from .proofs.catalogue import theorems
from .spec.formulas import has_formula
from .spec.formulas.general import Case, plain_kind
from .spec.formulas.variants import variants
from .spec.module import MAIN, Module
from .spec.operators import OPERATORS, Operator, OperatorTable
from .spec.operators.attributes import REQUIRED
from .spec.operators.drawing import DrawnCall
from .spec.operators.examples import Example, drawn_calls, tensors_in, worked_example
from .spec.operators.layouts import LayoutName
from .spec.syntax import Function, OpCall, Var
from .spec.types import FLOATS, INTEGERS, NUMBERS

_FORMULA = "{formula}"
_CHAPTER = "../formulas.md"


def operator_page(name: str, operators: OperatorTable = OPERATORS) -> str:
    """Markdown."""
    operator = operators[name]
    example, cases = worked_example(operator), list(variants(operator, operators))
    module = example and call_as_module(operator, operators, example.call)
    operands = [(f"`{each.name}`", _briefly(each)) for each in operator.operands]
    attributes = [
        (f"`{each.name}`", _briefly(each.kind), _default(each.default), each.summary)
        for each in operator.attributes
    ]
    constraints = [(f"`{name}/{key}`", statement) for key, statement in operator.constraints.items()]
    sections = {
        "Operands": _table(("Operand", "Is"), operands),
        "Attributes": _table(("Attribute", "Is", "Default", "Meaning"), attributes),
        "Constraints": _table(("Constraint", "Demands"), constraints),
        "Result type": _result_type(operator, cases) if cases else "",
        "Decomposition" if operator.decomposition else "Formula": _meaning(operator, operators, cases),
        "Example": _example(module, example) if module and example else "",
        "Gradient": _gradient(operator, module),
        "Theorems": _table(("Theorem", "States", "Status"), list(_theorems(name, operators))),
    }
    parts = (f"## {title}\n\n{body}" for title, body in sections.items() if body)
    return "\n\n".join([f"# {name}", operator.summary, *parts]) + "\n"


def call_as_module(operator: Operator, operators: OperatorTable, call: DrawnCall) -> Module:
    """A module whose `@main` calls the operator on its parameters."""
    params = tuple(Var(each.name, given) for each, given in zip(operator.operands, call[0], strict=True))
    return Module({MAIN: Function(params, OpCall(operator.name, params, call[1]))}, operators=operators)


def _result_type(operator: Operator, cases: Sequence[Case]) -> str:
    notes = [f"Capital letters stand for any sizes: see [the notation]({_CHAPTER}#notation)."]
    if operator.broadcasts:
        notes.append(f"Operands of other ranks are [broadcast]({_CHAPTER}#broadcasting) in the same way.")
    elif any(isinstance(plain_kind(each.kind), LayoutName) for each in operator.attributes):
        notes.append(f"Other layouts move the axes by [O-Layout]({_CHAPTER}#layouts).")
    elif len({tuple(x.rank for x in tensors_in(types)[:1]) for types, _ in drawn_calls(operator)}) > 1:
        notes.append("Other ranks follow the same pattern.")
    typed = [each for each in cases if not each.dtypes]
    return "\n\n".join([" ".join(notes), *_cases(typed, lambda case: case.relation, _FORMULA, True)])


def _meaning(operator: Operator, operators: OperatorTable, cases: Sequence[Case]) -> str:
    if not operator.decomposition and not has_formula(operator):
        return _by_rule(operator, operators) if operator.rule else ""
    parts = []
    if operator.traits.elementwise and (same := list(variants(operator, operators, on_vectors=True))):
        cases = same
        if not operator.decomposition:
            broadcast = f", after the operands are [broadcast]({_CHAPTER}#broadcasting)" * operator.broadcasts
            functions = f"[scalar functions]({_CHAPTER}#scalar-functions)"
            parts.append(f"For an index *i* of any rank{broadcast}, in terms of the {functions}:")
    parts += _cases(cases, lambda case: case.meaning, "text" if operator.decomposition else _FORMULA, False)
    if not all(each.is_exact for each in cases):
        parts.append("For floats this holds over the reals: an implementation may round in another way.")
    return "\n\n".join(parts)


def _by_rule(operator: Operator, operators: OperatorTable) -> str:
    """A link to the manual. A dynamic operator also shows what its static one computes."""
    link, static = f"[the manual](../{operator.rule})", operators[operator.name.removeprefix("dyn.")]
    if static is operator:
        return f"It is defined in {link}."
    cases, twin = list(variants(static, operators)), f"[`{static.name}`]({static.name}.md)"
    intro = f"By {link}, it is {twin}, with each further operand as the attribute of that name:"
    types = _fenced(_FORMULA, [*cases[0].given, *cases[0].relation])
    return "\n\n".join([intro, types, _meaning(static, operators, cases)])


def _cases(
    cases: Sequence[Case], lines_of: Callable[[Case], Sequence[str]], language: str, starts_with_types: bool
) -> Iterator[str]:
    """The first case, and then each that reads differently, without the lines that stay as they were."""
    for at, case in enumerate(cases):
        first, lines = cases[0], lines_of(case)
        if case is first:
            settings = [_setting(*each) for each in case.settings.items() if each[1]]
            yield from [f"With {', '.join(settings)}:"] * bool(settings)
            given = case.given if starts_with_types else ()
        elif lines not in map(lines_of, cases[:at]):
            yield f"Or with {', '.join(_changes(first, case)) or 'other operands'}:"
            given = () if case.given == first.given or case.dtypes else case.given
            lines = lines if given else _changed_lines(lines_of(first), lines)
        else:
            continue
        if language == _FORMULA:
            yield _fenced(language, [*given, *lines])
        else:
            yield from [_fenced(_FORMULA, given)] * bool(given) + [_fenced(language, lines)]


def _changed_lines(old: Sequence[str], new: Sequence[str]) -> list[str]:
    """Leaves out the definitions that are the same, and the requirements if all of them are."""
    before, after = ([each for each in lines if each.startswith("requires")] for lines in (old, new))
    repeated = ("where", "requires") if before == after else ("where",)
    changed = [each for each in new if not (each in old and each.startswith(repeated))]
    return changed + ["requires nothing"] * bool(before and not after)


def _changes(first: Case, case: Case) -> Iterator[str]:
    yield from [case.dtypes] * bool(case.dtypes)
    yield from (_setting(*each) for each in case.settings.items() if each not in first.settings.items())
    yield from (f"the default `{name}`" for name in first.settings if name not in case.settings)


def _setting(name: str, value: str) -> str:
    return f"`{name}={value}`" if value else f"any `{name}`"


def _fenced(language: str, lines: Sequence[str]) -> str:
    return "\n".join([f"```{language}", *lines, "```"])


def _example(module: Module, example: Example) -> str:
    given = zip(module.main.params, example.inputs, strict=True)
    lines = [
        *(f"%{param.name} = {show(value)}" for param, value in given),
        f"result = {show(example.result)}",
    ]
    return f"{_program(module)}\n\n{_fenced('text', lines)}"


def _gradient(operator: Operator, example: Module | None) -> str:
    if operator.gradient is None:
        return "It has no gradient rule."
    if example is None:
        return ""
    derived = transform(vjp(example, "first_order"), "gnf")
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


def _briefly(described: object) -> str:
    """Its description, with a word in place of a list of all the dtypes of one kind."""
    text = str(described)
    for word, dtypes in (("numbers", NUMBERS), ("floats", FLOATS), ("integers", INTEGERS)):
        text = text.replace(f"among {', '.join(dtypes)}", f"of {word}").replace(", ".join(dtypes), word)
    return text


def _default(value: Any) -> str:
    return "required" if value is REQUIRED else f"`{list(value) if isinstance(value, tuple) else value!r}`"


def _table(header: Sequence[str], rows: Sequence[Iterable[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows] if rows else []
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)
