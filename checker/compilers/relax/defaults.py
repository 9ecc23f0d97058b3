"""The pipelines that are checked when no pass is named: every pass of TVM that can run on a CPU."""

from __future__ import annotations

from typing import Final

from .names import BUILD, FOLD, GRADIENT, LEGALIZE, REARRANGING

# The passes that take a module as the generator writes it.
_ALONE: Final = (
    "AdjustMatmulOrder",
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
    "MergeCompositeFunctions",
    "OptimizeLayoutTransform",
    "RemoveRedundantReshape",
    "RemoveUnusedOutputs",
    "RemoveUnusedParameters",
    "ReorderPermuteDimsAfterConcat",
    "ReorderTakeAfterMatmul",
    "ToMixedPrecision",
)

# Passes that need others first, in the order of TVM's own pipelines, and passes that seldom have work to do.
# Each stage is checked.
_IN_ORDER: Final = (
    "Normalize,NormalizeGlobalVar,RealizeVDevice,AllocateWorkspace,ComputePrimValue,AttachGlobalSymbol",
    "ToNonDataflow,ConvertToDataflow",
    "ToNonDataflow,LazySetOutput",
    "LiftTransformParams,ToNonDataflow,RemovePurityChecking,LazyTransformParams",
    f"{LEGALIZE},AnnotateTIROpPattern,FuseOps,FuseTIR",
    f"{LEGALIZE},AttachAttrLayoutFreeBuffers,SplitLayoutRewritePreproc,SpecializePrimFuncBasedOnCallSite",
    f"{LEGALIZE},RewriteDataflowReshape,ToNonDataflow,RemovePurityChecking,CallTIRRewrite,"
    "StaticPlanBlockMemory,LowerAllocTensor,KillAfterLastUse",
)

DEFAULT_PIPELINES: Final = (
    GRADIENT,
    LEGALIZE,
    *REARRANGING,
    FOLD,
    BUILD,
    f"{GRADIENT},{BUILD}",
    *_ALONE,
    *_IN_ORDER,
)

# The other names in `tvm.relax.transform`, by the reason for leaving them out.
LEFT_OUT: Final = {
    "needs arguments that fit one module": (
        *("AlterOpImpl", "AttachExternModules", "BindParams", "BindSymbolicVars", "FuseOpsByPattern"),
        *("RunCodegen", "SplitCallTIRByPattern", "UpdateParamType", "UpdateVDevice"),
    ),
    "needs a GPU": ("IPCAllReduceRewrite", "LowerGPUIPCAllocStorage", "RewriteCUDAGraph"),
    "needs tuning": ("MetaScheduleApplyDatabase", "MetaScheduleTuneIRMod", "MetaScheduleTuneTIR"),
    "approximates by design": ("FastMathTransform",),
    "is checked as a part of `build`": ("LowerRuntimeBuiltin", "VMBuiltinLower", "VMShapeLower"),
    "is no pass": ("DataflowBlockPass", "FunctionPass", "FusionPattern", "PatternCheckContext"),
}
