"""A model's example inputs, which may be nested in dicts, lists and tuples, as a flat list with names."""

from __future__ import annotations

import inspect
from collections.abc import Collection, Mapping
from dataclasses import astuple
from numbers import Real
from typing import Any, NamedTuple

from .tensors import import_torch


class Inputs(NamedTuple):
    """`leaves` has each value with its name, or with None if it is a setting that @main does not take.

    `structure` is the pytree of the positional and keyword arguments that they make up.
    """

    leaves: list[tuple[str | None, Any]]
    structure: Any


def flatten_inputs(function: Any, examples: Any, taken: Collection[str]) -> Inputs:
    """The tensor `batch["image"]` is named `batch.image`. No name is one of those that are `taken`."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        signature = inspect.Signature()
    if isinstance(examples, Mapping):
        call = ((), dict(examples)) if _are_keywords(signature, examples) else ((examples,), {})
    else:
        call = tuple(examples) if isinstance(examples, tuple | list) else (examples,), {}
    declared = [
        each.name for each in signature.parameters.values() if each.kind <= each.POSITIONAL_OR_KEYWORD
    ]
    found, structure = import_torch().utils._pytree.tree_flatten_with_path(
        call, is_leaf=_is_listed_tensor(call)
    )
    leaves, used = list[tuple[str | None, Any]](), set(taken)
    for path, value in found:
        is_keyword, head, *keys = (astuple(each)[0] for each in path)
        if value is None or (isinstance(value, str | bool) and (is_keyword or keys)):
            leaves.append((None, value))
            continue
        argument = head if is_keyword else declared[head] if head < len(declared) else f"input{head}"
        name = ".".join(map(str, [argument, *keys]))
        while name in used:
            name = f"input:{name}"
        used.add(name)
        leaves.append((name, value))
    return Inputs(leaves, structure)


def _are_keywords(signature: inspect.Signature, examples: Mapping[Any, Any]) -> bool:
    """Whether the dict is to be spread over the function's parameters, and is not its one argument."""
    try:
        signature.bind(**examples)
    except TypeError:
        return len(signature.parameters) > 1 and any(key in signature.parameters for key in examples)
    return True


def _is_listed_tensor(call: tuple[Any, Any]) -> Any:
    """A test for a tensor that is written as nested lists of numbers."""

    def is_numbers(value: Any) -> bool:
        is_list = isinstance(value, list | tuple) and value is not call[0] and len(value) > 0
        return is_list and all(isinstance(each, Real) or is_numbers(each) for each in value)

    return is_numbers
