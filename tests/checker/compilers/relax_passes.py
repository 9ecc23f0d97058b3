"""Relax passes for the tests. Each replaces calls of one operator."""

import numpy as np
from tvm import relax


def replacing(name, make):
    @relax.expr_functor.mutator
    class Replace(relax.PyExprMutator):
        def visit_call_(self, call):
            call = self.visit_expr_post_order(call)
            return make(*call.args) if getattr(call.op, "name", None) == f"relax.{name}" else call

    def transform(module):
        for var, function in module.functions_items():
            if isinstance(function, relax.Function):
                module[var] = Replace(module).visit_expr(function)
        return module

    return transform


def _saturating(a, b):
    wide = relax.op.add(relax.op.astype(a, "int32"), relax.op.astype(b, "int32"))
    return relax.op.astype(relax.op.minimum(wide, relax.const(np.int32(255))), "uint8")


def _refuse(*_):
    raise ValueError("now only support one dataflow block")


commute = replacing("add", lambda a, b: relax.op.add(b, a))
swap = replacing("subtract", lambda a, b: relax.op.subtract(b, a))
add_to_subtract = replacing("add", relax.op.subtract)
saturate = replacing("add", _saturating)
exp_to_softplus = replacing("exp", relax.op.nn.softplus)
refuse = replacing("exp", _refuse)
