"""A Relax module, and passes that are wrong on it in five ways."""

import numpy as np
import tvm
from tvm import relax, topi
from tvm.script import ir as I
from tvm.script import relax as R

import relayspec as rs

ONES = np.ones((2, 3), "float32")


@I.ir_module
class Model:
    @R.function
    def main(x: R.Tensor((2, 3), "float32"), y: R.Tensor((2, 3), "float32")):
        R.func_attr({"num_input": 1})
        with R.dataflow():
            unused = R.tanh(x)  # noqa: F841
            scaled = R.exp(y)
            difference = R.subtract(x, scaled)
            rows = R.nn.softmax(difference, axis=1)
            R.output(rows)
        return rows


def rewritten(mod, rule):
    @relax.expr_functor.mutator
    class Rewriter(relax.PyExprMutator):
        def visit_call_(self, call):
            call = self.visit_expr_post_order(call)
            return rule(getattr(call.op, "name", ""), call)

    output = mod.clone()
    output["main"] = Rewriter(mod).visit_expr(mod["main"])
    return output


def swap_operands(op, call):
    return relax.op.subtract(call.args[1], call.args[0]) if op == "relax.subtract" else call


def change_axis(op, call):
    return relax.op.nn.softmax(call.args[0], axis=0) if op == "relax.nn.softmax" else call


def use_unbound_variable(op, call):
    return relax.op.exp(relax.Var("nowhere", call.ty)) if op == "relax.exp" else call


@tvm.transform.module_pass(opt_level=0)
class SwapsOperands:
    def transform_module(self, mod, context):
        return rewritten(mod, swap_operands)


@relax.transform.function_pass(opt_level=0)
def ChangesAxis(function, mod, context):
    return rewritten(mod, change_axis)["main"]


@tvm.transform.module_pass(opt_level=0)
def LosesAVariable(mod, context):
    return rewritten(mod, use_unbound_variable)


@tvm.transform.module_pass(opt_level=0)
def LowersWrongly(mod, context):
    @relax.expr_functor.mutator
    class Lowering(relax.PyExprMutator):
        def visit_call_(self, call):
            call = self.visit_expr_post_order(call)
            is_exp = getattr(call.op, "name", "") == "relax.exp"
            return self.builder_.call_te(topi.sigmoid, call.args[0]) if is_exp else call

    lowering = Lowering(mod)
    lowering.builder_.update_func(mod.get_global_var("main"), lowering.visit_expr(mod["main"]))
    return lowering.builder_.get()


@tvm.transform.module_pass(opt_level=0)
def BundlesWrongly(mod, context):
    return rewritten(relax.transform.BundleModelParams()(mod), swap_operands)


rs.declare_contract("BundlesWrongly", rs.Contract(signature="bundles_weights"))

WRONG = {
    str(each.info.name): each
    for each in (SwapsOperands(), ChangesAxis, LosesAVariable, LowersWrongly, BundlesWrongly)
}
