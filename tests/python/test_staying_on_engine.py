"""Rewrites for the Neural Engine: each must give PyTorch's result, in one piece on the engine."""

import exporting
import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import aneroid

# Its limit of 16384 keeps the long tensors small.
OLD_CHIP = "a16"
LONG = 40_000


class Between(nn.Module):
    """`middle` between two layers that are worth the Neural Engine."""

    def __init__(self, first, middle, last):
        super().__init__()
        self.first, self.middle, self.last = first, middle, last

    def forward(self, x, *others):
        return self.last(self.middle(self.first(x), *others))


def among_convolutions(middle):
    first = nn.Sequential(nn.Conv1d(1, 128, 1), nn.ReLU(), nn.Conv1d(128, 16, 13, padding=6))
    return Between(first, middle, nn.Conv1d(16, 32, 8, stride=8))


def among_layers(middle, width=512):
    return Between(nn.Linear(512, 512), middle, nn.Linear(width, 512))


def compiled(path, model, inputs, device=""):
    """Compiles it, holds it to PyTorch on other inputs too, and returns the report."""
    report = aneroid.compile(model.eval(), inputs, path / "model.pte", device=device)
    fresh = [torch.randn_like(x) if x.is_floating_point() else x.flip(-1) for x in inputs]
    with torch.no_grad():
        wanted = model(*fresh).numpy()
    got = aneroid.Session(report.path)(*fresh)[0]
    # A few rows may lie near a tie.
    errors = np.abs(np.asarray(got) - wanted).max(-1) / np.abs(wanted).max()
    assert np.quantile(errors, 0.9) < 0.005
    return report


def assert_whole(report):
    after = report.data["after"]
    units = [segment["unit"] for program in after["programs"] for segment in program["segments"]]
    assert units.count("ane") == 1
    assert [found["rule"] for found in after["findings"] if found["severity"] != "note"] == []


def test_a_mask_that_is_subtracted_needs_no_fp32(tmp_path):
    model = among_layers(lambda x, hidden: (x - 1e30 * hidden.float()).softmax(-1) * 100)
    assert_whole(compiled(tmp_path, model, (torch.randn(2048, 512), torch.arange(512) > 400)))


def test_a_decay_to_almost_nothing_needs_no_fp32(tmp_path):
    model = among_layers(lambda x: x + x * (x[:, :2] - 20).exp()[:, 1:])
    assert_whole(compiled(tmp_path, model, (torch.randn(2048, 512),)))


LONG_OPS = {
    "activation": nn.GELU,
    "residual": lambda: lambda x: x * x.sigmoid() + torch.linspace(0, 1, LONG),
    "dilated": lambda: nn.Conv1d(16, 16, 7, padding=27, dilation=9),
    "strided": lambda: nn.Conv1d(16, 16, 10, stride=2, padding=3),
    "transposed": lambda: nn.ConvTranspose1d(16, 16, 7, stride=3, padding=2),
    "max_pool": lambda: nn.MaxPool1d(3, 2, 1),
    "avg_pool": lambda: nn.AvgPool1d(5, 1, 2, count_include_pad=False),
    "reflect": lambda: nn.ReflectionPad1d((3, 9)),
    "slice": lambda: lambda x: x[..., 7:-2:2],
    "concat": lambda: lambda x: torch.cat([x[..., 100:], x[..., :999]], -1),
    "upsample": lambda: nn.Upsample(scale_factor=2),
    "rows": lambda: Between(
        lambda x: x.mT, nn.Sequential(nn.LayerNorm(16), nn.Linear(16, 16)), lambda x: x.mT
    ),
    "channels": lambda: lambda x: x.softmax(1) + x.amax(1, keepdim=True),
    "shuffle": lambda: lambda x: x.reshape(1, 16, -1, 8).flip(-1).reshape(1, 16, -1),
    "mean": lambda: lambda x: x - x.mean(-1, keepdim=True) + x.amin((1, 2), keepdim=True),
    "softmax": lambda: lambda x: x.softmax(-1) * 1000,
    "layer_norm": lambda: with_random_weights(nn.LayerNorm(LONG)),
    "instance_norm": lambda: with_random_weights(nn.InstanceNorm1d(16, affine=True)),
    "gram": lambda: lambda x: (x / 200 @ x.mT / 200) @ x,
}


def with_random_weights(module):
    for weight in module.parameters():
        nn.init.normal_(weight)
    return module


@pytest.mark.parametrize("name", LONG_OPS)
def test_a_long_axis_is_tiled(tmp_path, name):
    torch.manual_seed(0)
    model = among_convolutions(LONG_OPS[name]())
    report = compiled(tmp_path, model, (torch.randn(1, 1, LONG),), OLD_CHIP)
    assert "tiled long axes" in report.data["speedups"][0]["done"]
    assert_whole(report)


class Experts(nn.Module):
    def __init__(self):
        super().__init__()
        self.router, self.weights = nn.Linear(512, 4), nn.Parameter(torch.randn(4, 512, 512) / 20)

    def forward(self, x):
        shares, chosen = self.router(x).softmax(-1).topk(2)
        rows = x.repeat_interleave(2, 0)[..., None]
        results = torch.bmm(self.weights[chosen.flatten()], rows).reshape(-1, 2, 512)
        return (results * shares[..., None]).sum(1)


def without_full_rows(x):
    is_low = x.repeat(1, 8) < 2
    return x * (is_low.sum(-1, keepdim=True) != is_low.shape[-1])


INTERRUPTIONS = {
    "cumsum": lambda: lambda x: x.cumsum(-1),
    "cumsum_of_rows": lambda: lambda x: x.cumsum(0),
    "count": lambda: lambda x: x * ((x > 0).sum(-1, keepdim=True) - 3 > 100),
    "long_count": lambda: without_full_rows,
    "logic": lambda: lambda x: x * ((x > 5) | (x < 4) ^ (x < -6)),
    "argmax": lambda: lambda x: x.gather(-1, x.argmax(-1, keepdim=True)) * x,
    "experts": Experts,
}


@pytest.mark.parametrize("name", INTERRUPTIONS)
def test_work_between_layers_stays_on_the_engine(tmp_path, name):
    torch.manual_seed(0)
    report = compiled(tmp_path, among_layers(INTERRUPTIONS[name]()), (torch.randn(128, 512),))
    assert report.data["speedups"][0]["after_ms"] < report.data["speedups"][0]["before_ms"]
    assert "That is forecast to save" in " ".join(str(report).split())
    assert_whole(report)


def test_rows_are_picked_by_an_input_without_leaving_the_engine(tmp_path):
    torch.manual_seed(0)
    inputs = torch.randn(3000, 512), torch.randint(-3000, 3000, (256,))
    assert_whole(compiled(tmp_path, among_layers(lambda x, rows: x[rows]), inputs))


def test_a_count_past_2048_stays_exact(tmp_path):
    model = Between(nn.Linear(64, 5001), lambda x: (x > -100).sum(-1) - 1, lambda n: n == 5000)
    x = torch.randn(256, 64)
    path = aneroid.compile(model, (x,), tmp_path / "model.pte").path
    assert aneroid.Session(path)(x)[0].all()


def test_windows_that_tile_an_image_need_no_index(tmp_path):
    def mixed(x):
        return functional.fold(
            functional.unfold(x, (2, 4), stride=(2, 4)).flip(1), 64, (2, 4), stride=(2, 4)
        )

    model = Between(nn.Conv2d(64, 64, 3, padding=1), mixed, nn.Conv2d(64, 64, 3))
    assert_whole(compiled(tmp_path, model, (torch.randn(1, 64, 64, 64),)))


class Attention(nn.Module):
    def __init__(self, heads):
        super().__init__()
        self.heads, self.projections = heads, nn.Linear(256, 768)

    def forward(self, x, is_open):
        parts = self.projections(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        return functional.scaled_dot_product_attention(*parts, is_open)


@pytest.mark.parametrize(("heads", "tokens"), [(8, 500), (2, 1501)])
def test_large_attention_is_done_in_blocks(tmp_path, heads, tokens):
    torch.manual_seed(0)
    inputs = torch.randn(1, tokens, 256), torch.rand(tokens, tokens) < 0.5
    report = compiled(tmp_path, Attention(heads), inputs)
    assert "did attention in blocks" in report.data["speedups"][0]["done"]


def test_layers_between_convolutions_keep_channels_first(tmp_path):
    torch.manual_seed(0)
    layers = nn.Sequential(
        with_random_weights(nn.LayerNorm(64)), nn.Linear(64, 96), nn.GELU(), nn.Linear(96, 64)
    )
    shift = torch.randn(48 * 64, 64)

    def middle(x):
        rows = x.flatten(2).mT
        return (rows + layers(rows + shift)).unflatten(1, (48, 64)).permute(0, 3, 1, 2)

    model = Between(nn.Conv2d(64, 64, 3, padding=1), middle, nn.Conv2d(64, 64, 3))
    model.layers = layers
    report = compiled(tmp_path, model, (torch.randn(1, 64, 48, 64),))
    assert "transpose" not in [op["type"] for op in report.data["after"]["programs"][0]["ops"]]


def test_a_large_roll_copies_once(tmp_path):
    model = Between(nn.Conv2d(64, 64, 3), lambda x: x.roll((5, -3), (2, 3)), nn.Conv2d(64, 64, 3))
    report = compiled(tmp_path, model, (torch.randn(1, 64, 140, 140),))
    assert "concat" not in [op["type"] for op in report.data["after"]["programs"][0]["ops"]]


def test_a_layer_scale_stays_in_fp16(tmp_path):
    scale = torch.full((512,), 1e-6)
    model = among_layers(lambda x: x + (x.sigmoid() * scale).mT.reshape(x.shape))
    report = compiled(tmp_path, model, (torch.randn(128, 512),))
    assert report.data["methods"][0]["fp32_ops"] == []


def test_fix_makes_the_same_rewrites_in_a_stock_export(tmp_path):
    torch.manual_seed(0)
    model, inputs = among_layers(lambda x: x.cumsum(-1)), (torch.randn(2048, 512),)
    stock = exporting.export_package(tmp_path / "stock.mlpackage", model, inputs)
    report = aneroid.fix(stock, tmp_path / "fixed.mlpackage", inputs=inputs)
    assert report.repairs == ["cpu-only-op"]
    assert_whole(report)


def test_fix_tiles_a_long_axis_of_a_stock_export(tmp_path):
    model, inputs = among_convolutions(nn.GELU()), (torch.randn(1, 1, LONG),)
    stock = exporting.export_package(tmp_path / "stock.mlpackage", model, inputs)
    report = aneroid.fix(stock, tmp_path / "fixed.mlpackage", inputs=inputs, device=OLD_CHIP)
    assert (report.repairs, report.verdict) == (["extent-limit"], "agrees")
    assert_whole(report)


def test_fix_keeps_channels_first_in_a_stock_export(tmp_path):
    rows = Between(
        lambda x: x.permute(0, 2, 3, 1), nn.Linear(8, 8), lambda x: x.permute(0, 3, 1, 2)
    )
    model = Between(nn.Conv2d(3, 8, 3, padding=1), rows, nn.Conv2d(8, 8, 3))
    inputs = (torch.randn(1, 3, 512, 512),)
    stock = exporting.export_package(tmp_path / "stock.mlpackage", model, inputs)
    report = aneroid.fix(stock, tmp_path / "fixed.mlpackage", inputs=inputs)
    assert (report.repairs, report.verdict) == (["last-axis-transpose"], "agrees")


@pytest.mark.parametrize(
    "options", [{"padding": 20}, {"padding": "same", "dilation": 2}, {"padding": 3, "stride": 2}]
)
def test_a_long_kernel_is_split_along_an_axis_that_varies(tmp_path, options):
    model = among_convolutions(nn.Conv1d(16, 16, 41, **options)).eval()
    length = torch.export.Dim.DYNAMIC(min=1000, max=16_000)
    program = torch.export.export(
        model, (torch.randn(1, 1, 12_000),), dynamic_shapes={"x": {2: length}}
    )
    report = aneroid.compile(program, None, tmp_path / "model.pte")
    assert "kernel-size" not in [found["rule"] for found in report.data["after"]["findings"]]
    for size in (1000, 1001, 16_000):
        x = torch.randn(1, 1, size)
        wanted = model(x).detach().numpy()
        got = aneroid.Session(report.path)(x)[0]
        np.testing.assert_allclose(got, wanted, atol=0.005 * np.abs(wanted).max())
