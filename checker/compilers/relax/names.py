"""The names of the Relax stages that the checker treats specially."""

from __future__ import annotations

from typing import Final

PREFIX: Final = "relax:"

BUILD: Final = "build"
GRADIENT: Final = "Gradient"
FOLD: Final = "FoldConstant"
LEGALIZE: Final = "LegalizeOps"
CONVERT_LAYOUT: Final = "ConvertLayout"
MATMUL_ORDER: Final = "AdjustMatmulOrder"
MIXED_PRECISION: Final = "ToMixedPrecision"
LIFT: Final = "LambdaLift"

MAKE_KERNELS: Final = (BUILD, FOLD, LEGALIZE)

# They only move, merge and drop bindings, so they keep every bit.
REARRANGING: Final = (
    "DeadCodeElimination",
    "EliminateCommonSubexpr",
    "CanonicalizeBindings",
    LIFT,
    "TopologicalSort",
)

# `tvm.compile` runs these or makes the same kernels, so no compiled module is free of their faults.
SHARE_FAULTS_WITH_BUILD: Final = (
    *(*MAKE_KERNELS, "RewriteDataflowReshape", "ToNonDataflow", "RemovePurityChecking", "CallTIRRewrite"),
    *("StaticPlanBlockMemory", "LowerAllocTensor", "KillAfterLastUse", "LowerRuntimeBuiltin"),
    *("ComputePrimValue", "VMShapeLower", "AttachGlobalSymbol"),
)

# They run code, or read and write files, that their arguments or the module name.
WITH_OUTSIDE_EFFECTS: Final = ("MetaSchedule", "RunCodegen", "AttachExternModules")
