"""The conformance suite: Relay files with their expected results in comments."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from importlib.resources import files
from itertools import count, islice
from typing import Any

import numpy as np

from .checker.generate import Options, example
from .checker.generate.inputs import Style, draw_inputs
from .interp import Data, run
from .interp.display import show
from .interp.entry import convert_input
from .interp.evaluator import DEFAULT_FUEL, Evaluator
from .interp.json_values import from_json, parse_json, to_json
from .interp.values import Value
from .passes.gradient import vjp
from .spec.errors import InputError, OutOfFuel, ParseError, RelayError, Trap, TypeCheckError
from .spec.module import Module
from .spec.operators.choices import SeededChoices
from .spec.text import parse
from .spec.typecheck import typecheck
from .spec.types import TupleType, Type

FORMAT = "relayspec-test"
VERSION = "1"
# That of a test with fuel or a gradient, which a reader of the first version would not check.
LATEST_VERSION = "2"

_EXPECTATIONS = ("type", "value", "trap", "refused", "out-of-fuel", "gradient")
_VERBS = {"value": "returned", "gradient": "gave the gradient"}
TOLERANCE = 1e-3
_FUEL = 2000


def written_tests() -> dict[str, str]:
    """The text of each, by file name."""
    found = files(f"{__package__}.spec").joinpath("suite").iterdir()
    return dict(sorted((each.name, each.read_text(encoding="utf-8")) for each in found))


def operator_tests() -> dict[str, str]:
    """A refusal for each constraint, and a test of each gradient rule, from docs/operator_tests.py."""
    lines = files(f"{__package__}.spec").joinpath("operator_tests.jsonl").read_text(encoding="utf-8")
    return dict(map(json.loads, lines.splitlines()))


def generated_tests(how_many: int, seed: int) -> dict[str, str]:
    return {
        f"generated-{seed}-{n:05}.relay": text for n, text in enumerate(islice(_generated(seed), how_many))
    }


def _generated(seed: int) -> Iterator[str]:
    """float16 is left out: its roundings are too coarse to compare between implementations."""
    options = Options().without("main_references", "main_functions")
    options = options.within(dtypes=[each for each in options.dtypes if each != "float16"])
    for number in count():
        name = f"suite/{seed}/{number}"
        module = example(name, options)
        inputs = draw_inputs(module, SeededChoices(name), Style.ORDINARY)
        fields = {FORMAT: VERSION, "type": str(typecheck(module)), "inputs": json.dumps(to_json(inputs))}
        try:
            fields |= {
                "value": json.dumps(to_json(run(module, *inputs, fuel=_FUEL))),
                "tolerance": str(TOLERANCE),
            }
        except Trap as trap:
            fields["trap"] = str(trap.rule)
        except OutOfFuel:
            continue
        yield as_test(fields, module)


def as_test(fields: Mapping[str, str], module: Module) -> str:
    """The text of a test with this header."""
    return "".join(f"// {key}: {value}\n" for key, value in fields.items()) + str(module)


def header(text: str) -> dict[str, str]:
    comments = re.match(r"(?:\s*//.*\n)*", text)
    return {
        key: value.strip() for key, value in re.findall(r"// *([\w-]+):(.*)", comments[0] if comments else "")
    }


def failure(text: str, name: str = "<test>") -> str | None:
    """How the interpreter falls short of a test, or None if it passes."""
    expected = header(text)
    if expected.get(FORMAT, VERSION) not in (VERSION, LATEST_VERSION):
        raise InputError(f"{name} has the format version {expected[FORMAT]}; this release reads 1 and 2")
    if not any(key in expected for key in _EXPECTATIONS):
        raise InputError(f"{name} expects nothing: it needs a comment with one of {', '.join(_EXPECTATIONS)}")
    try:
        module = parse(text, name=name)
        signature = typecheck(module)
    except (ParseError, TypeCheckError) as error:
        return _unless(expected.get("refused") == (error.rule or "syntax"), f"refused: {error}")
    if "refused" in expected or expected.get("type", str(signature)) != str(signature):
        return f"accepted, with the type {signature}"
    is_run = any(key in expected for key in ("value", "trap", "out-of-fuel", "gradient"))
    return _run_failure(module, expected, name) if is_run else None


def _run_failure(module: Module, expected: Mapping[str, str], name: str) -> str | None:
    def read(key: str, default: str = "") -> Any:
        return from_json(parse_json(expected.get(key, default), f"the {key} of {name}"))

    def mismatch(key: str, actual: Value, type_: Type) -> str | None:
        wanted = convert_input(Evaluator(module), read(key), type_, f"the {key} of {name}")
        agrees = _agree(actual, wanted, read("tolerance", "0"))
        return _unless(agrees, f"{_VERBS[key]} {show(actual)}, not {show(wanted)}")

    inputs, signature, fuel = read("inputs", "[]"), typecheck(module), expected.get("fuel", str(DEFAULT_FUEL))
    if not fuel.isdecimal():
        raise InputError(f"the fuel of {name} is {fuel!r}, which is not a whole number")
    try:
        result = run(module, *inputs, fuel=int(fuel))
    except OutOfFuel as error:
        return _unless("out-of-fuel" in expected, f"no value: {error}")
    except RelayError as error:
        return _unless(isinstance(error, Trap) and error.rule == expected.get("trap"), f"no value: {error}")
    if "trap" in expected or "out-of-fuel" in expected:
        return f"returned {show(result)}"
    complaint = mismatch("value", result, signature.result) if "value" in expected else None
    if complaint or "gradient" not in expected:
        return complaint
    _, gradients = run(vjp(module, "first_order"), *inputs, read("upstream"))
    return mismatch("gradient", gradients, TupleType(signature.parameters))


def _unless(passes: bool, complaint: str) -> str | None:
    return None if passes else complaint


def _agree(actual: Value, wanted: Value, tolerance: Any) -> bool:
    if isinstance(wanted, Data):
        return actual.constructor == wanted.constructor and _agree(actual.fields, wanted.fields, tolerance)
    if isinstance(wanted, tuple):
        return all(_agree(*pair, tolerance) for pair in zip(actual, wanted, strict=True))
    if not isinstance(wanted, np.ndarray) or actual.shape != wanted.shape:
        return False
    if wanted.dtype.kind != "f":
        return np.array_equal(actual, wanted)
    scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
    with np.errstate(all="ignore"):
        return np.allclose(actual, wanted, rtol=0, atol=tolerance * scale, equal_nan=True)
