"""Finds, for each tensor that a program computes, an earlier one that is provably equal to it.

The earlier one then stands for it. So once a rewritten part of the target is proved equal to its original,
the calls that follow are the very terms of the source again, and need no proof.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import islice, permutations
from typing import Final

import numpy as np

from ....interp.kernels import type_of_operand
from ....interp.leaves import leaves, map_leaves
from ....interp.values import Value
from ....spec.errors import LimitError, Trap, TypeCheckError
from ....spec.formulas import Formula, formulas
from ....spec.formulas.evaluation import number
from ....spec.operators import OPERATORS, Operator, Settings
from ....spec.operators.formula import Apply, Number, subterms
from ....spec.types import FLOATS, Size, Tensor, TensorType
from ..sizes import Sizes
from ..values import Symbolic, symbolic
from . import samples
from .comparison import Comparisons, Equality
from .nodes import Call, Node
from .polynomials import PARTIAL_FUNCTIONS
from .terms import is_widening

_MOST_CANDIDATES: Final = 4
_MOST_SAMPLED_ELEMENTS: Final = 1 << 26
_HIGHEST_TRANSPOSED_RANK: Final = 5


class TensorGraph:
    """With `reals`, equality over the reals is enough for floats. `used_reals` says whether it was needed."""

    def __init__(self, seconds: float, sizes: Sizes, *, reals: bool) -> None:
        self.sizes = sizes
        self.reals = reals
        self.used_reals = False
        self.comparisons = Comparisons(seconds, reals=reals)
        self.inputs: dict[int, Symbolic] = {}
        self._random = np.random.default_rng(0)
        self._room = _MOST_SAMPLED_ELEMENTS
        # Each entry keeps its term, so that no other can get its id.
        self._nodes: dict[Hashable, tuple[Symbolic, Node]] = {}
        self._alike: defaultdict[Hashable, list[tuple[float, Node]]] = defaultdict(list)
        self._beyond_scalars: set[Node] = set()

    def result(self, operator: Operator, attrs: Settings, operands: Value, result: Value) -> Value:
        """The result of a call that has a formula, with each tensor replaced by the earliest equal one."""
        tensors = leaves(result)
        if all(self._key(each) in self._nodes for each in tensors):
            return map_leaves(lambda each: self._node(each).value, result)
        size = sum(math.prod(self._sample_shape(each)) for each in (*tensors, *leaves(operands)))
        if size > self._room or self.comparisons.seconds_left() <= 0:
            return result
        found, premises = [], self.sizes.premises(result)
        with self.sizes.deciding(premises):
            found = formulas(
                operator, attrs, [*map(self.sizes.type_of, operands)], self.sizes.type_of(result)
            )
        if not any(self.reals or each.is_exact for each in found):
            return result
        try:
            sampled = [self._sample(operator, attrs, operands, n) for n in range(samples.SAMPLES)]
        except (Trap, TypeCheckError, LimitError):
            return result
        nodes = [self._node(each) for each in leaves(operands)]
        for tensor, formula, *values in zip(tensors, found, *sampled, strict=True):
            if self._key(tensor) not in self._nodes:
                call, shape = Call(formula, nodes), self._shape(tensor)
                node = Node(tensor, tensor.dtype, shape, values, _is_finite(operator, call), call, premises)
                self._nodes[self._key(tensor)] = tensor, self._equal_node(node) or self._add(node)
        return map_leaves(lambda each: self._node(each).value, result)

    def constant(self, tensor: Value) -> Value:
        """What stands for a computed constant. Over the reals, that has no negative zero."""
        if not self.reals or isinstance(tensor, Symbolic) or tensor.dtype.name not in FLOATS:
            return tensor
        unsigned = np.asarray(tensor + np.zeros((), tensor.dtype))
        self.used_reals |= not samples.same_bits(tensor, unsigned)
        return unsigned

    def counterexamples(self) -> Iterator[dict[int, dict[int, Tensor]]]:
        """Elements of inputs on which two tensors differ, by the id of each input's term, latest first."""
        for assignment in reversed(self.comparisons.counterexamples):
            by_term = {symbolic(node.value).term.get_id(): values for node, values in assignment.items()}
            if by_term.keys() & self.inputs.keys():
                yield by_term

    def _sample(self, operator: Operator, attrs: Settings, operands: Value, which: int) -> Sequence[Tensor]:
        values = map_leaves(lambda each: self._node(each).samples[which], operands)
        operator.result_type(attrs, tuple(map(type_of_operand, values)))
        try:
            return leaves(operator.evaluate(attrs, values))
        except Trap:
            # No divisor may be 0, and 0 is the index that is most often in range.
            first, *others = values
            tamed = map_leaves(_nonzero if operator.traits.divides else _zero_if_integer, tuple(others))
            return leaves(operator.evaluate(attrs, [first, *tamed]))

    def _node(self, value: Value) -> Node:
        tensor = symbolic(value)
        if self._key(tensor) not in self._nodes:
            if isinstance(value, Symbolic):
                drawn = samples.draw(
                    self._random, self._sample_shape(tensor), tensor.dtype, finite=self.reals
                )
                is_finite = tensor.dtype not in FLOATS or tensor.term.get_id() in self.inputs
                premises = self.sizes.premises(value)
                node = Node(value, tensor.dtype, self._shape(tensor), drawn, is_finite, None, premises)
            else:
                node = _constant(value)
            self._nodes[self._key(tensor)] = tensor, self._add(node)
        return self._nodes[self._key(tensor)][1]

    def _add(self, node: Node) -> Node:
        if node.call or (node.is_constant and not node.is_uniform):
            self._relate_to_a_transpose(node)
        self._room -= node.samples[0].size
        self._alike[node.dtype, *sorted(node.samples[0].shape)].append(
            (samples.magnitude(node.samples[0]), node)
        )
        return node

    def _similar(self, node: Node) -> Iterator[Node]:
        """Earlier tensors that may have the same elements in some order. The latest first."""
        magnitude = samples.magnitude(node.samples[0])
        for other_magnitude, other in reversed(self._alike[node.dtype, *sorted(node.samples[0].shape)]):
            if samples.similar_magnitudes(magnitude, other_magnitude):
                yield other

    def _equal_node(self, node: Node) -> Node | None:
        assert node.call is not None
        operands = node.call.operands
        is_real = self.reals and node.dtype in FLOATS
        # The main query knows all about a scalar that is made of scalars.
        if node.shape or is_real or any(x.shape or x in self._beyond_scalars for x in operands):
            self._beyond_scalars.add(node)
        candidates = (
            other
            for other in self._similar(node)
            if (node in self._beyond_scalars or other in self._beyond_scalars)
            and samples.agree(node.samples, other.samples, roughly=self.reals)
        )
        chosen = [*islice(candidates, _MOST_CANDIDATES)]
        first, *others = node.samples
        may_be_constant = node.is_static and node in self._beyond_scalars
        # A sample that is not finite agrees roughly with anything.
        may_be_constant &= not is_real or all(np.isfinite(each).all() for each in node.samples)
        if may_be_constant and all(samples.agree([first], [each], roughly=self.reals) for each in others):
            is_steady = not is_real or all(samples.same_bits(first, each) for each in others)
            with np.errstate(over="ignore"):
                rounded = first if is_steady else first.astype(np.float64).round(3).astype(first.dtype)
            chosen.insert(0, _constant(np.asarray(rounded)))
        return next((other for other in chosen if self._proves(node, other)), None)

    def _relate_to_a_transpose(self, node: Node) -> None:
        """Redefine it as a transpose of an earlier tensor, so that a new layout is proved call by call."""
        if not 2 <= len(node.shape) <= _HIGHEST_TRANSPOSED_RANK:
            return
        for other, axes in islice(self._transposes_like(node), _MOST_CANDIDATES):
            operator = OPERATORS["transpose"]
            shape = tuple(other.shape[axis] for axis in axes)
            given, result = (TensorType(each, other.dtype) for each in (other.shape, shape))
            call = Call(formulas(operator, operator.settings({"axes": axes}), [given], result)[0], [other])
            if node.is_constant:
                is_equal = samples.same_bits(node.value, other.value.transpose(axes))
            else:
                moved = Node(node.value, node.dtype, shape, (), False, call, other.premises)
                is_equal = self._proves(node, moved)
            if is_equal:
                node.call = call
                return

    def _transposes_like(self, node: Node) -> Iterator[tuple[Node, tuple[int, ...]]]:
        for other in self._similar(node):
            if other.is_constant != node.is_constant:
                continue
            for axes in islice(permutations(range(len(node.shape))), 1, None):
                if tuple(other.samples[0].shape[axis] for axis in axes) == node.samples[0].shape:
                    moved = [each.transpose(axes) for each in other.samples]
                    if samples.agree(node.samples, moved, roughly=self.reals and not node.is_constant):
                        yield other, axes
                        break

    def _proves(self, first: Node, second: Node) -> bool:
        equality = self.comparisons.prove(first, second, self.sizes.facts)
        self.used_reals |= equality is Equality.REALS
        return equality is not None

    def _key(self, value: Value) -> Hashable:
        tensor = symbolic(value)
        return tensor.term.get_id(), tensor.dtype, self._shape(tensor)

    def _shape(self, tensor: Value) -> tuple[Size, ...]:
        return tuple(map(self.sizes.of, tensor.shape))

    def _sample_shape(self, tensor: Value) -> tuple[int, ...]:
        return tuple(map(self.sizes.sample, self._shape(tensor)))


def _nonzero(sample: Tensor) -> Tensor:
    return np.asarray(sample + (sample == 0))


def _zero_if_integer(sample: Tensor) -> Tensor:
    return sample if sample.dtype.name in FLOATS else np.zeros_like(sample)


def _constant(value: Tensor) -> Node:
    is_finite = bool(np.isfinite(value).all())
    return Node(value, value.dtype.name, value.shape, [value] * samples.SAMPLES, is_finite)


def _is_finite(operator: Operator, call: Call) -> bool:
    """Whether the result is defined over the reals on all finite inputs."""
    formula, operands = call
    if formula.output.dtype not in FLOATS:
        return True
    if not all(each.is_finite and each.samples[0].size for each in operands):
        return False
    if operator.traits.averages:
        return all(each.is_static for each in operands)
    if operator.name == "divide":
        return operands[1].is_constant and bool(operands[1].value.all())
    return operator.name in ("nn.softmax", "nn.log_softmax") or _is_total(formula)


def _is_total(formula: Formula) -> bool:
    for term in subterms(formula.element):
        if isinstance(term, Number) and not np.isfinite(number(term)):
            return False
        if isinstance(term, Apply):
            source = term.args[0].dtype
            narrows = term.function == "cast" and source in FLOATS and term.dtype in FLOATS
            if term.function in PARTIAL_FUNCTIONS or (narrows and not is_widening(source, term.dtype)):
                return False
    return True
