"""Moves convolutions and pooling from one data layout to another.

Such a call gets a `layout_transform` on each side. The one on its result then sinks through the operators
that follow, until it cancels against the one before the next convolution. A sum over permuted axes adds in
another order, so floats may round differently.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Final

from ..spec.module import Module
from ..spec.operators import OPERATORS, Term, nn_adaptive_pooling, nn_convolution, nn_pooling
from ..spec.operators.layouts import parse_layout, relayout
from ..spec.operators.reductions import REDUCTIONS, reduced_axes
from ..spec.operators.traits import Fusion
from ..spec.syntax import OpCall, walk
from .definition import Pass
from .rewriting import Rule, Site, apply_rules, surely

_POOLS: Final = tuple(
    each.name for each in (*nn_pooling.OPERATORS, *nn_adaptive_pooling.OPERATORS) if "2d" in each.name
)
_CONVOLUTIONS: Final = tuple(each.name for each in nn_convolution.OPERATORS if "2d" in each.name)
# In another order, a product can overflow before it meets a zero, and give NaN.
_REORDERABLE: Final = tuple(name for name in REDUCTIONS if name != "prod")
_ELEMENTWISE: Final = tuple(
    name
    for name, each in OPERATORS.items()
    if each.traits.elementwise and not each.traits.type_only and each.traits.fusion is not Fusion.OPAQUE
)
_ALONG_AXIS: Final = ("nn.bias_add", "nn.batch_norm", "nn.layer_norm", "nn.softmax", "nn.log_softmax")
_TRANSFORM: Final = ("layout_transform",)


@dataclass(frozen=True)
class Direction:
    """The data layouts before and after, and the kernel layouts that go with the new one in TVM."""

    old: str
    new: str
    kernel: str
    depthwise_kernel: str
    transposed_kernel: str

    def rules(self) -> tuple[Rule, ...]:
        return (
            Rule("convolution", ("nn.conv2d", "nn.conv2d_transpose"), self.convolution),
            Rule("backward-weight", ("nn.conv2d_backward_weight",), self.backward_weight),
            Rule("pooling", _POOLS, self.pooling),
            Rule("elementwise", _ELEMENTWISE, self.elementwise, after=_TRANSFORM),
            Rule("along-axis", _ALONG_AXIS, self.along_axis, after=_TRANSFORM),
            Rule("concatenate", ("concatenate",), self.concatenate, after=_TRANSFORM),
            Rule("dropout", ("nn.dropout",), self.dropout, after=_TRANSFORM),
            Rule("pad", ("nn.pad",), self.pad, after=_TRANSFORM),
            Rule("reduction", _REORDERABLE, self.reduction, after=_TRANSFORM),
            Rule("merge-transforms", _TRANSFORM, _merge_transforms, after=_TRANSFORM),
        )

    def convolution(self, site: Site) -> Term | None:
        attrs, (data, weight) = site.attrs, site.operands
        if attrs.data_layout != self.old:
            return None
        kernel = self.transposed_kernel if site.op == "nn.conv2d_transpose" else self.kernel
        if site.op == "nn.conv2d" and surely(
            (attrs.groups > 1) & (attrs.groups == data.shape[self.old.index("C")])
        ):
            kernel = self.depthwise_kernel
        operands = self.enter(data), relayout(weight, attrs.kernel_layout, kernel)
        result = site.repeat(*operands, data_layout=self.new, kernel_layout=kernel, out_layout=None)
        return relayout(result, self.new, attrs.out_layout or self.old)

    def backward_weight(self, site: Site) -> Term | None:
        attrs, (grad, data) = site.attrs, site.operands
        if attrs.data_layout != self.old:
            return None
        operands = self.enter(grad), relayout(data, attrs.kernel_layout, self.new)
        result = site.repeat(*operands, data_layout=self.new, kernel_layout=self.new, out_layout=self.kernel)
        return relayout(result, self.kernel, attrs.out_layout)

    def pooling(self, site: Site) -> Term | None:
        if site.attrs.layout != self.old:
            return None
        return self.leave(site.repeat(*map(self.enter, site.operands), layout=self.new, out_layout=None))

    def elementwise(self, site: Site) -> Term | None:
        if site.result.rank != 4 or not any(map(self.is_leaving, site.producers)):
            return None
        return self.leave(site.repeat(*map(self.enter, site.operands)))

    def along_axis(self, site: Site) -> Term | None:
        if not self.is_leaving(site.producers[0]):
            return None
        result = site.repeat(self.enter(site.data), *site.operands[1:], axis=self.moved(site.attrs.axis))
        if site.op != "nn.batch_norm":
            return self.leave(result)
        normalised, *statistics = result
        return result.builder.pack([self.leave(normalised), *statistics])

    def concatenate(self, site: Site) -> Term | None:
        if not self.is_leaving(site.producers[0]):
            return None
        parts = site.result.builder.pack(map(self.enter, site.data))
        return self.leave(site.repeat(parts, axis=self.moved(site.attrs.axis)))

    def dropout(self, site: Site) -> Term | None:
        if not self.is_leaving(site.producers[0]):
            return None
        return site.result.builder.pack(map(self.leave, site.repeat(self.enter(site.data))))

    def pad(self, site: Site) -> Term | None:
        if not self.is_leaving(site.producers[0]):
            return None
        widths = [site.attrs.pad_width[self.old.index(name)] for name in self.new]
        return self.leave(site.repeat(self.enter(site.data), site.operands[1], pad_width=widths))

    def reduction(self, site: Site) -> Term | None:
        if not self.is_leaving(site.producers[0]):
            return None
        axes = reduced_axes(site.attrs, 4)
        # An index into several axes at once depends on their order.
        if not axes or (site.op in ("argmax", "argmin") and len(axes) > 1):
            return None
        # `axes` already has `exclude` applied, so it must not be applied again.
        result = site.repeat(
            *map(self.enter, site.operands), axis=sorted(map(self.moved, axes)), exclude=False
        )
        if site.attrs.keepdims:
            return self.leave(result)
        kept = [name for axis, name in enumerate(self.old) if axis not in axes]
        return _permuted(result, [name for name in self.new if name in kept], kept)

    def enter(self, term: Term) -> Term:
        """An operand in the new layout. One of lower rank is aligned first, as broadcasting would."""
        if term.rank == 0:
            return term
        if term.rank < 4:
            term = term.apply("expand_dims", axis=0, num_newaxis=4 - term.rank)
        return relayout(term, self.old, self.new)

    def leave(self, term: Term) -> Term:
        return relayout(term, self.new, self.old)

    def is_leaving(self, transform: Site | None) -> bool:
        if transform is None:
            return False
        return (transform.attrs.src_layout, transform.attrs.dst_layout) == (self.new, self.old)

    def moved(self, axis: int) -> int:
        return self.new.index(self.old[axis])


def _permuted(term: Term, have: Sequence[object], want: Sequence[object]) -> Term:
    return term if have == want else term.apply("transpose", axes=[have.index(each) for each in want])


def _merge_transforms(site: Site) -> Term | None:
    first, second = site.inner.attrs, site.attrs
    names = first.src_layout, first.dst_layout, second.src_layout, second.dst_layout
    if any(parse_layout(name).is_split for name in names):
        return None
    if first.dst_layout == second.src_layout:
        return relayout(site.inner.data, first.src_layout, second.dst_layout)
    origins = [first.dst_layout[second.src_layout.index(name)] for name in second.dst_layout]
    return _permuted(site.inner.data, list(first.src_layout), origins)


TO_NHWC: Final = Direction("NCHW", "NHWC", "HWIO", "HWOI", "HWOI")
TO_NCHW: Final = Direction("NHWC", "NCHW", "OIHW", "OIHW", "IOHW")
RULES: Final = TO_NHWC.rules()
RULES_TO_NCHW: Final = TO_NCHW.rules()


def convert_layout(module: Module, rules: Iterable[Rule] = RULES) -> Module:
    return apply_rules(module, rules)


def check_converted(module: Module, old: str) -> str | None:
    for function in module.functions.values():
        for node in walk(function):
            if isinstance(node, OpCall) and node.op in (*_CONVOLUTIONS, *_POOLS):
                attrs = module.operators[node.op].settings(node.attrs)
                if (attrs.layout if node.op in _POOLS else attrs.data_layout) == old:
                    return f"a call of {node.op} in {old} remains"
    return None


def _pass(name: str, direction: Direction, rules: Iterable[Rule]) -> Pass:
    summary = f"Convert convolutions and pooling from {direction.old} to {direction.new}. May reorder sums."
    run, postcondition = partial(convert_layout, rules=rules), partial(check_converted, old=direction.old)
    return Pass(name, summary, run, postcondition, exact=False)


LAYOUT = _pass("layout", TO_NHWC, RULES)
LAYOUT_NCHW = _pass("layout-nchw", TO_NCHW, RULES_TO_NCHW)
