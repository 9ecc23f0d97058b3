"""ResNet-18's forward pass and gradient in the interpreter, against PyTorch eager, both on one thread.

Both compute the same network in inference mode, and the gradient of the sum of its outputs in the input and
in every parameter. Times are the least CPU time of several runs, taken in turns.
"""

import os

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"

import argparse  # noqa: E402
import sys  # noqa: E402
import time  # noqa: E402

import numpy as np  # noqa: E402
import torch  # noqa: E402
from torch import nn  # noqa: E402

import relayspec as rs  # noqa: E402
from relayspec.frontends.pytorch import from_torch  # noqa: E402

TARGET = 3.0


def normalised_convolution(inputs, outputs, size, stride):
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)
    )


class Block(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.first = normalised_convolution(inputs, outputs, 3, stride)
        self.second = normalised_convolution(outputs, outputs, 3, 1)
        self.shortcut = nn.Identity() if stride == 1 else normalised_convolution(inputs, outputs, 1, stride)

    def forward(self, x):
        return torch.relu(self.second(torch.relu(self.first(x))) + self.shortcut(x))


def resnet18():
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem = [normalised_convolution(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)]
    return nn.Sequential(*stem, *map(Block, widths, widths[1:]), *head).eval()


def least_times(contenders, repeats):
    times = [[] for _ in contenders]
    for _ in range(repeats):
        for contender, record in zip(contenders, times, strict=True):
            start = time.process_time()
            contender()
            record.append(time.process_time() - start)
    return [min(record) for record in times]


def require_close(ours, theirs):
    """In the norm, since one ReLU that rounds to the other side of 0 changes a few elements much."""
    for got, want in zip(ours, theirs, strict=True):
        want = want.detach().numpy()
        if not np.linalg.norm(got - want) <= 1e-2 * np.linalg.norm(want):
            sys.exit("relayspec and PyTorch disagree")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--size", type=int, default=224, help="the height and width of an image")
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model, images = resnet18(), torch.randn(options.batch, 3, options.size, options.size, requires_grad=True)
    module, arguments = from_torch(model, [images])
    leaves = {"input": images, **dict(model.named_parameters())}

    def forward():
        with torch.no_grad():
            return model(images)

    def gradient():
        return torch.autograd.grad(model(images).sum(), list(leaves.values()))

    def ours(program):
        return lambda: rs.run(program, *arguments.values())

    require_close([ours(module)()], [forward()])
    contests = {"forward": (ours(module), forward)}
    for mode in ("higher_order", "first_order"):
        contests[f"gradient, {mode}"] = (derived := ours(rs.gradient(module, mode, list(leaves)))), gradient
        require_close(derived()[1], gradient())

    print(f"ResNet-18 on {list(images.shape)}\n{'':24}{'relayspec':>12}{'PyTorch':>12}{'ratio':>8}")
    ratios = []
    for name, contenders in contests.items():
        mine, theirs = least_times(contenders, options.repeats)
        ratios.append(mine / theirs)
        print(f"{name:24}{mine * 1000:9.0f} ms{theirs * 1000:9.0f} ms{ratios[-1]:8.2f}")
    print(f"target: at most {TARGET}; {'met' if max(ratios) <= TARGET else 'MISSED'}")
    return int(max(ratios) > TARGET)


if __name__ == "__main__":
    sys.exit(main())
