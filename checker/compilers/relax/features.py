"""What Relax has and our language lacks: weights, named sizes, `match_cast` and kernels.

The search asks for them with attributes on @main, so that they stay with a program while it is minimised.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Final

import tvm
from tvm import relax

from ....spec.module import MAIN
from .editing import substituted

# The parameters after so many are weights.
NUM_INPUT: Final = "num_input"
# Each size of a parameter that equals this number becomes the name `n`.
NAMED_SIZE: Final = "named_size"
# The tensor binding with this index goes through a `match_cast`, which names its first size.
MATCH_CAST: Final = "match_cast"
# Operators are lowered to kernels.
KERNELS: Final = "kernels"


def with_features(module: Any, attrs: Mapping[str, Any]) -> Any:
    """The module with each requested feature that TVM accepts for it."""
    for name, add in _FEATURES.items():
        if name in attrs:
            try:
                changed = add(module, int(attrs[name]))
                relax.analysis.well_formed(changed)
            except Exception:  # Many operators refuse a named size, each with an error of its own.
                continue
            module = changed
    return module


def _with_main(module: Any, main: Any) -> Any:
    """The module with this @main, whose result type is inferred again."""
    builder = relax.BlockBuilder(module.clone())
    inferred = relax.Function(main.params, main.body, None, main.is_pure, main.attrs)
    builder.update_func(module.get_global_var(MAIN), builder.normalize(inferred))
    return builder.get()


def _mark_weights(module: Any, count: int) -> Any:
    marked = module.clone()
    marked[MAIN] = module[MAIN].with_attr(NUM_INPUT, min(count, len(module[MAIN].params)))
    return marked


def _name_size(module: Any, size: int) -> Any:
    main, name = module[MAIN], tvm.tirx.Var("n", "int64")
    renamed = {
        param: relax.Var(
            str(param.name),
            relax.TensorType(
                [name if int(each) == size else each for each in param.ty.shape], param.ty.dtype
            ),
        )
        for param in main.params
        if isinstance(param.ty, relax.TensorType)
    }
    params = [renamed.get(each, each) for each in main.params]
    open_main = relax.Function(params, main.body, relax.AnyType(), main.is_pure, main.attrs)
    return _with_main(module, substituted(open_main, renamed))


def _add_match_cast(module: Any, index: int) -> Any:
    main = module[MAIN]
    bindings = [each for block in main.body.blocks for each in block.bindings]
    tensors = [
        each for each in bindings if isinstance(each.var.ty, relax.TensorType) and each.var.ty.ndim > 0
    ]
    old = tensors[index % len(tensors)]
    type_ = relax.TensorType([tvm.tirx.Var("m", "int64"), *list(old.var.ty.shape)[1:]], old.var.ty.dtype)
    value, cast = type(old.var)("uncast", old.var.ty), type(old.var)("cast", type_)
    pair = [relax.VarBinding(value, old.value), relax.MatchCast(cast, value, type_)]
    blocks = [
        type(block)([new for each in block.bindings for new in (pair if each.same_as(old) else [each])])
        for block in main.body.blocks
    ]
    body = relax.SeqExpr(blocks, main.body.body)
    open_main = relax.Function(main.params, body, relax.AnyType(), main.is_pure, main.attrs)
    return _with_main(module, substituted(open_main, {old.var: cast}))


def _lower_to_kernels(module: Any, _: int) -> Any:
    return relax.transform.LegalizeOps()(module)


_FEATURES: Final[Mapping[str, Callable[[Any, int], Any]]] = {
    NAMED_SIZE: _name_size,
    MATCH_CAST: _add_match_cast,
    NUM_INPUT: _mark_weights,
    KERNELS: _lower_to_kernels,
}
