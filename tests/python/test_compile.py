"""`compile` on whole programs, judged by PyTorch, ExecuTorch's runtime and coremltools."""

import copy
import zipfile

import pytest
import torch
from exporting import Function, command, command_json, export_pt2, exported, save_arrays
from judges import (
    assert_agree,
    assert_steps_agree,
    load_with_coremltools,
    run_with_executorch,
    run_with_torch,
)
from torch import nn
from torch.nn import functional as F
from torchao.quantization import (
    Int8DynamicActivationIntxWeightConfig,
    IntxWeightOnlyConfig,
    PerAxis,
    PerGroup,
    quantize_,
)

import aneroid


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def faults(report):
    return [f.rule for f in report.findings if f.effect != "slow" and f.severity != "note"]


def judged(path, model, steps, tolerance=0.01):
    load_with_coremltools(path)
    expected = run_with_torch(copy.deepcopy(model), steps)
    # ExecuTorch gives the inputs that a method updates before its results.
    outputs = [step[-len(expected[0]) :] for step in run_with_executorch(path, steps)]
    assert_steps_agree(outputs, expected, tolerance)


def compiled(folder, model, steps, *, decompose=False, dynamic_shapes=None, flags=()):
    """Goes through a .pt2 and the command, and has the judges look at the result."""
    module = model.eval() if isinstance(model, nn.Module) else Function(model)
    example = [x.clone() if torch.is_tensor(x) else x for x in steps[0]]
    program = exported(copy.deepcopy(module), example, dynamic_shapes=dynamic_shapes)
    torch.export.save(program.run_decompositions() if decompose else program, folder / "m.pt2")
    plain = [[x.float() if x.dtype == torch.bfloat16 else x for x in step] for step in steps]
    inputs = [save_arrays(folder / f"in{i}.npz", "input", step) for i, step in enumerate(plain)]
    report = command_json(
        "compile", folder / "m.pt2", "-o", folder / "m.pte", "--inputs", *inputs, *flags
    )
    assert not faults(aneroid.check(folder / "m.pte"))
    judged(folder / "m.pte", module, steps)
    return report


def write_through_views(x):
    y = x.clone()
    y[1] += 1
    y.t()[0].mul_(2)
    y[:, 1::2] = -x[:, ::2]
    y.diagonal().zero_()
    y.view(-1)[3:5].fill_(7)
    y.chunk(2)[1].neg_()
    y.t().reshape(-1).add_(100)  # A copy, so it changes nothing.
    return y


def update_input(x):
    x.add_(1)
    return x * 2


def high_ranks(x):
    y = x.view(2, 2, 3, 2, 2, 3, 2).permute(6, 4, 2, 0, 5, 3, 1)
    z = (y * y[:, :1, :, :1, :, :1]).softmax(2).flip(1, 4) @ y.mT
    return torch.cat([z, z.sum(3, keepdim=True)], 3).amax((0, 4)), y[..., 1]


def rotate(x, position):
    angles = position.float()[:, None] * 10000 ** -(torch.arange(8) / 8)
    return x * angles.cos()


def masked_attention(x, keep):
    scores = x @ x.mT + (1 - keep.float()[:, None]) * torch.finfo(torch.float32).min
    return scores.softmax(-1) @ x


def random(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


PROGRAMS = {
    "views": (write_through_views, [random(4, 4)]),
    "updated input": (update_input, [random(3)]),
    "high ranks": (high_ranks, [random(288)]),
    "high-rank input": (lambda x: x.sum(2), [random(2, 2, 3, 2, 2, 2)]),
    "repeated and unused": (lambda x, _: (x, x, torch.ones(2)), [random(3), random(2)]),
    "scalars": (lambda x, y: (x * y, y > 0), [random(3), random()]),
    "small integers": (lambda x: (x + 100, x.float()), [torch.tensor([100, -5], dtype=torch.int8)]),
    "bfloat16": (lambda x: x * 2, [random(5).bfloat16()]),
    "large positions": (rotate, [random(2, 8), torch.tensor([4097, 30001])]),
    "padding mask": (masked_attention, [random(1, 4, 8), torch.tensor([[1, 1, 1, 0]])]),
    "grouped queries": (
        lambda q, k: F.scaled_dot_product_attention(q, k, k, is_causal=True, enable_gqa=True),
        [random(1, 6, 5, 8), random(1, 2, 5, 8)],
    ),
    "rms norm": (nn.RMSNorm(16, eps=1e-6), [random(3, 16) * torch.tensor([[0], [1], [9000]])]),
    "overflow": (lambda x: (x * 1000) ** 2 / 1e6, [random(8)]),
    "rounding": (lambda x: (x * 1000).floor().long(), [random(64)]),
    "cond": (lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)), [random(4)]),
    "conv and norm": (
        nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU()),
        [random(1, 3, 8, 8)],
    ),
    "lstm": (nn.LSTM(4, 6, 2, bidirectional=True, proj_size=3), [random(3, 2, 4)]),
    "gru": (nn.GRU(4, 6, batch_first=True), [random(2, 3, 4)]),
    "transformer": (nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), [random(1, 5, 16)]),
}


@pytest.mark.parametrize("decompose", [False, True], ids=["as exported", "decomposed"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_program(tmp_path, name, decompose):
    model, inputs = PROGRAMS[name]
    compiled(tmp_path, model, [inputs], decompose=decompose)


class Accumulator(nn.Module):
    def __init__(self, initial):
        super().__init__()
        self.register_buffer("total", initial)

    def forward(self, x):
        self.total[1:] += x
        return self.total * 1


@pytest.mark.parametrize("decompose", [False, True])
@pytest.mark.parametrize(
    ("initial", "kernels"),
    [
        (torch.zeros(2, 32), []),
        (torch.ones(2, 32), ["aten::copy_"]),
        (torch.zeros(2, 3), ["aten::copy_"]),
    ],
    ids=["as state", "first value", "narrow"],
)
def test_buffers_keep_their_values(tmp_path, initial, kernels, decompose):
    steps = [[torch.randn(initial.shape[1])] for _ in range(3)]
    assert (
        compiled(tmp_path, Accumulator(initial), steps, decompose=decompose)["kernels"] == kernels
    )


@pytest.mark.parametrize("decompose", [False, True])
def test_dynamic_shapes(tmp_path, decompose):
    def function(x):
        heads = x.view(x.shape[0], 2, 4).transpose(0, 1)
        mixed = F.scaled_dot_product_attention(heads, heads, heads, is_causal=True)
        return torch.cat([mixed, mixed], 1).flatten(1), x[1:] * torch.arange(x.shape[0] - 1)[
            :, None
        ]

    shapes = {"inputs": ({0: torch.export.Dim("n", min=3, max=9)},)}
    steps = [[torch.randn(n, 8)] for n in (4, 9, 3)]
    compiled(tmp_path, function, steps, dynamic_shapes=shapes, decompose=decompose)


def test_enumerated_shapes(tmp_path):
    shapes = ({0: torch.export.Dim("n", max=8)},)
    steps = [[torch.randn(n, 4)] for n in (2, 8)]
    compiled(
        tmp_path, nn.Linear(4, 4), steps, dynamic_shapes=shapes, flags=["--shapes", "input=2x4,8x4"]
    )
    with pytest.raises(aneroid.Error, match=r"\[3, 4\]"):
        aneroid.run(tmp_path / "m.pte", torch.randn(3, 4))


@pytest.mark.parametrize("os", ["ios15", "ios16", "ios17", "ios26"])
def test_the_minimum_os_is_met(tmp_path, os):
    model = nn.Sequential(
        nn.Embedding(9, 8),
        nn.LayerNorm(8),
        nn.GELU(),
        nn.Linear(8, 32),
        Accumulator(torch.zeros(3, 32)),
    )
    compiled(tmp_path, model, [[torch.tensor([0, 8])]] * 2, flags=["--os", os])
    assert not faults(aneroid.check(tmp_path / "m.pte", os=os))


@pytest.mark.parametrize(
    ("scheme", "bits", "error"),
    [("int8", 8, 0.01), ("int4", 4, 0.15), ("int4-g32", 4.5, 0.15), ("palette4", 4, 0.15)],
)
def test_weights_shrink_and_tables_are_spared(tmp_path, scheme, bits, error):
    model = nn.Sequential(nn.Embedding(16, 2048), nn.Linear(2048, 1024, bias=False))
    tokens = (torch.arange(4),)
    report = aneroid.compile(model, tokens, tmp_path / "m.pte", weights=scheme)
    (method,) = report.data["methods"]
    assert method["quantized_weights"] == 1
    assert 0 < method["quantization_error"] < error
    assert report.path.stat().st_size < 2048 * (1024 * bits / 8 + 16 * 2) + 20_000
    judged(report.path, model, [tokens], error)


@pytest.mark.parametrize(
    "config",
    [
        IntxWeightOnlyConfig(torch.int4, PerAxis(0)),
        IntxWeightOnlyConfig(torch.int8, PerGroup(32)),
        Int8DynamicActivationIntxWeightConfig(torch.int4, PerAxis(0)),
    ],
)
def test_torchao(tmp_path, config):
    model, x = nn.Sequential(nn.Linear(64, 64)), (torch.randn(2, 64),)
    quantize_(model, config)
    judged(aneroid.compile(model, x, tmp_path / "m.pte").path, model, [x])


def test_methods_share_weights(tmp_path):
    model = nn.Linear(256, 256)
    inputs = {"prefill": torch.randn(8, 256), "decode": torch.randn(1, 256)}
    sources = [export_pt2(tmp_path / f"{name}.pt2", model, [x]) for name, x in inputs.items()]
    steps = [save_arrays(tmp_path / f"{name}.npz", "input", [x]) for name, x in inputs.items()]
    command("compile", *sources, "-o", tmp_path / "m.pte", "--inputs", *steps)
    assert (tmp_path / "m.pte").stat().st_size < 1.2 * 256 * 256 * 2
    load_with_coremltools(tmp_path / "m.pte")
    for name, x in inputs.items():
        assert_agree(run_with_executorch(tmp_path / "m.pte", [[x]], name)[0], [model(x)])


def test_a_faint_value_needs_fp32_only_where_it_matters(tmp_path):
    def product_dtypes(function):
        x = torch.randn(64, 256) * 100
        report = aneroid.compile(exported(function, [x]), (x,), tmp_path / "m.pte")
        return {
            op["output_type"].partition("[")[0]
            for op in aneroid.check(report.path).programs[0]["ops"]
            if op["type"] == "mul"
        }

    assert product_dtypes(lambda x: F.rms_norm(x, [256], eps=1e-5)) == {"fp16"}
    assert "fp32" in product_dtypes(lambda x: (x * 1e-4).sin() * 1e-4)


def test_an_input_is_not_rounded_twice(tmp_path):
    x = torch.tensor([3.9999, -3.9999, 2.0001, 0.5001])
    program = exported(lambda x: [x.trunc(), x.floor(), x.ceil(), x.round()], [x])
    path = aneroid.compile(program, None, tmp_path / "m.pte").path
    assert aneroid.verify(path, (x,), against=program, tolerance=0)


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_indices_past_the_last_offset_go_where_pytorch_puts_them(tmp_path, mode):
    model = nn.EmbeddingBag(10, 5, mode=mode, include_last_offset=True)
    compiled(tmp_path, model, [(torch.arange(8), torch.tensor([0, 2, 4]))])


def test_grouped_weights_that_were_asked_for_stay_compressed(tmp_path):
    program = exported(nn.Linear(512, 2048), [torch.randn(128, 512)])
    path = aneroid.compile(program, None, tmp_path / "m.pte", weights="int4-g32").path
    assert path.stat().st_size < 512 * 2048


def test_complex_ops_are_listed_with_the_other_unsupported_ones(tmp_path):
    path = export_pt2(
        tmp_path / "m.pt2", lambda x: (x * 1j).tan().abs().nextafter(x), [torch.randn(4)]
    )
    message = command("compile", path, "-o", tmp_path / "m.pte", exits=2).stderr
    assert "aten::nextafter at" in message
    assert "complex::tan at" in message


def test_fix_is_not_promised_where_nothing_can_move(tmp_path):
    program = exported(nn.Sequential(nn.Linear(512, 2048), nn.GELU()), [torch.randn(128, 512)])
    path = aneroid.compile(program, None, tmp_path / "m.pte", precision="fp32").path
    findings = command_json("check", path)["findings"]
    assert [f["repair"] for f in findings if f["rule"] == "fp32-ops"] == [None]


def test_a_package(tmp_path):
    model, x = nn.Sequential(nn.Linear(8, 32), Accumulator(torch.zeros(2, 32))), torch.randn(8)
    report = aneroid.compile(copy.deepcopy(model), [(x,), (x,)], tmp_path / "M.mlpackage")
    load_with_coremltools(report.path)
    session = aneroid.Session(report.path)
    assert_steps_agree([session(x), session(x)], run_with_torch(model, [(x,), (x,)]))


def test_every_op_without_a_lowering_is_listed_with_its_line(tmp_path):
    def function(x):
        y = torch.igamma(x, x)
        return torch.nextafter(y + 1, x)

    path = export_pt2(tmp_path / "m.pt2", function, [torch.randn(3)])
    error = command("compile", path, "-o", tmp_path / "m.pte", exits=2).stderr
    assert "2 ops cannot be lowered" in error
    assert "aten::igamma at" in error
    assert "aten::nextafter at" in error
    assert [file.name for file in tmp_path.iterdir()] == ["m.pt2"]


def test_findings_have_the_line_of_pytorch(tmp_path):
    class Wide(nn.Module):
        def forward(self, x):
            return x.repeat(1, 70000).relu()

    path = export_pt2(tmp_path / "m.pt2", Wide(), [torch.randn(4, 1)])
    command("compile", path, "-o", tmp_path / "m.pte")
    for model, file in ((path, __file__), (tmp_path / "m.pte", "test_compile.py")):
        source = next(f.source for f in aneroid.check(model).findings if f.rule == "extent-limit")
        assert (source.file, source.line) == (file, Wide.forward.__code__.co_firstlineno + 1)


def test_a_model_that_disagrees_is_not_written(tmp_path):
    with pytest.raises(aneroid.Mismatch, match="output_0 differs"):
        aneroid.compile(Function(lambda x: x * x), (torch.tensor([70000]),), tmp_path / "m.pte")
    assert not list(tmp_path.iterdir())


def test_pickles_are_refused_with_the_way_forward(tmp_path):
    torch.save(nn.Linear(2, 2), tmp_path / "saved.pt2")
    assert "torch.export.save" in command("inspect", tmp_path / "saved.pt2", exits=2).stderr
    path = export_pt2(tmp_path / "m.pt2", nn.Linear(2, 2), [torch.randn(2)])
    with zipfile.ZipFile(path) as new, zipfile.ZipFile(tmp_path / "old.pt2", "w") as old:
        for name in new.namelist():
            if not name.endswith("_config.json"):
                old.writestr(name, new.read(name))
    assert "save it again" in command("check", tmp_path / "old.pt2", exits=2).stderr
