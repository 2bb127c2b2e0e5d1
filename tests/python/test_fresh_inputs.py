"""Compiled programs on inputs that the compiler never saw, judged by PyTorch."""

import copy

import numpy as np
import pytest
import torch
from exporting import Function, export_pt2, exported
from judges import assert_agree, assert_steps_agree, run_with_executorch, run_with_torch
from torch import nn
from torch.export import Dim

import aneroid

EXAMPLE = torch.tensor([[0.5, 1.0, 1.5], [2.0, 2.5, 3.0], [1.0, 0.25, 2.0]])
FRESH = torch.tensor([[7.0, 6.0, 9.0], [0.0, 1.0, 8.0], [-2.0, 14.0, 0.0]])


def require_right(path, model, example, steps, tolerance=0.01, **options):
    module = model if isinstance(model, nn.Module) else Function(model)
    expected = run_with_torch(copy.deepcopy(module), steps)
    session = aneroid.Session(aneroid.compile(module.eval(), example, path, **options).path)
    assert_steps_agree([session(*step) for step in steps], expected, tolerance)


def written_through(view):
    def function(x):
        y = x + 1
        view(y).mul_(3)
        return y

    return function


def read_after_a_write(view):
    def function(x):
        y = x + 1
        seen = view(y)
        y.neg_()
        return seen + 0

    return function


VIEWS = {
    "diagonal einsum": lambda y: torch.einsum("jj->j", y),
    "transposing einsum": lambda y: torch.einsum("...j->j...", y)[1],
    "summing einsum": lambda y: torch.einsum("ij->j", y),
    "broadcast": lambda y: torch.broadcast_tensors(torch.ones(3), y)[1][0],
    "grid": lambda y: torch.meshgrid(y[0], y[:, 1], indexing="ij")[1][0],
    "row of an expansion": lambda y: y[0].expand(4, 3)[1],
    "window": lambda y: y.unfold(1, 2, 1)[:, 0],
    "dropout": lambda y: nn.functional.dropout(y, 0.5, training=False)[1:],
    "every other": lambda y: y[:, ::2],
    "nothing": lambda y: y[2:1],
}


@pytest.mark.parametrize("use", [written_through, read_after_a_write])
@pytest.mark.parametrize("name", VIEWS)
def test_views_share_their_memory(tmp_path, name, use):
    require_right(tmp_path / "m.pte", use(VIEWS[name]), EXAMPLE, [[FRESH]], os="ios16")


def test_an_element_that_a_view_shows_twice_changes_in_both_places(tmp_path):
    def function(x):
        twice = (x + 1).expand(2, 3, 3)
        twice[torch.tensor([0])] = 0.5
        return twice + x

    require_right(tmp_path / "m.pte", function, EXAMPLE, [[FRESH]])


class Overlapping(nn.Module):
    def __init__(self, first, second):
        super().__init__()
        memory = torch.arange(18.0).view(6, 3)
        self.register_buffer("written", first(memory))
        self.register_buffer("read", second(memory))

    def forward(self, x):
        self.written.add_(x[0, 0])
        return self.read * 1


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize(
    "parts",
    [
        (lambda m: m[2], lambda m: m),
        (lambda m: m, lambda m: m[:, 1]),
        (lambda m: m[1:4], lambda m: m[3:].t()),
        (lambda m: m[:2], lambda m: m[2:]),
    ],
    ids=["row of the whole", "column of the whole", "partly", "apart"],
)
def test_buffers_over_one_memory(tmp_path, parts, saved):
    model = Overlapping(*parts)
    source = export_pt2(tmp_path / "m.pt2", model, [EXAMPLE]) if saved else model
    session = aneroid.Session(aneroid.compile(source, EXAMPLE, tmp_path / "m.pte").path)
    steps = [[FRESH], [EXAMPLE]]
    assert_steps_agree([session(*s) for s in steps], run_with_torch(Overlapping(*parts), steps))


GUARDS = {
    "floor": lambda x: x.abs().clamp(min=1e-12).log(),
    "epsilon": lambda x: (x * x + 1e-9).log2(),
    "ceiling": lambda x: torch.logit(x.sigmoid().clamp(1e-4, 1 - 1e-4)),
    "quotient": lambda x: (1 / (x.relu() + 1e-7)).log(),
    "empty row": lambda x: x.masked_fill(x > 5, -torch.inf).softmax(1).nan_to_num(0.0),
    "bfloat16": lambda x: (x * 37.3).bfloat16().float() - x * 37.3,
}


@pytest.mark.parametrize("name", GUARDS)
def test_a_guard_still_guards(tmp_path, name):
    precision = "fp32" if name == "bfloat16" else "fp16"
    require_right(tmp_path / "m.pte", GUARDS[name], EXAMPLE, [[FRESH]], precision=precision)


def test_the_epsilon_of_a_norm_is_no_reason_for_fp32(tmp_path):
    model = Function(lambda x: nn.functional.normalize(x) + x / x.sum(1, True).clamp(min=1e-9))
    report = aneroid.compile(model, EXAMPLE, tmp_path / "m.pte")
    assert report.data["methods"][0]["fp32_ops"] == []


@pytest.mark.parametrize("modulus", [7, 1021, 65521, 1_000_003, 2**30 - 35])
def test_a_hash_does_not_overflow(tmp_path, modulus):
    def hashed(t):
        return (t[2:] * 1_000_000_007 + t[1:-1] * t[:-2] - 50257 * t[:-2]) % modulus

    tokens = torch.tensor([151_000, 49_999, -3, 2**21, 77, 128_255])
    require_right(tmp_path / "m.pte", hashed, torch.arange(6), [[tokens]])


def test_remainders_have_the_sign_of_the_divisor(tmp_path):
    def remainders(x, y):
        return x % y, x.float() % y, x % -4, x.fmod(y), x.to(torch.int8).long(), x & 6

    step = torch.tensor([-7, 7, -8, 300]), torch.tensor([2, -2, 4, -7])
    require_right(tmp_path / "m.pte", remainders, (step[0].abs(), step[1].abs()), [step])


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch.arange(20.0)[x.shape[0] :] + x.sum(),
        lambda x: torch.ones(x.shape[0] % 5 + 2) * x.sum(),
        lambda x: x.sort(0)[0],
    ],
    ids=["shrinking", "periodic", "sorted"],
)
def test_every_size_fits(tmp_path, function, saved):
    example = [torch.arange(10.0)]
    shapes = {"inputs": ({0: Dim.AUTO(min=2, max=10)},)}
    program = exported(function, example, dynamic_shapes=shapes)
    torch.export.save(program, tmp_path / "m.pt2")
    aneroid.compile(tmp_path / "m.pt2" if saved else program, tuple(example), tmp_path / "m.pte")
    steps = [[torch.arange(float(n)).flip(0)] for n in (2, 4, 9)]
    expected = run_with_torch(function, steps)
    assert_steps_agree(run_with_executorch(tmp_path / "m.pte", steps), expected)


@pytest.mark.parametrize("saved", [False, True])
def test_a_branch_on_a_size_is_taken_only_for_its_sizes(tmp_path, saved):
    def padded_to_even(x):
        return (nn.functional.pad(x, (0, 1)) if x.shape[0] % 2 else x).mean()

    def compiled(most, **options):
        shapes = {"inputs": ({0: Dim.AUTO(min=2, max=most)},)}
        program = exported(padded_to_even, [torch.ones(6)], dynamic_shapes=shapes)
        torch.export.save(program, tmp_path / "m.pt2")
        source = tmp_path / "m.pt2" if saved else program
        return aneroid.compile(source, None, tmp_path / "m.pte", **options)

    path = compiled(20).path
    assert aneroid.run(path, torch.ones(14))[0] == 1
    with pytest.raises(aneroid.Error, match=r"has the shape \[7\]"):
        aneroid.run(path, torch.ones(7))
    (condition,) = compiled(1000).data["methods"][0]["size_conditions"]
    assert "inputs_0.size(0) % 2" in condition
    with pytest.raises(aneroid.Error, match="shape 2 of those listed"):
        compiled(20, enumerated_shapes={"inputs_0": [[4], [5]]})


def test_a_size_of_one_is_refused_where_it_would_change_the_graph(tmp_path):
    shapes = {"inputs": ({0: Dim("n", min=2, max=8)},)}
    model = Function(lambda x: x.squeeze().sum(0))
    aneroid.compile(model, EXAMPLE, tmp_path / "m.pte", dynamic_shapes=shapes)
    with pytest.raises(aneroid.Error, match="2 to 8"):
        aneroid.run(tmp_path / "m.pte", EXAMPLE[:1])


def test_a_dynamic_input_that_is_only_written_to(tmp_path):
    rows = Dim("rows", max=8)
    model = Function(lambda x, target: target.copy_(x) * 2)
    shapes = {"inputs": ({0: rows}, {0: rows})}
    steps = [[FRESH[:2], torch.zeros(2, 3)]]
    require_right(tmp_path / "m.pte", model, (EXAMPLE, FRESH), steps, dynamic_shapes=shapes)


def test_one_example_for_two_inputs(tmp_path):
    def difference(a, b):
        return a - 2 * b

    require_right(tmp_path / "m.pte", difference, (EXAMPLE, EXAMPLE), [[FRESH, EXAMPLE]])
    program = exported(difference, (EXAMPLE, EXAMPLE))
    with pytest.raises(aneroid.Error, match="one example tensor"):
        aneroid.compile(program, None, tmp_path / "m.pte")
    torch.export.save(program, tmp_path / "m.pt2")
    assert "never reads" in str(aneroid.compile(tmp_path / "m.pt2", None, tmp_path / "m.pte"))


def test_a_baked_in_number_cannot_change(tmp_path):
    model = Function(lambda x, k: x * k)
    with pytest.raises(aneroid.Error, match="fixed it at 2"):
        aneroid.compile(model, [(EXAMPLE, 2), (EXAMPLE, 3)], tmp_path / "m.pte")
    aneroid.compile(model, (EXAMPLE, 2), tmp_path / "m.pte")
    assert_agree(aneroid.run(tmp_path / "m.pte", (FRESH, 2)), [FRESH * 2])
    with pytest.raises(aneroid.Error, match="fixed it at 2"):
        aneroid.run(tmp_path / "m.pte", (FRESH, 3))


def test_examples_are_matched_by_key_and_not_by_order(tmp_path):
    class Scaled(nn.Module):
        def forward(self, small, large):
            return small + large * large / 1e6

    small, large = EXAMPLE, EXAMPLE * 1000
    np.savez(tmp_path / "numbered.npz", input_1=large, input_0=small)
    np.savez(tmp_path / "named.npz", large=large, small=small)
    program = exported(Scaled(), (small, large))
    for source in (program, Scaled()):
        for example in (tmp_path / "numbered.npz", tmp_path / "named.npz"):
            aneroid.compile(source, example, tmp_path / "m.pte")
            given = aneroid.run(tmp_path / "m.pte", {"small": small, "large": large})
            assert_agree(given, [Scaled()(small, large)])


def test_a_lone_array_may_be_a_npy(tmp_path):
    np.save(tmp_path / "x.npy", EXAMPLE)
    report = aneroid.compile(Function(torch.sin), tmp_path / "x.npy", tmp_path / "m.pte")
    assert_agree(aneroid.run(report.path, FRESH), [FRESH.sin()])


def test_channels_last(tmp_path):
    model = nn.Conv2d(3, 2, 2)
    image = torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last)
    assert "channels last" in str(aneroid.compile(model, image, tmp_path / "m.pte"))
    assert_agree(run_with_executorch(tmp_path / "m.pte", [[image]])[0], [model(image)])
    assert_agree(aneroid.run(tmp_path / "m.pte", image), [model(image)])


def test_groups_that_do_not_divide_a_row_lose_no_more(tmp_path):
    model = nn.Linear(100, 64, bias=False)
    model.weight.data[:, 0] = 20
    x = torch.randn(4, 100)
    x[:, :25] = 0
    report = aneroid.compile(model, x, tmp_path / "m.pte", weights="int4-g32")
    assert_agree(aneroid.run(report.path, x), [model(x)], 0.2)
