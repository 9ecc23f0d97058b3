"""A model's graph from `torch.export`: without mutation, and decomposed as far as the converters need."""

from __future__ import annotations

import warnings
from typing import Any, Final

from ...spec.errors import InputError
from .graph import CONVERTERS, is_understood, operator_name
from .tensors import import_torch

# Autograd has a formula of its own for each of these, and the tests show that it is also the gradient of
# PyTorch's decomposition. For many other operators it is not: those have a converter or are refused.
TESTED_DECOMPOSITIONS: Final = frozenset(
    (
        *("addcdiv", "addcmul", "addr", "baddbmm", "dot", "mv", "vdot", "linalg_cross", "lerp"),
        *("deg2rad", "rad2deg", "frac", "sgn", "heaviside", "isneginf", "isposinf", "nan_to_num", "logit"),
        *("_prelu_kernel", "glu", "threshold", "masked_fill", "fill", "zero"),
        *("aminmax", "count_nonzero", "nansum", "norm", "renorm", "_weight_norm_interface"),
        *("huber_loss", "mse_loss", "nll_loss_forward", "nll_loss2d_forward"),
        *("_scaled_dot_product_flash_attention_for_cpu", "affine_grid_generator", "im2col"),
        *("new_full", "new_ones", "new_zeros", "ones_like", "zeros_like", "block_diag", "diag_embed"),
        *("t", "tril", "triu", "roll", "rot90", "split", "unsafe_split", "unbind", "take"),
        *("channel_shuffle", "pixel_shuffle", "pixel_unshuffle", "_unsafe_index"),
        *("sinc", "special_entr", "isin", "soft_margin_loss"),
    )
)
_NO_GRAD: Final = "wrap_with_set_grad_enabled"


def export(module: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, list[str]]:
    """The exported program, and a description of each thing in it that cannot be translated."""
    torch = import_torch()
    try:
        with warnings.catch_warnings(action="ignore"), torch.enable_grad():
            program = torch.export.export(module, args, keywords)
            if all(map(is_understood, program.graph.nodes)):
                return program, []
            _spell_out_detaching(program.graph_module)
            decomposed = program.run_decompositions(decompositions())
            _correct_hinges(decomposed.graph)
            decomposed.graph_module.recompile()
            return decomposed, _untracked_writes(program.graph_module)
    except Exception as error:
        headline = next(iter(str(error).strip().splitlines()), "")
        raise InputError(
            f"torch.export cannot trace the model: {type(error).__name__}: {headline}"
        ) from error


def decompositions() -> Any:
    """The decompositions that autograd itself goes through, and the tested ones."""
    torch = import_torch()
    table = torch.export.default_decompositions()
    for each in list(table):
        name = operator_name(each)
        is_composite = each.has_kernel_for_dispatch_key(torch.DispatchKey.CompositeImplicitAutograd)
        if name in CONVERTERS or not (is_composite or name in TESTED_DECOMPOSITIONS):
            del table[each]
    return table


def _correct_hinges(graph: Any) -> None:
    """Export always decomposes these losses, with a `clamp_min` that differs from them at 0 and NaN."""
    aten = import_torch().ops.aten
    for node in graph.find_nodes(op="call_function", target=aten.clamp_min.default):
        if node.meta.get("torch_fn", [""])[0].startswith(("multi_margin_loss", "multilabel_margin_loss")):
            margin = node.args[0]
            with graph.inserting_before(node):
                positive = graph.call_function(aten.gt.Scalar, (margin, 0))
            positive.meta["val"] = margin.meta["val"] > 0
            node.target, node.args = aten.where.ScalarOther, (positive, margin, 0)


def _no_grad_blocks(graph: Any) -> list[Any]:
    return [node for node in graph.nodes if operator_name(node.target) == _NO_GRAD and not node.args[0]]


def _spell_out_detaching(graph_module: Any) -> None:
    """Write `detach_` and `torch.no_grad` as `detach`, the only one that survives decomposition."""
    graph, detach = graph_module.graph, import_torch().ops.aten.detach.default
    for node in graph.nodes:
        if operator_name(node.target) == "detach_":
            node.target = detach
    for result in [each for block in _no_grad_blocks(graph) for each in block.users]:
        users = list(result.users)
        with graph.inserting_after(result):
            stopped = graph.call_function(detach, (result,))
        stopped.meta = dict(result.meta)
        for user in users:
            user.replace_input_with(result, stopped)
    graph_module.recompile()


def _untracked_writes(graph_module: Any) -> list[str]:
    """In-place calls that autograd does not see, though a tensor that it tracks may change."""
    blocks = [getattr(graph_module, each.args[1].target) for each in _no_grad_blocks(graph_module.graph)]
    found = []
    for owner in (graph_module, *blocks):
        for node in owner.graph.nodes:
            schema = getattr(node.target, "_schema", None)
            if schema is not None and schema.is_mutable and _writes_untracked(node, owner in blocks):
                found.append(f"{node.target} on a detached tensor or under torch.no_grad")
    return found


def _writes_untracked(node: Any, under_no_grad: bool) -> bool:
    """Follows the written tensor back through its views."""
    while _is_view(node):
        if operator_name(node.target) == "detach":
            return operator_name(node.args[0].target) != "lift_fresh_copy"
        node = node.args[0]
    return under_no_grad and node.op == "placeholder"


def _is_view(node: Any) -> bool:
    """Whether a node's result may share the memory of its first argument."""
    if getattr(node.target, "__name__", "") == "getitem":
        return True
    schema = getattr(node.target, "_schema", None)
    return bool(schema and node.args and hasattr(node.args[0], "op") and schema.arguments[0].alias_info)
