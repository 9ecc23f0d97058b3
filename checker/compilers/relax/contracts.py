"""How the output of a Relax pass relates to its input, for the passes that do not simply keep its meaning."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Final, Literal, TypeAlias, get_args

from ....passes.pipeline_text import parse_calls
from ....spec.errors import InputError

Signature: TypeAlias = Literal[
    "same",
    "bundles_weights",
    "lifts_weights",
    "binds_parameters",
    "specializes",
    "casts_parameters",
    "loads_lazily",
    "adds_gradient",
]
Mode: TypeAlias = Literal["inference", "training"]


@dataclass(frozen=True, kw_only=True)
class Contract:
    """What a pass needs, and what it means to change. Its results are compared in every case.

    - `requires` is a pipeline of TVM's passes that must have run before it.
    - `signature` names the way in which it changes a function's parameters or result.
    - `call(new, *params)` does the same for any other way. It gets the new function and the old parameters,
      and returns a Relax expression for the old result.
    - `precision="float16"` lets it round to that type, although the input has only wider ones.
    - `mode` is the mode in which it takes every batch normalisation to be, whatever the call says.
    """

    requires: str = ""
    signature: Signature = "same"
    call: Callable[..., Any] | None = None
    precision: Literal["float16", "bfloat16"] | None = None
    mode: Mode | None = None

    def __post_init__(self) -> None:
        allowed = {
            "signature": get_args(Signature),
            "precision": (None, "float16", "bfloat16"),
            "mode": (None, *get_args(Mode)),
        }
        for name, values in allowed.items():
            if getattr(self, name) not in values:
                listed = ", ".join(map(repr, values))
                raise InputError(f"a contract's {name} is one of {listed}, not {getattr(self, name)!r}")
        if self.call is not None and (self.signature != "same" or not callable(self.call)):
            raise InputError("a contract's `call` is a function, and stands in place of `signature`")
        if self.requires:
            parse_calls(self.requires)


_IMPURE: Final = "ToNonDataflow,RemovePurityChecking"

# A pass that TVM builds from others is listed with the names under which those run.
TVM_CONTRACTS: Final[dict[tuple[str, ...], Contract]] = {
    ("BindParams",): Contract(signature="binds_parameters"),
    ("BindSymbolicVars", "UpdateParamType"): Contract(signature="specializes"),
    ("BundleModelParams",): Contract(signature="bundles_weights"),
    ("LiftTransformParams", "PartitionTransformParams"): Contract(signature="lifts_weights"),
    ("LazyGetInput", "LazySetOutput"): Contract(signature="loads_lazily"),
    ("LazyTransformParams",): Contract(signature="loads_lazily", requires=_IMPURE),
    ("Gradient",): Contract(signature="adds_gradient"),
    ("ToMixedPrecision",): Contract(signature="casts_parameters", precision="float16"),
    ("DecomposeOpsForInference", "DecomposeOps", "FoldBatchnormToConv2D"): Contract(mode="inference"),
    ("DecomposeOpsForTraining", "MutateOpsForTraining"): Contract(mode="training"),
    ("RemovePurityChecking",): Contract(requires="ToNonDataflow"),
    (
        "CallTIRRewrite",
        "StaticPlanBlockMemory",
        "LowerAllocTensor",
        "KillAfterLastUse",
        "LowerRuntimeBuiltin",
        "VMShapeLower",
    ): Contract(requires=_IMPURE),
}

_declared: Final[dict[str, Contract]] = {}


def declare_contract(name: str, contract: Contract) -> None:
    """Give a contract to your own pass. `name` is the pass's name in TVM, or that of your function."""
    if not isinstance(name, str) or not isinstance(contract, Contract):
        raise InputError("declare_contract takes a pass's name and an rs.Contract")
    _declared[name] = contract


def contract_of(builtin: str | None, *names: str) -> Contract:
    """The contract of TVM's pass `builtin`, or the one declared under any of a user's pass's names."""
    if builtin is not None:
        return next((each for listed, each in TVM_CONTRACTS.items() if builtin in listed), Contract())
    return next((_declared[name] for name in names if name in _declared), Contract())
