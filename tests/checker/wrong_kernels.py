"""A wrong Relax pass that changes a kernel."""

import tvm
import tvm_ffi


def plant_wrong_index(module):
    """In the middle one of the kernels that sum products, read the next element along one input's last axis."""
    kernels = (str(each.name_hint) for each in module.functions)
    names = sorted(name for name in kernels if "conv2d" in name or "matmul" in name)
    if not names:
        return module
    name, changed = names[len(names) // 2], []
    inputs = list(module[name].params)[:-1]

    def shifted(load):
        *leading, last = load.indices or [None]
        if changed or not isinstance(last, tvm.ir.Var) or not any(map(load.source.same_as, inputs)):
            return load
        changed.append(load)
        return load.source[(*leading, (last + 1) % load.source.ty.shape[-1])]

    module[name] = tvm_ffi.structural_map(module[name], (tvm.ir.TensorLoad, shifted))
    return module
