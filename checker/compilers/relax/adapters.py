"""Make the two sides of a contract comparable, by adding a function that calls one as the other is called."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Final, NamedTuple

import numpy as np
import tvm
import tvm_ffi
from tvm import relax

from ....spec.errors import Unsupported
from ....spec.operators.choices import SeededChoices
from ...generate.inputs import Style, draw_inputs
from ...subjects.failure import Malformed
from ...subjects.program import Program
from ...subjects.relation import Relation, Sides
from .contracts import Contract
from .lazy_parameters import made_eager
from .loss import ADJOINT_SUFFIX
from .nodes import relax_functions
from .passes import Transform
from .program import RelaxProgram

_ADAPTER: Final = "relayspec_entry"
_TRANSFORM: Final = "transform_params"


class Application(NamedTuple):
    """One pass on one function. `arguments` are those of the pass by name, or None if they are not known."""

    before: RelaxProgram
    after: RelaxProgram
    arguments: Mapping[str, Any] | None


class ContractRelation(Relation):
    def __init__(
        self, contract: Contract, arguments: Mapping[str, Any] | None, transform: Transform | None
    ) -> None:
        self.transform = transform
        self.contract = contract
        self.arguments = arguments
        self.narrow_floats = frozenset([contract.precision, "float32"] if contract.precision else [])

    def sides(self, before: Program, after: Program) -> Sides:
        assert isinstance(before, RelaxProgram) and isinstance(after, RelaxProgram)
        if self.contract.mode:
            only = (self.arguments or {}).get("func_name")
            before = _in_mode(before, only, training=self.contract.mode == "training")
            after = _in_mode(after, only, training=False)
        if call := self.contract.call:
            return Sides(before, _target(after, before.function, lambda params: call(_entry(after), *params)))
        arguments = self.arguments
        if (
            self.contract.signature == "binds_parameters"
            and "params" not in (arguments or {})
            and self.transform
        ):
            arguments = {"params": _bound_by(self.transform, before)}
        sides = _SIGNATURES[self.contract.signature](Application(before, after, arguments))
        if sides.target is after and sides.reference is before:
            _require_same_signature(before, after)
        return sides


def _require_same_signature(before: RelaxProgram, after: RelaxProgram) -> None:
    """Types may become more or less precise, but must not contradict each other."""
    old, new = before.function, after.function
    if not before.is_public and not tvm_ffi.structural_equal(old.ty, new.ty):
        raise Unsupported("the pass changed the signature of a private function that nothing calls")
    pairs = zip(
        [old.ret_ty, *(each.ty for each in old.params)],
        [new.ret_ty, *(each.ty for each in new.params)],
        strict=False,
    )
    disjoint = relax.analysis.BaseCheckResult.FAIL_L0
    if len(old.params) != len(new.params) or any(
        relax.analysis.type_base_check(*pair) == disjoint for pair in pairs
    ):
        raise Malformed(
            f"the type of `{before.entry}` changed from {old.ty} to {new.ty}", rule="changed type"
        )


def _entry(program: RelaxProgram, name: str | None = None) -> Any:
    """A function to call from an adapter. It is a copy, since a pass may leave the old type on a name."""
    function = relax.utils.copy_with_new_vars(program.ir[name or program.entry])
    return relax.BlockBuilder.current().add_func(
        function.without_attr("global_symbol"), name or program.entry
    )


def _with_adapter(program: RelaxProgram, like: Any, body: Callable[[list[Any]], Any]) -> RelaxProgram:
    """The program whose entry has the parameters of the function `like`, and returns `body(parameters)`."""
    params = list(relax.utils.copy_with_new_vars(like).params)
    builder = relax.BlockBuilder(program.ir.clone())
    bounds = {key: value for key, value in like.attrs.items() if key.startswith("tir_")}
    with builder.function(_ADAPTER, params, attrs=bounds, pure=False):
        builder.emit_func_output(body(params))
    return program.variant(builder.get(), _ADAPTER)


def _target(after: RelaxProgram, like: Any, body: Callable[[list[Any]], Any]) -> RelaxProgram:
    try:
        return _with_adapter(after, like, body)
    except Exception as error:
        _require_adaptable(after, like)
        message = f"the output cannot be called as the pass's contract says: {error}"
        raise Malformed(message, rule="breaks its contract") from None


def _require_adaptable(program: RelaxProgram, like: Any) -> None:
    """TVM's builder refuses some types that its own inference gives. That is no fault of the pass."""
    try:
        _with_adapter(program, like, lambda params: relax.Tuple(list(map(_emit, params))))
    except Exception as error:
        raise Unsupported(f"no function with these parameters can be built: {error}") from None


def _reference(before: RelaxProgram, like: Any, body: Callable[[list[Any]], Any]) -> RelaxProgram:
    try:
        return _with_adapter(before, like, body)
    except Exception as error:
        raise Unsupported(f"the input cannot be called with the new parameters: {error}") from None


def _emit(value: Any) -> Any:
    return relax.BlockBuilder.current().emit(value)


def _fields(value: Any) -> list[Any]:
    value = _emit(value)
    return [_emit(relax.TupleGetItem(value, index)) for index in range(len(value.ty.fields))]


def _inputs(function: Any) -> int | None:
    """How many parameters come before the weights, if the function says so."""
    count = function.attrs.get("num_input")
    return None if count is None else int(count)


def _same(application: Application) -> Sides:
    return Sides(application.before, application.after)


def _bundles_weights(application: Application) -> Sides:
    """`new(*inputs, (weights...))`"""
    before, after, _ = application
    if (count := _inputs(before.function)) is None:
        return _same(application)
    return Sides(
        before,
        _target(after, before.function, lambda old: _entry(after)(*old[:count], relax.Tuple(old[count:]))),
    )


def _lifts_weights(application: Application) -> Sides:
    """`new(*inputs, *transform_params((weights...)))`. A transform that was there already stays in front."""
    before, after, arguments = application
    old, new = relax_functions(before.ir), relax_functions(after.ir)
    if before.entry.endswith(_TRANSFORM) and not tvm_ffi.structural_equal(before.function, after.function):
        raise Unsupported("a transform of parameters is checked with the function that takes its results")
    shared = (arguments or {}).get("shared_transform")
    name = next((each for each in (f"{before.entry}_{_TRANSFORM}", _TRANSFORM) if each in new), None)
    left_out = isinstance(shared, list | tuple) and shared and before.entry not in shared
    if (count := _inputs(before.function)) is None or name is None or left_out:
        return _same(application)

    def transformed(program: RelaxProgram, inputs: Sequence[Any], *weights: Any) -> Any:
        return _entry(program)(*inputs, *_fields(_entry(program, name)(*weights)))

    if name not in old:
        return Sides(
            before,
            _target(after, before.function, lambda p: transformed(after, p[:count], relax.Tuple(p[count:]))),
        )
    like = relax.Function(
        [*before.function.params[:count], *old[name].params], relax.Tuple([]), relax.TupleType([])
    )
    return Sides(
        _reference(before, like, lambda p: transformed(before, p[:count], *p[count:])),
        _target(after, like, lambda p: transformed(after, p[:count], *p[count:])),
    )


def _binds_parameters(application: Application) -> Sides:
    """`new(*others)` is `old` with the pass's `params` in their places."""
    before, after, arguments = application
    if arguments is None or "params" not in arguments:
        raise Unsupported("the values that the pass binds are not known")
    if arguments.get("func_name", before.entry) not in (
        before.entry,
        before.function.attrs.get("global_symbol"),
    ):
        return _same(application)
    bound = {str(getattr(key, "name", key)): value for key, value in arguments["params"].items()}
    names = [str(param.name) for param in before.function.params]
    if len(after.function.params) != sum(name not in bound for name in names):
        raise Malformed(
            "the pass does not remove just the parameters that it binds", rule="breaks its contract"
        )

    def call(others: list[Any]) -> Any:
        rest = iter(others)
        return _entry(before)(*(_expression(bound[name]) if name in bound else next(rest) for name in names))

    return Sides(_reference(before, after.function, call), after)


def _bound_by(transform: Transform, program: RelaxProgram) -> dict[str, Any]:
    """What a pass binds each parameter to, as it shows on a function that returns its parameters."""
    params = list(program.function.params)
    probe = program.ir.clone()
    body = relax.BlockBuilder().normalize(relax.SeqExpr([], relax.Tuple(params)))
    probe[program.entry] = relax.Function(params, body, None, True, program.function.attrs)
    try:
        values = transform(probe)[program.entry].body.body.fields
    except Exception:
        raise Unsupported("the values that the pass binds are not known") from None
    return {
        str(param.name): value
        for param, value in zip(params, values, strict=True)
        if not isinstance(value, relax.Var)
    }


def _expression(value: Any) -> Any:
    return (
        relax.const(value, str(value.dtype))
        if isinstance(value, np.ndarray | tvm.runtime.Tensor)
        else relax.utils.convert_to_expr(value)
    )


def _specializes(application: Application) -> Sides:
    """`new` takes fewer values than `old`, and agrees with it on those."""
    before, after, arguments = application
    sizes = {
        str(getattr(key, "name", key)): value
        for key, value in (arguments or {}).get("binding_map", {}).items()
    }
    for old, new in zip(before.function.params, after.function.params, strict=False):
        for was, size in zip(_shape(old), _shape(new), strict=False):
            owed = sizes.get(str(getattr(was, "name", "")))
            owed = getattr(owed, "value", owed)
            if isinstance(owed, int) and isinstance(size, tvm.tirx.IntImm) and size.value != owed:
                raise Malformed(f"the size {was} became {size}, and not {owed}", rule="breaks its contract")
    return Sides(_reference(before, after.function, lambda params: _entry(before)(*params)), after)


def _shape(param: Any) -> Sequence[Any]:
    return getattr(getattr(param.ty, "shape", None), "values", None) or ()


def _casts_parameters(application: Application) -> Sides:
    """`new` may take parameters in another float type, and is `old` on those values."""
    before, after, _ = application
    dtypes = [
        [getattr(param.ty, "dtype", None) for param in each.function.params] for each in (before, after)
    ]
    if list(map(str, dtypes[0])) == list(map(str, dtypes[1])) or len(dtypes[0]) != len(dtypes[1]):
        return _same(application)

    def call(params: list[Any]) -> Any:
        pairs = zip(params, *dtypes, strict=True)
        return _entry(before)(
            *(each if str(old) == str(new) else relax.op.astype(each, old.dtype) for each, old, new in pairs)
        )

    return Sides(_reference(before, after.function, call), after)


def _loads_lazily(application: Application) -> Sides:
    """`new` is `old`, once its requests for weights are answered and its results are collected."""
    before, after, _ = application
    if tvm_ffi.structural_equal(before.function, after.function):
        return _same(application)
    module = after.ir.clone()
    module[after.entry] = made_eager(before.function, after.function)
    return Sides(before, before.output_of(after.made_by, module))


def _adds_gradient(application: Application) -> Sides:
    """`old_adjoint` gives old's result, and the gradients of its target in `require_grads`."""
    before, after, arguments = application
    name = before.entry + ADJOINT_SUFFIX
    if name not in relax_functions(after.ir) or name in relax_functions(before.ir):
        return _same(application)
    if arguments is None:
        raise Unsupported("the parameters that the pass differentiates in are not known")
    params, wanted = list(before.function.params), arguments.get("require_grads")
    wanted = params if wanted is None else [wanted] if isinstance(wanted, relax.Var) else wanted
    names = [str(param.name) for param in params]
    if not all(str(each.name) in names for each in wanted):
        raise Unsupported("a gradient in a variable that is no parameter")
    positions = [names.index(str(each.name)) for each in wanted]
    # The other parameters have no gradient to compare, so they are held constant.
    constants = draw_inputs(before.module, SeededChoices(0), Style.IN_DOMAIN)
    like = relax.Function([params[at] for at in positions], relax.Tuple([]), relax.TupleType([]))

    def all_of(chosen: list[Any]) -> list[Any]:
        given = dict(zip(positions, chosen, strict=True))
        return [given[at] if at in given else _constant(value) for at, value in enumerate(constants)]

    def target_in(result: Any) -> Any:
        is_tuple = isinstance(before.function.ret_ty, relax.TupleType)
        return _fields(result)[arguments.get("target_index", 0)] if is_tuple else result

    def adjoint(chosen: list[Any]) -> Any:
        result, gradients = _fields(_entry(after, name)(*all_of(chosen)))
        return relax.Tuple([target_in(result), gradients])

    reference = _reference(before, like, lambda chosen: target_in(_entry(before)(*all_of(chosen))))
    return Sides(reference, _target(after, like, adjoint), differentiates=True)


def _constant(value: Any) -> Any:
    return relax.Tuple(list(map(_constant, value))) if isinstance(value, tuple) else _expression(value)


_SIGNATURES: Final[Mapping[str, Callable[[Application], Sides]]] = {
    "same": _same,
    "bundles_weights": _bundles_weights,
    "lifts_weights": _lifts_weights,
    "binds_parameters": _binds_parameters,
    "specializes": _specializes,
    "casts_parameters": _casts_parameters,
    "loads_lazily": _loads_lazily,
    "adds_gradient": _adds_gradient,
}


def _in_mode(program: RelaxProgram, only: str | None, *, training: bool) -> RelaxProgram:
    """The program with this mode in each batch normalisation, of all functions or `only` of one."""

    @relax.expr_functor.mutator
    class SetMode(relax.PyExprMutator):  # type: ignore[misc]
        def visit_call_(self, call: Any) -> Any:
            call = self.visit_expr_post_order(call)
            if getattr(call.op, "name", None) != "relax.nn.batch_norm":
                return call
            kept = {
                key: getattr(call.attrs, key) for key in ("axis", "epsilon", "center", "scale", "momentum")
            }
            return relax.op.nn.batch_norm(*call.args, **kept, training=training)

    module = program.ir.clone()
    for name, function in relax_functions(module).items():
        if only in (None, name):
            module[name] = SetMode(module).visit_expr(function)
    return program.variant(module)
