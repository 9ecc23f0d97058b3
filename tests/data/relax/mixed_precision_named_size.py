# Pipeline: ToMixedPrecision(fp16_input_names=["w"])
# Fault: crash
# The weight should become float16, but the pass throws when another parameter has a named size.
# Report: none known
from tvm.script import ir as I, relax as R


@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor(("n", 3), "float32"), w: R.Tensor((3, 2), "float32")):
        with R.dataflow():
            out = R.matmul(x, w)
            R.output(out)
        return out
