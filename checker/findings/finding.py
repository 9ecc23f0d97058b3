"""A failure in the form in which it travels, is stored and is shown."""

from __future__ import annotations

import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path
from textwrap import indent
from typing import Any, Final

import numpy as np

from ...interp.display import show
from ...interp.observation import has_plain_interface
from ...interp.values import Ref, Responder, Value
from ...spec.errors import InputError, RelayError
from ...spec.module import Module, size
from ...spec.operators import OPERATORS, OperatorTable
from ...spec.text import parse
from ..compare.trial import Trial
from ..properties.outcome import Outcome
from ..subjects.subject import Description, Failure, Kind, Stage
from .cause import Cause, cause_of
from .encoding import Json, decode, encode

FORMAT: Final = "relayspec-finding"
VERSION: Final = 1

_NOT_STORED = ("operators", "folder", "known")


@dataclass(frozen=True, kw_only=True)
class Finding:
    """`pipeline` fails on `program`, and its last stage is the `guilty` one.

    `before_text` is what that stage was given, if it is not the first, and `output_text` what it made.
    `values` holds `inputs`, `expected`, `actual` and `upstream`, encoded; each is None where there is none.
    `plain` says that no function or reference goes into or comes out of @main.
    """

    kind: Kind
    message: str
    symptom: str
    cause: Cause
    pipeline: tuple[str, ...]
    subjects: tuple[Description, ...]
    text: str
    before_text: str | None = None
    output_text: str | None = None
    values: Mapping[str, Json | None] = field(default_factory=dict, repr=False)
    caller_seed: int = 0
    case: str = ""
    nodes: int = 0
    original_nodes: int = 0
    minimised: bool = False
    plain: bool = True
    killed_process: bool = False
    seconds_to_find: float = 0.0
    seconds_to_minimise: float = 0.0
    reproducer: str | None = field(default=None, repr=False)
    versions: Mapping[str, str] = field(default_factory=dict, repr=False)
    operator_files: tuple[str, ...] = ()

    operators: OperatorTable | None = field(default=None, repr=False, compare=False)
    folder: Path | None = None
    known: bool = False

    @cached_property
    def program(self) -> Module:
        return self._parse(self.text)

    @cached_property
    def before(self) -> Module:
        """The guilty stage's input."""
        return self.program if self.before_text is None else self._parse(self.before_text)

    @cached_property
    def output(self) -> Module | None:
        """The guilty stage's output, if it gave one that can be read."""
        try:
            return None if self.output_text is None else self._parse(self.output_text)
        except RelayError:
            return None

    @property
    def guilty(self) -> str:
        return self.pipeline[-1]

    @property
    def inputs(self) -> tuple[Value, ...] | None:
        """@main's arguments: a new copy each time, since a run changes the references it is given."""
        inputs: tuple[Value, ...] | None = decode(self.values.get("inputs"))
        return inputs

    @property
    def expected(self) -> Value:
        return decode(self.values.get("expected"))

    @property
    def actual(self) -> Value:
        return decode(self.values.get("actual"))

    @property
    def upstream(self) -> Value:
        return decode(self.values.get("upstream"))

    @property
    def signature(self) -> tuple[str, Kind, str]:
        """What minimising keeps."""
        return self.guilty, self.kind.family, self.symptom

    @property
    def obscurity(self) -> tuple[bool, bool, int]:
        """Lower for a finding that is easier to understand."""
        return not self.minimised, not self.plain, self.nodes

    @property
    def trials(self) -> list[Trial]:
        inputs = self.inputs
        return [] if inputs is None else [Trial(inputs, self.caller_seed)]

    def failure(self) -> Failure:
        values = self.inputs, self.expected, self.actual, self.upstream
        return Failure(self.kind, self.message, self.before, self.output, *values, self.symptom)

    @property
    def title(self) -> str:
        within = f" (the first guilty pass of {','.join(self.pipeline)})" if len(self.pipeline) > 1 else ""
        return f"{self.kind} in {self.guilty}{within}"

    def listings(self) -> list[tuple[str, str]]:
        """The programs, each under a heading."""
        shrunk = f", from {self.original_nodes:,}" if self.minimised else ", not minimised"
        listings = [
            (f"program ({self.nodes:,} nodes{shrunk})", self.text),
            (f"given to {self.guilty}", self.before_text),
            (f"after {self.guilty}", self.output_text),
        ]
        return [
            (heading, _listing(text, saved=self.folder is not None))
            for heading, text in listings
            if text is not None
        ]

    def facts(self) -> list[tuple[str, str]]:
        """The inputs and the results, each with a label."""
        inputs = label_inputs(self.before, self.inputs) if self.values.get("inputs") else []
        results = [("upstream", self.upstream), ("expected", self.expected), ("actual", self.actual)]
        return inputs + [(label, show(value)) for label, value in results if value is not None]

    def __str__(self) -> str:
        sections = [f"{self.title}: {self.message}"]
        sections += [f"{heading}:\n{indent(text, '    ')}" for heading, text in self.listings()]
        sections.append(aligned(self.facts()))
        return "\n\n".join(filter(None, sections))

    def to_json(self) -> Json:
        stored = {
            each.name: getattr(self, each.name) for each in fields(self) if each.name not in _NOT_STORED
        }
        stored["program"] = stored.pop("text")
        stored["cause"] = {"key": self.cause.key, "needs": list(self.cause.needs)}
        return {"format": FORMAT, "version": VERSION, "guilty": self.guilty, **stored}

    @classmethod
    def from_json(cls, stored: Any, where: str) -> Finding:
        require_format(stored, FORMAT, VERSION, where)
        try:
            given = {each.name: stored[each.name] for each in fields(cls) if each.name in stored}
            given |= {name: tuple(stored[name]) for name in ("pipeline", "subjects", "operator_files")}
            given |= {"kind": Kind(stored["kind"]), "text": stored["program"]}
            given["cause"] = Cause(stored["cause"]["key"], tuple(stored["cause"]["needs"]))
            finding = cls(**{name: value for name, value in given.items() if name not in _NOT_STORED})
            finding._validate()
        except (LookupError, TypeError, ValueError, ArithmeticError, AttributeError) as error:
            raise InputError(f"{where} is a damaged finding: {type(error).__name__}: {error}") from None
        return finding

    def _validate(self) -> None:
        for value in self.values.values():
            decode(value)
        texts = self.text, self.message, self.symptom, self.case, self.guilty, *self.operator_files
        numbers = self.caller_seed, self.nodes, self.original_nodes
        if not all(isinstance(each, str) for each in texts) or not all(type(each) is int for each in numbers):
            raise TypeError("a field has the wrong type")

    def _parse(self, text: str) -> Module:
        return parse(text, name="<finding>", operators=self.operators or OPERATORS)


def finding_from(stages: Sequence[Stage], program: Module, outcome: Outcome, case: str) -> Finding:
    failure, kept = outcome.failure, stages[: outcome.guilty + 1]
    assert failure is not None
    names = ("inputs", "expected", "actual", "upstream")
    return Finding(
        kind=failure.kind,
        message=failure.message,
        symptom=failure.symptom,
        cause=cause_of(kept[-1], failure),
        pipeline=tuple(stage.name for stage in kept),
        subjects=tuple({**stage.description(), "exact": stage.exact} for stage in kept),
        text=str(program),
        before_text=str(failure.program) if outcome.guilty else None,
        output_text=_printed(failure.output),
        values={name: encode(getattr(failure, name)) for name in names},
        caller_seed=outcome.trial.seed if outcome.trial else 0,
        case=case,
        nodes=size(program),
        original_nodes=size(program),
        plain=has_plain_interface(program),
        versions=own_versions(),
    )


def _printed(output: Module | None) -> str | None:
    try:
        return None if output is None else str(output)
    except Exception:
        # A pass can build something so broken that there is no text for it.
        return None


@cache
def own_versions() -> dict[str, str]:
    try:
        version = metadata.version("relayspec")
    except metadata.PackageNotFoundError:
        version = "unknown"
    return {"relayspec": version, "python": platform.python_version(), "numpy": np.__version__}


def require_format(stored: Any, name: str, version: int, where: str) -> None:
    if not isinstance(stored, dict) or stored.get("format") != name:
        raise InputError(f'{where} is not in the format "{name}"')
    if stored.get("version") != version:
        found = stored.get("version")
        raise InputError(
            f'{where} has version {found} of "{name}", and this relayspec reads version {version}'
        )


def label_inputs(module: Module, inputs: Sequence[Value] | None) -> list[tuple[str, str]]:
    """Parameters with their arguments. An alias is shown as the name of the first such argument."""
    labelled: list[tuple[str, str]] = []
    first_names: dict[int, str] = {}
    for param, value in zip(module.main.params, inputs or (), strict=False):
        name = f"%{param.name}"
        first = first_names.setdefault(id(value), name) if isinstance(value, Ref) else name
        shown = (
            f"a function that returns in turn {show(value.results)}"
            if isinstance(value, Responder)
            else show(value)
        )
        labelled.append((f"input {name}", shown if first == name else f"the same reference as {first}"))
    return labelled


def aligned(facts: Sequence[tuple[str, str]]) -> str:
    width = max((len(label) for label, _ in facts), default=0)
    return "\n".join(f"{label:<{width}}  {text}" for label, text in facts)


def _listing(text: str, *, saved: bool) -> str:
    """Without the version line, nor the tensors' encoding if a saved file has it."""
    text = text.partition("\n")[2] if text.startswith("#[version") else text
    program, marker, _ = text.partition("\n#[metadata]")
    return (f"{program}{marker} (in the saved file)" if marker and saved else text).strip("\n")
