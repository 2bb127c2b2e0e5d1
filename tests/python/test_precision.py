"""What is rescaled, what stays in fp32, and what the Neural Engine's own arithmetic does."""

import pytest
import torch
from exporting import Function, export_pt2, export_pte, exported
from judges import assert_agree, run_with_executorch
from torch import nn

import aneroid

pytestmark = pytest.mark.usefixtures("in_scratch")


def wide_ops(report):
    return [op["name"] for op in report.data["methods"][0]["fp32_ops"]]


class Stream(nn.Module):
    """Blocks whose results are added up, of which the second passes fp16's range."""

    def __init__(self, norm):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(256, 256) for _ in range(3))
        self.norm = norm
        self.layers[1].weight[5] = 1500

    def forward(self, x, gain):
        for layer, factor in zip(self.layers, (gain, 1, 1), strict=True):
            x = x + layer(self.norm(x).relu() * factor)
        return self.norm(x)


def root_mean_square(x):
    return x * (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt()


@pytest.mark.parametrize("norm", [nn.LayerNorm(256), root_mean_square])
@pytest.mark.parametrize("task", ["compile", "fix"])
def test_a_stream_is_rescaled_even_where_the_example_did_not_grow(tmp_path, norm, task):
    model, x = Stream(norm), torch.randn(512, 256)
    example = (x, torch.ones(256))
    if task == "compile":
        report = aneroid.compile(model, example, "m.pte")
        assert wide_ops(report) == []
    else:
        stock = export_pte(tmp_path / "stock.pte", model, example)
        assert aneroid.verify(stock, example, expect=(model(*example),)).verdict == "disagrees"
        assert "stream-overflow" in aneroid.fix(stock, "m.pte", example).repairs
        assert aneroid.fix("m.pte", "again.pte", example).repairs == []
    for given in (example, (x, torch.full((256,), 1.2e4))):
        assert_agree(aneroid.run("m.pte", given, numerics="ane"), [model(*given)])


def test_one_large_step_among_many_sets_the_scale():
    model, x = Stream(root_mean_square), torch.randn(512, 256)
    model.layers[1].weight[5] = 0.01
    steps = [(x, torch.full((256,), 1.2e4 if step == 5 else 1.0 + step)) for step in range(10)]
    source = export_pt2("m.pt2", model, steps[0])
    report = aneroid.compile(source, steps, "m.pte")
    assert report.verdict == "agrees"
    assert report.data["methods"][0]["rescaled_ops"] > 0
    assert aneroid.compile(source, steps[:5] * 2, "m.pte").data["methods"][0]["rescaled_ops"] == 0


def test_a_sum_past_the_engines_limit_counts_by_default():
    layer, x = nn.Conv2d(256, 256, 1, bias=False), (torch.rand(1, 256, 64, 64) * 300,)
    layer.weight.fill_(1)
    program = exported(layer, x)
    aneroid.compile(program, None, "m.pte", run=False)
    assert aneroid.verify("m.pte", x, against=program, numerics="declared")
    assert aneroid.verify("m.pte", x, against=program).cause["kind"] == "neural-engine-quirk"
    assert aneroid.compile(program, x, "m.pte").verdict == "agrees"


def test_a_tiny_constant_is_folded():
    first, second = nn.Linear(64, 64), nn.Linear(64, 64, bias=False)
    model = nn.Sequential(first, Function(lambda x: x * 3e-7), second, Function(lambda x: x * 4e6))
    x = (torch.randn(8, 64),)
    assert wide_ops(aneroid.compile(model, x, "m.pte")) == []
    assert_agree(run_with_executorch("m.pte", [x])[0], [model(*x)], 0.002)


def test_activations_near_zero_are_written_with_tanh():
    model = nn.Sequential(nn.Conv2d(128, 128, 3, bias=False), nn.SiLU())
    x = (torch.randn(1, 128, 64, 64) * 0.02,)
    report = aneroid.compile(model, x, "m.pte")
    assert (report.data["methods"][0]["spelled_activations"], wide_ops(report)) == (1, [])
    assert_agree(aneroid.run("m.pte", x, numerics="ane"), [model(*x)], 0.02)


def test_only_the_ops_that_need_it_go_to_fp32():
    def function(x, y):
        return (x + 2000) - 1999.5, *((y * k).exp().sum(0).log() for k in (0.5, 0.7, 1))

    given = (torch.randn(8, 8), torch.randn(8, 8))
    report = aneroid.compile(Function(function), given, "m.pte")
    assert wide_ops(report) == ["add", "sub"]
    assert_agree(aneroid.run("m.pte", given), function(*given))


class Clock(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(24))
        self.register_buffer("rates", 100 ** -torch.linspace(0, 1, 32))

    def forward(self, x, time):
        return self.total.add_(x) + 0, (time * self.rates).sin(), time + 7


def test_counters_sums_and_phases_stay_exact_far_past_the_example():
    model, x = Clock(), torch.rand(24)
    aneroid.compile(model, (x, torch.zeros(1)), "m.pte")
    session, ours, theirs = aneroid.Session("m.pte"), torch.zeros(1), torch.zeros(1)
    for _ in range(3000):
        (*got, ours), (*wanted, theirs) = session(x, ours), model(x, theirs)
    assert ours == theirs.numpy()
    assert_agree(got, wanted, 0.002)


class Counting(nn.Module):
    def __init__(self, update):
        super().__init__()
        self.update = update
        self.register_buffer("n", torch.zeros(2))

    def forward(self, x):
        return self.n.copy_(self.update(self.n, x)) + 0


@pytest.mark.parametrize(
    "update",
    [
        lambda n, _: (n + 1) % 16000,
        lambda n, x: torch.where(x > 0, n + 1, 0).clamp(max=1e4),
        lambda n, _: torch.stack([n[0] + 1, n[1] + 2]),
        lambda n, x: n + x + x,
        lambda n, x: n * 0.9995 + x * 0.0005,
    ],
)
def test_a_total_stays_exact_however_it_is_updated(update):
    model, x = Counting(update), torch.tensor([0.5, 0.7])
    aneroid.compile(model, (x,), "m.pte")
    session = aneroid.Session("m.pte")
    for _ in range(3000):
        got, wanted = session(x), model(x)
    assert_agree(got, [wanted], 0.001)


def test_angles_from_an_outer_product_stay_exact():
    rates = 100 ** -torch.linspace(0, 1, 16)
    model = Function(lambda positions: torch.einsum("i,j->ij", positions.float(), rates).sin())
    aneroid.compile(model, (torch.arange(8),), "m.pte")
    late = torch.arange(8) + 3001
    assert_agree(aneroid.run("m.pte", (late,)), [model(late)], 0.002)


def test_integers_that_join_a_large_stream_keep_their_size():
    model, given = Function(lambda a, b: a @ b + 0.5), torch.randint(50, 99, (2, 8, 8)).unbind()
    aneroid.compile(model, given, "m.pte")
    assert_agree(aneroid.run("m.pte", given), [model(*given)], 0.001)
