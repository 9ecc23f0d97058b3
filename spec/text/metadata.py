"""The `#[metadata]` section: TVM's object graph as JSON, which `meta[kind][i]` points into."""

from __future__ import annotations

import base64
import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import LimitError, ParseError, Span
from ..limits import MAX_TYPE_DEPTH
from ..syntax import Constant, Expr
from ..types import Tensor, Type
from .attribute_classes import plain_field
from .lexer import METADATA_MARK, Tokens
from .tensor_codec import decode_tensor, encode_tensor

CONSTANT_REFERENCE = "meta[relay.Constant]["

# Nodes may be shared, so a small section could otherwise spell an enormous attribute.
MAX_ATTRIBUTE_ITEMS = 100_000


@dataclass(eq=False)
class Omitted:
    """A constant of a text that has no metadata section. `node` holds its place until the text is read."""

    index: int
    node: Constant
    type: Type | None = None


def missing_section(wanted: str, span: Span | None) -> ParseError:
    return ParseError(
        f"the text has no #[metadata] section for {wanted}: it was cut off, or printed without one "
        "(in TVM, use `astext(show_meta_data=True)`)",
        span,
    )


class Metadata:
    """Reads the node that the next token refers to. Only what the program uses is decoded."""

    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens
        self._graph = _load(tokens)
        self._constants: dict[int, Constant] = {}
        self._items = 0
        self.omitted: dict[int, Omitted] = {}

    @property
    def is_missing(self) -> bool:
        return self._graph is None

    def omitted_constant(self, given: Type | None) -> Constant:
        """The placeholder for a constant of a missing section. `given` is the type in its comment."""
        tokens = self._tokens
        index = int(tokens.peek().removeprefix(CONSTANT_REFERENCE).removesuffix("]"))
        known = self.omitted.setdefault(index, Omitted(index, Constant(np.zeros(()), span=tokens.span())))
        if given and known.type and given != known.type:
            raise tokens.error(f"{tokens.peek()} has the type {given} here, but {known.type} above")
        known.type = known.type or given
        tokens.index += 1
        return known.node

    def is_literal(self, node: Expr) -> bool:
        """Whether the node is a constant whose value the text gives."""
        return isinstance(node, Constant) and all(node is not each.node for each in self.omitted.values())

    def constant(self) -> Constant:
        span = self._tokens.span()
        with self._reading() as index:
            if index not in self._constants:
                self._constants[index] = Constant(self._tensor(self._node(index)), span=span)
            return self._constants[index]

    def value(self) -> Any:
        """The node as an attribute's value."""
        with self._reading() as index:
            return self._value(index, 0)

    def attributes(self) -> dict[str, Any]:
        """The fields of an attribute object, without those that are unset."""
        with self._reading() as index:
            return {
                name: value for name, value in self._fields(self._node(index), 0) if value not in (None, "")
            }

    @contextmanager
    def _reading(self) -> Iterator[int]:
        reference, span = self._tokens.peek(), self._tokens.span()
        if self._graph is None:
            raise missing_section(reference, span)
        self._items = 0
        try:
            yield self._find(reference, span)
        except LimitError as error:
            raise LimitError(error.message, span) from None
        except ValueError as error:
            raise ParseError(f"{reference} cannot be read: {error}", span) from None
        except (LookupError, TypeError, AttributeError, OverflowError):
            raise ParseError(
                f"{reference} cannot be read: the metadata is not as TVM writes it", span
            ) from None
        self._tokens.index += 1

    def _find(self, reference: str, span: Span) -> int:
        kind, position = reference.removeprefix("meta[").removesuffix("]").split("][")
        root = self._node(self._graph["root"])
        kinds = root.get("keys", [])
        entries = self._node(root["data"][kinds.index(kind)]).get("data", []) if kind in kinds else []
        if int(position) >= len(entries):
            raise ParseError(f"there is no {reference}: the metadata holds {len(entries)} of that kind", span)
        return _index(entries[int(position)])

    def _node(self, index: object) -> Any:
        return self._graph["nodes"][_index(index)]

    def _tensor(self, node: Any) -> Tensor:
        return decode_tensor(self._graph["b64ndarrays"][_index(node["attrs"]["data"])])

    def _value(self, index: object, depth: int) -> Any:
        self._count(1, depth)
        node = self._node(index)
        match node["type_key"]:
            case "":
                return None
            case "runtime.String":
                return _text(node)
            case "runtime.BoxInt":
                return int(_text(node))
            case "runtime.BoxFloat":
                return float(_text(node))
            case "runtime.BoxBool":
                return _text(node) in ("true", "1")
            case "IntImm":
                number = int(node["attrs"]["value"])
                return bool(number) if node["attrs"]["dtype"] in ("bool", "uint1") else number
            case "FloatImm":
                return float(node["attrs"]["value"])
            case "tir.StringImm":
                return self._value(node["attrs"]["value"], depth + 1)
            case "GlobalVar":
                return self._value(node["attrs"]["name_hint"], depth + 1)
            case "DictAttrs":
                return self._value(node["attrs"]["__dict__"], depth + 1)
            case "relay.Constant":
                tensor = self._tensor(node)
                self._count(math.prod(filter(None, tensor.shape)), depth)
                return _as_tuples(tensor.tolist())
            case "Array" | "Map":
                values = tuple([self._value(each, depth + 1) for each in node.get("data", ())])
                return tuple(zip(map(str, node["keys"]), values, strict=True)) if "keys" in node else values
            case kind if kind.endswith("Attrs"):
                return tuple(self._fields(node, depth))
            case kind:
                raise ValueError(f"a {kind} is not supported as an attribute's value")

    def _fields(self, node: Any, depth: int) -> list[tuple[str, Any]]:
        if not node["type_key"].endswith("Attrs"):
            raise ValueError("it is neither a constant nor an operator's attributes")
        fields = []
        for name, text in node.get("attrs", {}).items():
            if not name.isidentifier():
                raise ValueError(f"{name!r} is not the name of an attribute")
            read = plain_field(node["type_key"], name, text)
            fields.append((name, read(text) if read else self._value(text, depth + 1)))
        return fields

    def _count(self, items: int, depth: int) -> None:
        self._items += items
        if self._items > MAX_ATTRIBUTE_ITEMS or depth > MAX_TYPE_DEPTH:
            raise LimitError(
                f"an attribute has more than {MAX_ATTRIBUTE_ITEMS:,} items or {MAX_TYPE_DEPTH} levels"
            )


def _load(tokens: Tokens) -> Any:
    if tokens.metadata_offset is None:
        return None
    source, start = tokens.source, tokens.metadata_offset + len(METADATA_MARK)
    section = source.text[start:].rstrip()
    try:
        graph = json.loads(section)
    except json.JSONDecodeError as error:
        is_cut = section.count("{") > section.count("}") or not section
        problem = "ends too early; was it cut off?" if is_cut else f"is not valid JSON: {error.msg}"
        raise ParseError(f"the metadata section {problem}", Span(source, start + error.pos)) from None
    except (RecursionError, ValueError):
        graph = None
    if not isinstance(graph, dict):
        raise ParseError("the metadata section is not as TVM writes it", Span(source, tokens.metadata_offset))
    return graph


def _index(value: Any) -> int:
    if (index := int(value)) < 0:
        raise IndexError(index)
    return index


def _text(node: Any) -> str:
    if "repr_b64" in node:
        return base64.b64decode(node["repr_b64"]).decode(errors="replace")
    return str(node.get("repr_str", ""))


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value


def write_metadata(tensors: Sequence[Tensor]) -> str:
    """The section in which `meta[relay.Constant][i]` is `tensors[i]`."""
    no_device = {"device_type_int": "-1", "memory_scope": "4", "target": "0", "virtual_device_id": "-1"}
    nodes: list[dict[str, Any]] = [
        {"type_key": ""},
        {"type_key": "Map", "keys": ["relay.Constant"], "data": [2]},
        {"type_key": "Array", "data": list(range(5, 5 + len(tensors)))},
        {"type_key": "VirtualDevice", "attrs": no_device},
        {"type_key": "runtime.String"},
    ]
    for index in range(len(tensors)):
        fields = {"_checked_type_": "0", "data": str(index), "span": "0", "virtual_device_": "3"}
        nodes.append({"type_key": "relay.Constant", "attrs": fields})
    arrays = [encode_tensor(tensor) for tensor in tensors]
    graph = {"root": 1, "nodes": nodes, "b64ndarrays": arrays, "attrs": {"tvm_version": "0.19.0"}}
    return f"{METADATA_MARK}\n{json.dumps(graph, separators=(',', ':'))}"
