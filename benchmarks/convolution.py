"""Peak memory of convolution and pooling with a large window, and of their gradients, against their data.

Unfolding the whole image at once would take 920 MB here, since each element is read by 4,096 taps.
"""

import sys
import time
import tracemalloc

import numpy as np

import relayspec as rs

TARGET_MB = 64
PARAMETERS = "%x: Tensor[(1, 1, 300, 300), float32], %w: Tensor[(1, 1, 64, 64), float32]"
CALLS = (
    "nn.conv2d(%x, %w)",
    "nn.conv2d_transpose(%x, %w)",
    "nn.max_pool2d(%x, pool_size=[64, 64])",
    "nn.avg_pool2d(%x, pool_size=[64, 64])",
)


def measure(module, inputs):
    """Megabytes and CPU seconds."""
    tracemalloc.start()
    start = time.process_time()
    rs.run(module, *inputs)
    seconds, (_, peak) = time.process_time() - start, tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e6, seconds


def main():
    random = np.random.default_rng(0)
    inputs = [random.standard_normal((1, 1, side, side), np.float32) for side in (300, 64)]
    peaks = []
    for call in CALLS:
        module = rs.parse(f"def @main({PARAMETERS}) {{ {call} }}")
        for label, program in (("", module), ("gradient of ", rs.gradient(module))):
            megabytes, seconds = measure(program, inputs)
            peaks.append(megabytes)
            print(f"{label + call:52}{megabytes:7.0f} MB{seconds:7.2f} s")
    print(f"target: at most {TARGET_MB} MB; {'met' if max(peaks) <= TARGET_MB else 'MISSED'}")
    return int(max(peaks) > TARGET_MB)


if __name__ == "__main__":
    sys.exit(main())
