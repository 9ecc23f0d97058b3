"""TVM's saved JSON, as `tvm.ir.save_json` writes it."""

from __future__ import annotations

import json
from typing import Any, Final

import tvm

from ....spec.errors import ParseError

_PLAIN: Final = frozenset(
    ["None", "bool", "int", "float", "DataType", "Device"]
    + [f"ffi.{name}" for name in ("String", "Bytes", "Array", "List", "Map", "Dict", "Shape", "Tensor")]
)
_IR_PREFIXES: Final = ("ir.", "prim.", "relax.", "tirx.", "s_tir.", "target.")
# The only functions that a module may name and TVM then calls: its rules for the types of packed calls.
TYPE_RULES: Final = "tvm.relax.type."


def load_json(text: str, name: str = "the metadata") -> Any:
    """The object in the text. It may hold IR and data, but no compiled code."""
    try:
        document = json.loads(text)
        nodes = [(str(node["type"]), node.get("data")) for node in document["nodes"]]
    except (ValueError, RecursionError) as error:
        raise ParseError(f"{name} is not valid JSON: {error}") from None
    except (KeyError, TypeError):
        raise ParseError(f"{name} is JSON, but not what this TVM's `tvm.ir.save_json` writes") from None
    for kind, data in nodes:
        is_function = kind.endswith("EnvFunc") and not str(data).startswith(TYPE_RULES)
        if is_function or not (kind in _PLAIN or kind.startswith(_IR_PREFIXES)):
            raise ParseError(f"{name} holds a {kind}, which is not IR and may be code, so it is not opened")
    try:
        # Written again, so that TVM sees just what was checked, even where the text repeats a key.
        return tvm.ir.load_json(json.dumps(document))
    except Exception as error:
        raise ParseError(f"TVM {tvm.__version__} cannot load {name}: {error}") from None
