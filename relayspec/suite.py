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
from .interp.evaluator import Evaluator
from .interp.json_values import from_json, parse_json, to_json
from .interp.values import Value
from .spec.errors import InputError, OutOfFuel, ParseError, RelayError, Trap, TypeCheckError
from .spec.module import Module
from .spec.operators.choices import SeededChoices
from .spec.text import parse
from .spec.typecheck import typecheck

FORMAT = "relayspec-test"
VERSION = "1"

_EXPECTATIONS = ("type", "value", "trap", "refused")
_TOLERANCE = 1e-3
_FUEL = 2000


def written_tests() -> dict[str, str]:
    """The text of each, by file name."""
    found = files(f"{__package__}.spec").joinpath("suite").iterdir()
    return dict(sorted((each.name, each.read_text(encoding="utf-8")) for each in found))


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
                "tolerance": str(_TOLERANCE),
            }
        except Trap as trap:
            fields["trap"] = str(trap.rule)
        except OutOfFuel:
            continue
        yield "".join(f"// {key}: {value}\n" for key, value in fields.items()) + str(module)


def header(text: str) -> dict[str, str]:
    comments = re.match(r"(?:\s*//.*\n)*", text)
    return {
        key: value.strip() for key, value in re.findall(r"// *([\w-]+):(.*)", comments[0] if comments else "")
    }


def failure(text: str, name: str = "<test>") -> str | None:
    """How the interpreter falls short of a test, or None if it passes."""
    expected = header(text)
    if expected.get(FORMAT, VERSION) != VERSION:
        raise InputError(f"{name} has the format version {expected[FORMAT]}; this release reads {VERSION}")
    if not any(key in expected for key in _EXPECTATIONS):
        raise InputError(f"{name} expects nothing: it needs a comment with one of {', '.join(_EXPECTATIONS)}")
    try:
        module = parse(text, name=name)
        signature = typecheck(module)
    except (ParseError, TypeCheckError) as error:
        return _unless(expected.get("refused") == (error.rule or "syntax"), f"refused: {error}")
    if "refused" in expected or expected.get("type", str(signature)) != str(signature):
        return f"accepted, with the type {signature}"
    return _run_failure(module, expected, name) if "value" in expected or "trap" in expected else None


def _run_failure(module: Module, expected: Mapping[str, str], name: str) -> str | None:
    inputs = from_json(parse_json(expected.get("inputs", "[]"), f"the inputs of {name}"))
    try:
        result = run(module, *inputs)
    except RelayError as error:
        return _unless(isinstance(error, Trap) and error.rule == expected.get("trap"), f"no value: {error}")
    if "value" not in expected:
        return f"returned {show(result)}"
    written = from_json(parse_json(expected["value"], f"the value of {name}"))
    wanted = convert_input(Evaluator(module), written, typecheck(module).result, f"the value of {name}")
    tolerance = parse_json(expected.get("tolerance", "0"), f"the tolerance of {name}")
    return _unless(_agree(result, wanted, tolerance), f"returned {show(result)}, not {show(wanted)}")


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
