"""The abstract syntax of kernels. Nodes are immutable and compare by structure."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

from ..errors import LimitError
from ..limits import MAX_KERNEL_DEPTH


class Literal(NamedTuple):
    value: bool | int | float
    dtype: str


class Variable(NamedTuple):
    name: str
    dtype: str


class Load(NamedTuple):
    buffer: str
    indices: tuple[Scalar, ...]
    dtype: str


class Apply(NamedTuple):
    """A primitive applied to operands. `primitives.apply` builds one and checks its types."""

    primitive: str
    operands: tuple[Scalar, ...]
    dtype: str


Scalar: TypeAlias = Literal | Variable | Load | Apply


class Buffer(NamedTuple):
    """The declaration of an array in row-major order."""

    name: str
    dtype: str
    shape: tuple[Scalar, ...]


class Store(NamedTuple):
    target: Load
    value: Scalar


class Let(NamedTuple):
    """Binds a variable until the end of the enclosing body."""

    variable: Variable
    value: Scalar


class Allocate(NamedTuple):
    """Declares a buffer of new memory, none of it written."""

    buffer: Buffer


class Alias(NamedTuple):
    """Declares a buffer over the memory of `source`, starting `offset` elements after it."""

    buffer: Buffer
    source: str
    offset: Scalar


class For(NamedTuple):
    """Runs the body with `variable` at 0, 1, ... `extent - 1`."""

    variable: Variable
    extent: Scalar
    body: Body


class While(NamedTuple):
    condition: Scalar
    body: Body


class If(NamedTuple):
    condition: Scalar
    then: Body
    otherwise: Body = ()


class Assert(NamedTuple):
    condition: Scalar


class Sort(NamedTuple):
    """Sorts `source` stably along `axis`, and keeps as many leading values and indices as the outputs hold.

    Either output may be None.
    """

    source: str
    axis: int
    descending: bool
    values: str | None
    indices: str | None


Statement: TypeAlias = Store | Let | Allocate | Alias | For | While | If | Assert | Sort
Body: TypeAlias = tuple[Statement, ...]
Node: TypeAlias = Scalar | Statement | Buffer


@dataclass(frozen=True, eq=False, repr=False)
class Kernel:
    """A procedure over buffers and scalars. `sizes` are the variables that its buffers' shapes bind.

    No name is declared while another declaration of it is in scope. `name` is only a hint for printing.
    """

    name: str
    sizes: tuple[Variable, ...]
    params: tuple[Buffer | Variable, ...]
    body: Body

    def __post_init__(self) -> None:
        level: list[Node] = [*self.params, *self.body]
        for _ in range(MAX_KERNEL_DEPTH):
            level = [child for node in level for child in children(node)]
            if not level:
                return
        raise LimitError(f"the kernel @{self.name} is nested more than {MAX_KERNEL_DEPTH} deep")

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(repr((self.sizes, self.params, self.body)).encode()).hexdigest()

    @cached_property
    def written_params(self) -> tuple[int, ...]:
        """The positions of the parameters that some statement writes, directly or through an alias."""
        written = {name for node in walk(self.body) for name in _targets(node)}
        aliases = [node for node in walk(self.body) if isinstance(node, Alias)]
        for alias in reversed(aliases):
            if alias.buffer.name in written:
                written.add(alias.source)
        return tuple(position for position, param in enumerate(self.params) if param.name in written)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Kernel) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        # Attributes are compared by their repr, so this one tells kernels apart and ignores the name.
        return f"<kernel {self.digest[:24]}>"


def children(node: Node) -> tuple[Node, ...]:
    match node:
        case Literal() | Variable() | Sort():
            return ()
        case Apply():
            return node.operands
        case Load():
            return node.indices
        case Store():
            return node.target, node.value
        case For():
            return node.extent, *node.body
        case Buffer():
            return node.shape
        case Let():
            return (node.value,)
        case If():
            return node.condition, *node.then, *node.otherwise
        case Allocate():
            return (node.buffer,)
        case Alias():
            return node.buffer, node.offset
        case While():
            return node.condition, *node.body
        case Assert():
            return (node.condition,)


def walk(roots: Iterable[Node]) -> Iterator[Node]:
    """Every node under the roots, parents first, in the order of the text."""
    pending = list(roots)[::-1]
    while pending:
        yield (node := pending.pop())
        pending += children(node)[::-1]


def directly_nested(loop: For) -> tuple[For, ...]:
    """The loop, and each loop that is the whole body of the one before."""
    loops = [loop]
    while len(body := loops[-1].body) == 1 and isinstance(body[0], For):
        loops.append(body[0])
    return tuple(loops)


def _targets(node: Node) -> tuple[str | None, ...]:
    if isinstance(node, Store):
        return (node.target.buffer,)
    return (node.values, node.indices) if isinstance(node, Sort) else ()
