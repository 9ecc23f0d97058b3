"""Where Relax demands equal sizes, a size of 1 that is known only at run time does not broadcast."""

import numpy as np
import pytest

import relayspec as rs
from relayspec.spec.errors import Trap
from tests.relax_scripts import main, read

# The shapes of a, b, ..., of which `m` must equal `n`, and the call.
CASES = [
    ("2,n m m m m", "R.nn.batch_norm(a, b, c, d, e, axis=1, training=True)"),
    ("2,n n n m m", "R.nn.batch_norm(a, b, c, d, e, axis=1, training=True)"),
    ("2,n m m m m", "R.nn.batch_norm(a, b, c, d, e, axis=1, training=False)"),
    ("2,n 2,m 2,m", "R.nn.layer_norm(a, b, c, axes=[0, 1])"),
    ("2,n m m", "R.nn.layer_norm(a, b, c, axes=[1])"),
    ("2,n m", "R.nn.rms_norm(a, b, axes=[1])"),
    ("2,n,2 m m", "R.nn.group_norm(a, b, c, num_groups=1, channel_axis=1, axes=[2])"),
    ("2,n,2 m m", "R.nn.instance_norm(a, b, c, channel_axis=1, axes=[2])"),
    ("n,2,2,2 m,2,2,2 m,2,2,2", "R.nn.attention(a, b, c)"),
    ("2,n 2 m", 'R.nn.nll_loss(a, R.astype(b, "int64"), c)'),
    ("n,2 m", 'R.nn.nll_loss(a, R.astype(b, "int64"))'),
]


@pytest.mark.parametrize(("shapes", "call"), CASES)
def test_sizes_that_do_not_fit_trap(shapes, call):
    shapes = [[int(size) if size.isdigit() else size for size in each.split(",")] for each in shapes.split()]
    parameters = (
        f'{name}: R.Tensor({shape}, "float32")' for name, shape in zip("abcde", shapes, strict=False)
    )
    module = read(main(", ".join(parameters), call))

    def run(**sizes):
        return rs.run(
            module, *(np.ones([sizes.get(size, size) for size in each], "float32") for each in shapes)
        )

    run(n=3, m=3)
    for n, m in ((3, 1), (1, 3)):
        with pytest.raises(Trap):
            run(n=n, m=m)
