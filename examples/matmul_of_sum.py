"""A Relax function that TVM 0.27's `ExpandMatmulOfSum` gets wrong: it takes the row `b` for a column."""

from tvm.script import relax as R


@R.function
def main(x: R.Tensor((2, 2), "float32"), w: R.Tensor((2, 2), "float32"), b: R.Tensor((2,), "float32")):
    with R.dataflow():
        y = R.matmul(R.nn.relu(x), R.add(w, b))
        out = R.tanh(y)
        R.output(out)
    return out
