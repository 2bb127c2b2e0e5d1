"""Attention that is spelt out runs as one kernel. PyTorch says what each spelling must give."""

import pytest
import torch
from exporting import Function

import aneroid

pytestmark = pytest.mark.usefixtures("in_scratch")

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
