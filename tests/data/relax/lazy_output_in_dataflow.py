# Pipeline: LazySetOutput
# Fault: ill-formed
# The result should be handed to the callback after the dataflow block, but the impure call is put inside it.
# Report: none known
from tvm.script import ir as I, relax as R


@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((3,), "float32")):
        with R.dataflow():
            out = R.exp(x)
            R.output(out)
        return out
