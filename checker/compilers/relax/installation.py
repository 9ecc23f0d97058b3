"""The TVM that is installed: whether we can drive it, and its version."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from typing import Final

from ....spec.errors import InputError

_INSTALL: Final = 'pip install "relayspec[tvm]"'
_SUPPORTED: Final = "0.27"


def require_tvm() -> None:
    """Raises `InputError` unless a TVM that we can drive is installed."""
    if find_spec("tvm") is None:
        raise InputError(f"the subject relax needs TVM: {_INSTALL}")
    # Or TVM downloads tuning logs, builds an add-on for PyTorch, and starts a thread per core.
    os.environ["TOPHUB_LOCATION"] = "NONE"
    os.environ.setdefault("TVM_FFI_DISABLE_TORCH_C_DLPACK", "1")
    os.environ.setdefault("TVM_NUM_THREADS", "1")
    try:
        import tvm
    except Exception as error:
        raise InputError(f"TVM cannot be imported: {type(error).__name__}: {error}; {_INSTALL}") from None
    version = str(getattr(tvm, "__version__", "of an unknown version"))
    if version.split(".")[:2] != _SUPPORTED.split("."):
        raise InputError(
            f"this is TVM {version}, and relayspec drives only Relax as of TVM {_SUPPORTED}: {_INSTALL}",
            notes=["For Relay in TVM 0.19 or older, use --subject relay."],
        )


@cache
def tvm_versions() -> Mapping[str, str]:
    found = metadata.packages_distributions()
    return {name: metadata.version(name) for each in ("tvm", "tvm_ffi") for name in found.get(each, ())}
