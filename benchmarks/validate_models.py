"""ResNet-18 and a transformer layer, from TVM's PyTorch importer, through legalisation and fusion.

For each model, the imported and the fused module must give PyTorch's result in our interpreter, `rs.validate`
must decide every step within the time allowed, and it must blame a pass that changes one index in one kernel.

Run: PYTHONPATH=. python benchmarks/validate_models.py [--models resnet transformer]
It needs the extras `tvm` and `torch`.
"""

import argparse
import os
import sys

import numpy as np
import resnet
import torch
import tvm
from tvm import relax
from tvm.relax.frontend.torch import from_exported_program

import relayspec as rs
from tests.checker.wrong_kernels import plant_wrong_index

PIPELINE = "LegalizeOps,AnnotateTIROpPattern,FoldConstant,FuseOps,FuseTIR"
SECONDS_ALLOWED = 300


def resnet18():
    return resnet.resnet18(), torch.randn(1, 3, 224, 224), None


def transformer_layer():
    layer = torch.nn.TransformerEncoderLayer(512, 8, 2048, batch_first=True).eval()
    return layer, torch.randn(1, 128, 512), ({1: torch.export.Dim("length", max=512)},)


MODELS = {"resnet": resnet18, "transformer": transformer_layer}


def seconds_of(action):
    """The result, and the CPU seconds of this process and its workers."""
    start = sum(os.times()[:4])
    return action(), sum(os.times()[:4]) - start


def measure(name):
    """Print what happens with one model, and return whether every target is met."""
    torch.manual_seed(0)
    model, example, named_sizes = MODELS[name]()
    imported = from_exported_program(torch.export.export(model, (example,), dynamic_shapes=named_sizes))
    passes = [getattr(relax.transform, each)() for each in PIPELINE.split(",")]
    fused, expected = tvm.transform.Sequential(passes)(imported), model(example).detach().numpy()
    met = []
    for label, module in (("imported", imported), ("fused", fused)):
        (result,), seconds = seconds_of(lambda module=module: rs.run(module, example.numpy()))
        error = np.abs(result - expected).max() / np.abs(expected).max()
        print(f"{name}, {label}: read and run in {seconds:.2f} s, within {error:.0e} of PyTorch's result")
        met.append(error < 1e-4)
    report, seconds = seconds_of(lambda: rs.validate(imported, PIPELINE, jobs=1))
    verdicts = ", ".join(f"{row} {status}" for row, tally in report.rows.items() for status in tally.verdicts)
    print(f"{name}, validate: {seconds:.0f} s; {verdicts}")
    met.append(report.exit_status == 0 and not report.total.undecided and seconds <= SECONDS_ALLOWED)
    report, seconds = seconds_of(lambda: rs.validate(fused, plant_wrong_index, jobs=1))
    print(f"{name}, one wrong index: {seconds:.0f} s; {report.summary}")
    met.append([str(each.kind) for each in report.findings] == ["differs"] and seconds <= SECONDS_ALLOWED)
    return all(met)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    met = [measure(name) for name in parser.parse_args().models]
    print(f"targets {'met' if all(met) else 'MISSED'}")
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
