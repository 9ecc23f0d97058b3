"""The pipelines that are checked when no pass is named: every pass of TVM that can run on a CPU."""

from __future__ import annotations

from typing import Final

from .names import BUILD, FOLD, GRADIENT, LEGALIZE, REARRANGING

# The passes that take a module as the generator writes it.
_ALONE: Final = (
    "AdjustMatmulOrder",
    "AttachGlobalSymbol",
    "BundleModelParams",
    "CombineParallelMatmul",
    'ConvertLayout({"relax.nn.conv2d": ["NHWC", "OHWI"]})',
    "DataflowUseInplaceCalls",
    "DecomposeOpsForInference",
    "DecomposeOpsForTraining",
    "ExpandMatmulOfSum",
    "ExpandTupleArguments",
    "FoldBatchnormToConv2D",
    "FuseTransposeMatmul",
    "InlinePrivateFunctions",
    "LazyGetInput",
    "LiftTransformParams",
    "Normalize",
    "NormalizeGlobalVar",
    "OptimizeLayoutTransform",
    "RemoveRedundantReshape",
    "RemoveUnusedOutputs",
    "RemoveUnusedParameters",
    "ReorderPermuteDimsAfterConcat",
    "ReorderTakeAfterMatmul",
    "ToMixedPrecision",
)

# The passes that need others first, in the order of TVM's own pipelines. Each stage is checked.
_IN_ORDER: Final = (
    "ToNonDataflow,ConvertToDataflow",
    "ToNonDataflow,LazySetOutput",
    f"{LEGALIZE},AnnotateTIROpPattern,FuseOps,FuseTIR",
    f"{LEGALIZE},RewriteDataflowReshape,ToNonDataflow,RemovePurityChecking,CallTIRRewrite,"
    "StaticPlanBlockMemory,LowerAllocTensor,KillAfterLastUse",
)

DEFAULT_PIPELINES: Final = (GRADIENT, *REARRANGING, FOLD, BUILD, f"{GRADIENT},{BUILD}", *_ALONE, *_IN_ORDER)
