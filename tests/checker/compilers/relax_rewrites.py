"""Five rewrites as a Relax developer writes them. With `careful=False`, each lacks one side condition."""

import numpy as np
import tvm
from tvm import relax
from tvm.relax.dpl import is_const, is_op, rewrite_call, wildcard


def _function_pass(name, rewrite):
    return relax.transform.function_pass(
        lambda function, module, context: rewrite(function), opt_level=0, name=name
    )


def _axes(call):
    rank = call.ty.ndim
    return (
        list(reversed(range(rank)))
        if call.attrs.axes is None
        else [int(each) % rank for each in call.attrs.axes]
    )


def cancel_transposes(careful=True):
    """permute_dims(permute_dims(x)) is x, if the two permutations are inverses."""
    x = wildcard()
    inner = is_op("relax.permute_dims")(x)

    def rewriter(call, matches):
        first, second = _axes(matches[inner]), _axes(call)
        undone = [first[each] for each in second] == sorted(first)
        return matches[x] if (undone or not careful) and matches[x].ty == call.ty else call

    pattern = is_op("relax.permute_dims")(inner)
    return _function_pass("CancelTransposes", lambda function: rewrite_call(pattern, rewriter, function))


def drop_times_one(careful=True):
    """x * 1 is x, if every element of the constant is 1."""
    x, one = wildcard(), is_const()

    def rewriter(call, matches):
        elements = matches[one].value.numpy().ravel()
        is_one = np.all((elements if careful else elements[:1]) == 1)
        return matches[x] if is_one and matches[x].ty == call.ty else call

    pattern = is_op("relax.multiply")(x, one)
    return _function_pass("DropTimesOne", lambda function: rewrite_call(pattern, rewriter, function))


def factor_out(careful=True):
    """a / c + b / c is (a + b) / c, for floats."""
    a, b, c = wildcard(), wildcard(), wildcard()

    def rewriter(call, matches):
        if careful and not str(call.ty.dtype.dtype).startswith("float"):
            return call
        return relax.op.divide(relax.op.add(matches[a], matches[b]), matches[c])

    pattern = is_op("relax.add")(is_op("relax.divide")(a, c), is_op("relax.divide")(b, c))
    return _function_pass("FactorOut", lambda function: rewrite_call(pattern, rewriter, function))


def _mutator_pass(name, outer_op, inner_op, rewrite):
    @relax.expr_functor.mutator
    class Mutator(relax.PyExprMutator):
        def visit_call_(self, call):
            call = self.visit_expr_post_order(call)
            if getattr(call.op, "name", None) != outer_op or not isinstance(call.args[0], relax.Var):
                return call
            inner = self.lookup_binding(call.args[0])
            if not isinstance(inner, relax.Call) or getattr(inner.op, "name", None) != inner_op:
                return call
            # A dataflow variable cannot be used outside its block.
            if isinstance(inner.args[0], relax.DataflowVar) and not isinstance(
                call.args[0], relax.DataflowVar
            ):
                return call
            replacement = rewrite(call, inner)
            return call if replacement is None else replacement

    return _function_pass(name, lambda function: Mutator().visit_expr(function))


def merge_casts(careful=True):
    """astype(astype(x, a), b) is astype(x, b), if the first cast loses nothing."""

    def rewrite(outer, inner):
        source, middle = (np.dtype(str(each.ty.dtype.dtype)) for each in (inner.args[0], inner))
        is_wider = source.kind == middle.kind and source.itemsize <= middle.itemsize
        return relax.op.astype(inner.args[0], outer.attrs.dtype) if is_wider or not careful else None

    return _mutator_pass("MergeCasts", "relax.astype", "relax.astype", rewrite)


def sum_before_transpose(careful=True):
    """sum(permute_dims(x)) is sum(x), if it is over all axes."""

    def rewrite(outer, inner):
        if outer.attrs.axis is not None and careful:
            return None
        axis = None if outer.attrs.axis is None else [int(each) for each in outer.attrs.axis]
        return relax.op.sum(inner.args[0], axis, bool(outer.attrs.keepdims))

    return _mutator_pass("SumBeforeTranspose", "relax.sum", "relax.permute_dims", rewrite)


def swap_subtract(module: tvm.IRModule):
    x, y = wildcard(), wildcard()

    def rewriter(call, matches):
        return relax.op.negative(relax.op.add(matches[y], matches[x]))

    module["main"] = rewrite_call(is_op("relax.subtract")(x, y), rewriter, module["main"])
    return module
