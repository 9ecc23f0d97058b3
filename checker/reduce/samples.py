"""One sample run of a program, so that a node can be replaced by the value that it had."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from ...interp.entry import run_main
from ...interp.recorder import Recorder
from ...interp.values import Value, copy_values
from ...spec.errors import RelayError
from ...spec.module import MAIN, Module
from ...spec.operators.choices import SeededChoices
from ...spec.syntax import Expr
from ...spec.types import ANY, DataType, TensorType, Type
from ..generate.inputs import draw_inputs, draw_value
from .values import fit

_FUEL = 2_000

# Inputs are made up only for a program whose tensors have at most this many elements in all.
_MAX_ELEMENTS = 1 << 22


class Sample:
    """A run on the failing inputs or, if they are not known, on drawn ones."""

    def __init__(self, module: Module, inputs: tuple[Value, ...] | None) -> None:
        self._module = module
        self._inputs = inputs

    @cached_property
    def values(self) -> dict[Expr, Value]:
        """The first value of each node that the run reached."""
        module, types = self._module, self._module.typing.types
        if MAIN not in module.functions:
            return {}
        if self._inputs is None and sum(map(_elements, types.values())) > _MAX_ELEMENTS:
            return {}
        recorder = Recorder(module, _FUEL)
        with suppress(RelayError):
            run_main(recorder, copy_values(self._inputs or draw_inputs(module, SeededChoices(0))))
        return recorder.values

    def inputs_for(self, candidate: Module, sources: Sequence[Expr | None]) -> tuple[Value, ...]:
        """An input for each parameter of `candidate`, from the value of the node that it stands for."""
        given = dict[Expr | None, Value](zip(self._module.main.params, self._inputs or (), strict=True))

        def carried(source: Expr | None, wanted: Type) -> Value:
            value = given[source] if source in given else source and self.values.get(source)
            if source and value is not None and self._module.typing.type_of(source) == wanted:
                names = {each.name for each in candidate.types_within(wanted) if isinstance(each, DataType)}
                if all(candidate.data_types[n] == self._module.data_types[n] for n in names):
                    return value
            value = fit(value, wanted)
            return draw_value(candidate, wanted, SeededChoices(0)) if value is None else value

        return tuple(map(carried, sources, map(candidate.typing.type_of, candidate.main.params)))


def _elements(given: Type) -> int:
    return math.prod(size for size in given.shape if size is not ANY) if isinstance(given, TensorType) else 0
