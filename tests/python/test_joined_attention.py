"""Attention that is spelt out runs as one kernel. PyTorch says what each spelling must give."""

import subprocess
import sys

import coremltools as ct
import numpy as np
import pytest
import torch
from exporting import COMMAND, Function, export_package, save_arrays
from torch.nn import functional as F

import aneroid

pytestmark = pytest.mark.usefixtures("in_scratch")

# Before iOS 18 there is no op for attention, so coremltools spells it out.
OLD_AND_WIDE = {
    "minimum_deployment_target": ct.target.iOS17,
    "compute_precision": ct.precision.FLOAT32,
}
PEAK_OF_COMMAND = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
SPELLINGS = {
    "plain": lambda q, k, v, _: (q @ k.mT).softmax(-1) @ v,
    "scaled": lambda q, k, v, _: (q @ k.mT * 0.3).softmax(3) @ v,
    "divided and masked": lambda q, k, v, mask: (q @ k.mT / 3 + mask).softmax(-1) @ v,
    "masked and then scaled": lambda q, k, v, mask: ((q @ k.mT + mask) * 0.3).softmax(-1) @ v,
    "capped": lambda q, k, v, _: (q @ k.mT).tanh().softmax(-1) @ v,
    "along the targets": lambda q, k, v, _: (q @ k.mT).softmax(-2) @ v,
}


@pytest.mark.parametrize("heads", [1, 3])
@pytest.mark.parametrize("name", SPELLINGS)
def test_each_spelling_gives_what_pytorch_does(name, heads):
    shapes = [(2, 3, 53, 8), (2, heads, 37, 8), (2, heads, 37, 20), (2, 1, 1, 37)]
    model, inputs = Function(SPELLINGS[name]), tuple(torch.randn(shape) for shape in shapes)
    aneroid.compile(model, inputs, "m.pte", precision="fp32", run=False)
    (given,) = aneroid.Session("m.pte")(*inputs)
    torch.testing.assert_close(torch.tensor(given), model(*inputs), rtol=1e-5, atol=1e-5)


def test_the_scores_of_a_converted_model_are_never_stored_whole():
    def attend(*inputs):
        return F.scaled_dot_product_attention(*(x.transpose(1, 2) for x in inputs))

    inputs = tuple(torch.randn(1, 2048, 16, 4) for _ in range(3))
    export_package("m.mlpackage", Function(attend), inputs, **OLD_AND_WIDE)
    save_arrays("in.npz", "input", inputs)
    words = [COMMAND, "run", "m.mlpackage", "--inputs", "in.npz", "--outputs", "out.npy"]
    # A small parent, since a child's peak starts from its parent's size.
    peak = subprocess.check_output([sys.executable, "-c", PEAK_OF_COMMAND, *words])
    scores = 16 * 2048 * 2048 * 4
    assert int(peak) * (1 if sys.platform == "darwin" else 1024) < scores / 2
    torch.testing.assert_close(torch.tensor(np.load("out.npy")), attend(*inputs))
