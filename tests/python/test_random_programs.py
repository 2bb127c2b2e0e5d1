"""Seeded random PyTorch programs, compiled on one example and compared with PyTorch on others.

A program is a list of steps over a pool of matrices, many of which are views of one another or of
a buffer, and some of which are written to. All values are small whole numbers or halves, so fp32 is
exact and any difference is a fault. ANEROID_SEEDS sets how many programs there are.
"""

import os
import random

import pytest
import torch
from judges import assert_steps_agree, run_with_torch
from torch import nn
from torch.nn import functional as F

import aneroid

COLUMNS = 6


def fitted(y, x):
    """A copy of something of `y` that broadcasts with `x`."""
    return y.clone() if y.shape[1] == x.shape[1] and y is x else y[:1, :1].clone()


# Each takes two matrices and a number from 1 to 3, and gives a matrix.
VIEWS = [
    lambda x, y, k: x[:, k % 2 :: k],
    lambda x, y, k: x[-1:],
    lambda x, y, k: x.t().unsqueeze(0).permute(2, 1, 0).squeeze(2),
    lambda x, y, k: x.split(k, 1)[-1],
    lambda x, y, k: x.select(1, -1).unsqueeze(1),
    lambda x, y, k: torch.einsum("ij->ji", x).t(),
    lambda x, y, k: torch.broadcast_tensors(y[:1, :1], x)[1],
    lambda x, y, k: F.dropout(x, 0.5, training=False),
    lambda x, y, k: x.contiguous(),
    lambda x, y, k: x.to(torch.float32).detach(),
]
WRITES = [
    lambda x, y, k: x.add_(fitted(y, x), alpha=k),
    lambda x, y, k: x.clamp_(-k, 2 * k),
    lambda x, y, k: x.copy_(x.flip(k % 2)),
    lambda x, y, k: x.masked_fill_(x > k, -k),
    lambda x, y, k: x.index_fill_(1, torch.tensor([0]), k),
    lambda x, y, k: x.neg_(),
]
RESULTS = [
    lambda x, y, k: x * fitted(y, x).clamp(-2, 2),
    lambda x, y, k: x % (k + 1) - x.long() % -k,
    lambda x, y, k: torch.div(x, k + 1, rounding_mode="floor"),
    lambda x, y, k: torch.cat([x, x.roll(k, 1)], 1)[:, :COLUMNS],
    lambda x, y, k: x.sort(k % 2, descending=k > 1)[0],
    lambda x, y, k: x.cumsum(k % 2).clamp(-9, 9),
    lambda x, y, k: x.gather(1, x.long() % x.shape[1]),
    lambda x, y, k: torch.where(x > y.amax(), x, x.sign()),
    lambda x, y, k: F.pad(x, (k, -1), value=0.5).tril(k),
    lambda x, y, k: x.t()[:1].t() @ y[:1].clamp(-2, 2),
    lambda x, y, k: x + x.shape[0] % k,
]


class RandomProgram(nn.Module):
    def __init__(self, seed):
        super().__init__()
        choices = random.Random(seed)
        self.steps = [
            (
                choices.choice(choices.choice([VIEWS, WRITES, RESULTS])),
                *choices.choices(range(4), k=2),
                choices.randint(1, 3),
            )
            for _ in range(choices.randint(6, 14))
        ]
        self.register_buffer("kept", torch.full((3, COLUMNS), float(seed % 2)))

    def forward(self, x):
        pool = [x + 0, self.kept, x * 2, self.kept[1:]]
        for step, first, second, number in self.steps:
            pool.append(step(pool[-1 - first], pool[-1 - second], number))
        return [value + 0 for value in pool[::2]]


@pytest.mark.parametrize("seed", range(int(os.environ.get("ANEROID_SEEDS", "40"))))
def test_a_random_program_agrees_with_pytorch(tmp_path, seed):
    torch.manual_seed(seed)
    is_dynamic = seed % 3 == 0
    example, *fresh = (
        torch.randint(-8, 9, (rows if is_dynamic else 5, COLUMNS)) / 2 for rows in (5, 9, 2, 4)
    )
    shapes = ({0: torch.export.Dim.AUTO(min=2, max=9)},) if is_dynamic else None
    release = ("ios16", "ios17", "ios18", "ios18")[seed % 4]
    path = tmp_path / "m.pte"
    aneroid.compile(
        RandomProgram(seed), example, path, precision="fp32", dynamic_shapes=shapes, os=release
    )
    session, steps = aneroid.Session(path), [[x] for x in fresh]
    expected = run_with_torch(RandomProgram(seed), steps)
    assert_steps_agree([session(*step) for step in steps], expected, tolerance=0)
