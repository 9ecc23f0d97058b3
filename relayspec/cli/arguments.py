"""Arguments for @main: from .npz, .npy and JSON files, or drawn from a seed."""

from __future__ import annotations

import math
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

from ..checker.generate.inputs import Style, draw_inputs
from ..interp.display import show
from ..interp.json_values import from_json, parse_json
from ..interp.values import Value
from ..spec.errors import InputError, LimitError
from ..spec.limits import MAX_TENSOR_BYTES
from ..spec.module import Module
from ..spec.omitted import is_omitted
from ..spec.operators.choices import SeededChoices
from .common import fuel_option, input_option, read_standard_input

_MAX_SHOWN = 12
_UNREADABLE = (ValueError, EOFError, MemoryError, SyntaxError, zipfile.BadZipFile, zlib.error)


def argument_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds `inputs`, `seed` and `fuel`."""
    inputs = input_option(
        "Arguments: a .npz or JSON object by name, a JSON list in order, or one .npy. "
        "NAME=JSON gives one in place. With none, all are drawn."
    )
    seed = click.option("--seed", type=int, help="Draw the arguments that are not given, from this seed.")
    return inputs(seed(fuel_option(command)))


def gather_arguments(module: Module, inputs: Sequence[str], seed: int | None) -> list[Value]:
    params = module.main.params
    names = [param.name for param in params]
    given: dict[int, Value] = {}
    for name, value in (entry for option in inputs for entry in _entries(option, names)):
        position = _position(name, names, given)
        given[position] = value
    missing = [index for index in range(len(params)) if index not in given]
    lacking = [index for index in missing if not is_omitted(params[index])]
    if lacking and inputs and seed is None:
        listed = ", ".join(f"%{names[index]}" for index in lacking)
        raise InputError(f"no value is given for {listed}; add one, or --seed to draw it")
    if missing:
        drawn = draw_inputs(module, SeededChoices(seed or 0), Style.ORDINARY)
        given |= {index: drawn[index] for index in missing}
        _announce([(names[index], drawn[index]) for index in missing], seed or 0)
    return [given[index] for index in range(len(params))]


def _announce(drawn: Sequence[tuple[str, Value]], seed: int) -> None:
    click.echo(f"drew {len(drawn)} argument{'s' * (len(drawn) != 1)} from seed {seed}", err=True)
    for name, value in drawn if len(drawn) <= _MAX_SHOWN else ():
        click.echo(f"  %{name} = {show(value)}", err=True)


def _position(name: str | None, names: Sequence[str], given: dict[int, Value]) -> int:
    free = [index for index, each in enumerate(names) if index not in given and name in (None, each)]
    if free:
        return free[0]
    listed = ", ".join(f"%{each}" for each in names) or "none"
    problem = (
        "too many arguments"
        if name is None
        else f"%{name} is {'given twice' if name in names else 'unknown'}"
    )
    raise InputError(f"{problem}; the parameters of @main are {listed}")


def _entries(option: str, names: Sequence[str]) -> Iterator[tuple[str | None, Value]]:
    """The values in one `--input`, each with its parameter's name or None for the next free one."""
    name, equals, rest = option.partition("=")
    if equals and not os.path.exists(option):
        yield name.removeprefix("%"), _single(rest)
    elif option.endswith(".npy"):
        yield None, _single(option)
    elif option.endswith(".npz"):
        for key, tensor in _read_npz(option).items():
            yield None if key.startswith("arr_") and key not in names else key.removeprefix("%"), tensor
    elif option != "-" and not option.endswith(".json") and not os.path.exists(option):
        raise InputError(f"there is no file {option}; to give a value in place, write NAME={option}")
    else:
        document = _read_json(option)
        if isinstance(document, dict):
            yield from ((key.removeprefix("%"), from_json(each)) for key, each in document.items())
        elif isinstance(document, list):
            yield from ((None, from_json(each)) for each in document)
        else:
            raise InputError(f"{option}: expected a list of arguments, or an object of them by name")


def _single(text: str) -> Value:
    if text.endswith(".npy"):
        with open(text, "rb") as file:
            return _read_array(file, text)
    return from_json(_read_json(text) if text.endswith(".json") else parse_json(text, "the value after ="))


def _read_json(path: str) -> Any:
    return parse_json(read_standard_input() if path == "-" else Path(path).read_bytes(), path)


def _read_npz(path: str) -> dict[str, Value]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.namelist()
            return {
                each.removesuffix(".npy"): _read_array(archive.open(each), f"{path}:{each}")
                for each in members
            }
    except _UNREADABLE as error:
        raise InputError(f"{path} is not a readable .npz file: {error}") from None


def _read_array(file: Any, name: str) -> Value:
    """The header is read first, so that a huge array is refused before it is allocated."""
    try:
        is_old = np.lib.format.read_magic(file) == (1, 0)
        shape, _, dtype = (
            np.lib.format.read_array_header_1_0 if is_old else np.lib.format.read_array_header_2_0
        )(file)
        if math.prod(shape) * dtype.itemsize > MAX_TENSOR_BYTES:
            raise LimitError(f"{name} has shape {shape}; the limit on a tensor is {MAX_TENSOR_BYTES:,} bytes")
        file.seek(0)
        tensor = np.lib.format.read_array(file, allow_pickle=False)
    except _UNREADABLE as error:
        raise InputError(f"{name} is not a readable array of numbers: {error}") from None
    return tensor.astype(tensor.dtype.newbyteorder("="), copy=False)
