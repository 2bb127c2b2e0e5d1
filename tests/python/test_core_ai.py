"""The .aimodel writer, with Apple's own compiler and runtime as the judge."""

import asyncio
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from checkpoints import VOCABULARY, language_model, text_encoder
from coreai.authoring import AIModelAsset
from coreai.runtime import NDArray
from exporting import Function, command, export_pt2, exported, file_names, save_arrays
from torch import nn
from torch.nn import functional as F

import aneroid
from aneroid.export import export


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def as_an_app(path, calls):
    """Makes each call of (function, inputs) in Apple's runtime alone, with one set of states."""

    async def run():
        results, states = [], {}
        async with AIModelAsset.load(Path(path)).executable() as model:
            for name, inputs in calls:
                function = model.load_function(name)
                desc = function.desc
                for state in desc.state_names:
                    kind = desc.state_descriptor(state)
                    states.setdefault(state, NDArray(np.zeros(kind.shape, kind.dtype)))
                given = {
                    key: NDArray(x.numpy().astype(desc.input_descriptor(key).dtype))
                    for key, x in zip(desc.input_names, inputs, strict=True)
                }
                outputs = await function(given, {key: states[key] for key in desc.state_names})
                results.append([outputs[key].numpy().copy() for key in desc.output_names])
        return results

    return asyncio.run(run())


def assert_as_pytorch(given, wanted, tolerance):
    wanted = wanted if isinstance(wanted, tuple | list) else [wanted]
    for got, want in zip(given, wanted, strict=True):
        want = want.float().numpy()
        np.testing.assert_allclose(got.reshape(want.shape), want, 0, tolerance * abs(want).max())


def size_of(path):
    return sum(file.stat().st_size for file in Path(path).rglob("*") if file.is_file())


class Layers(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(
            [
                nn.Conv2d(4, 6, 3, stride=2, padding=(1, 2), dilation=(1, 2), groups=2),
                nn.ConvTranspose2d(4, 6, 3, stride=2, padding=1, output_padding=1, groups=2),
                nn.Sequential(nn.Flatten(2), nn.Conv1d(4, 3, 5, padding=2), nn.AvgPool1d(3, 2, 1)),
                nn.Sequential(nn.Unflatten(1, (1, 4)), nn.Conv3d(1, 2, 2), nn.MaxPool3d(2)),
                nn.MaxPool2d(3, 2, 1),
                nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False),
                nn.Upsample(scale_factor=2),
                nn.Upsample(scale_factor=2, mode="bilinear"),
                nn.Upsample(scale_factor=3, mode="bilinear", align_corners=True),
                nn.Sequential(nn.PixelShuffle(2), nn.ReflectionPad2d(2), nn.GroupNorm(1, 1)),
                nn.Sequential(nn.Linear(10, 7), nn.LayerNorm(7), nn.GELU("tanh"), nn.ELU()),
            ]
        )

    def forward(self, x):
        grid = x[:, :2].permute(0, 2, 3, 1)
        modes = [
            (mode, corners)
            for mode in ("zeros", "border", "reflection")
            for corners in (True, False)
        ]
        sampled = [F.grid_sample(x, grid, "bilinear", *mode) for mode in modes]
        return [layer(x) for layer in self.layers] + sampled


def arithmetic(x):
    whole = (x * 4).long()
    return [
        *(x.floor(), x.ceil(), (whole / 2).round(), x.sign(), x % -0.75, whole % 3, whole // -3),
        *(x >= 0.5, x.argmin(1), x.norm(dim=-1), x.softmax(1), x.cumsum(2), x @ x.mT, *x.topk(3)),
        *(x[:, 1:, -5::2], x.flip(1), x[:, :, whole[0, 0, 0] % 8], x.scatter_add(3, whole % 10, x)),
    ]


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.LSTM(4, 5, bidirectional=True), nn.GRU(4, 5), nn.RNN(4, 5)])

    def forward(self, x):
        return [layer(x)[0] for layer in self.layers]


def control(x):
    halved = torch.while_loop(
        lambda i, y: i < 3, lambda i, y: (i + 1, y / 2), (torch.tensor(0), x)
    )[1]
    return halved, torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))


@pytest.mark.parametrize("make", [Layers, lambda: Function(arithmetic), lambda: Function(control)])
def test_each_kind_of_op_gives_pytorch_s_result(make):
    model, x = make(), torch.randn(2, 4, 8, 10)
    aneroid.compile(model, (x,), "m.aimodel", precision="fp32")
    inputs = [torch.randn_like(x) + shift for shift in (-0.3, 0.3)]
    for fresh, given in zip(
        inputs, as_an_app("m.aimodel", [("main", (x,)) for x in inputs]), strict=True
    ):
        assert_as_pytorch(given, model(fresh), 1e-5)


def test_a_length_may_vary():
    layers = nn.Sequential(
        nn.Conv2d(4, 4, 3, padding=1), nn.MaxPool2d(2, 1), nn.Upsample(scale_factor=2)
    )
    model = Function(lambda x: layers(x)[..., 1:].softmax(-1).roll(2, -1))
    model.layers, shapes = layers, (({3: torch.export.Dim("length", min=4, max=40)},),)
    aneroid.compile(model, (torch.randn(1, 4, 5, 6),), "m.aimodel", dynamic_shapes=shapes)
    x = torch.randn(1, 4, 5, 17)
    assert_as_pytorch(as_an_app("m.aimodel", [("main", (x,))])[0], model(x), 0.01)


def test_long_recurrent_layers_become_loops():
    model, x = Recurrent(), torch.randn(300, 2, 4)
    aneroid.compile(model, (x,), "m.aimodel", precision="fp32")
    assert size_of("m.aimodel") < 50_000
    assert_as_pytorch(as_an_app("m.aimodel", [("main", (-x,))])[0], model(-x), 1e-5)


def test_enumerated_shapes_become_functions():
    model, shapes = nn.Linear(8, 4), ({0: torch.export.Dim("rows", max=40)},)
    listed = {"input": [[2, 8], [5, 8]]}
    aneroid.compile(
        model, (torch.randn(2, 8),), "m.aimodel", dynamic_shapes=shapes, enumerated_shapes=listed
    )
    x = torch.randn(5, 8)
    assert_as_pytorch(as_an_app("m.aimodel", [("main_at_5x8", (x,))])[0], model(x), 0.005)
    assert_as_pytorch(aneroid.run("m.aimodel", (x,)), model(x), 0.005)
    with pytest.raises(aneroid.Error, match=r"m\.aimodel.*was given `input` \[3, 8\]"):
        aneroid.run("m.aimodel", (x[:3],))


class Memory(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(256, 256)
        self.register_buffer("total", torch.ones(1, 256))


class Method(nn.Module):
    def __init__(self, memory, writes):
        super().__init__()
        self.memory, self.writes = memory, writes

    def forward(self, x):
        if self.writes:
            self.memory.total.add_(x)
        return self.memory.layer(self.memory.total * x)


def test_methods_share_weights_and_a_state_that_does_not_start_at_zero():
    memory, x = Memory(), torch.randn(1, 256)
    methods = {"read": Method(memory, False), "write": Method(memory, True)}
    aneroid.compile(methods, dict.fromkeys(methods, (x,)), "m.aimodel")
    assert size_of("m.aimodel") < 1.2 * 2 * 256 * 256
    memory.total.fill_(1)
    order = ["read", "write", "write", "read"]
    for name, given in zip(
        order, as_an_app("m.aimodel", [(name, (x,)) for name in order]), strict=True
    ):
        assert_as_pytorch(given, methods[name](x), 0.005)


def test_names_and_metadata_carry_over_and_the_bytes_repeat():
    model, x = nn.Linear(8, 4), torch.randn(2, 8)
    options = {
        "names": {"input": "row", "output_0": "scores"},
        "metadata": {"author": "Zoë", "tag": "7"},
    }
    for name in ("a.aimodel", "b.aimodel"):
        report = aneroid.compile(model, (x,), name, **options)
    assert report.data["interface"] == ["main(row: fp32[2, 8]) -> (scores: fp32[2, 4])"]
    assert Path("a.aimodel/main.mlirb").read_bytes() == Path("b.aimodel/main.mlirb").read_bytes()
    metadata = AIModelAsset.load(Path("a.aimodel")).metadata
    assert (metadata.author, metadata.creator_defined_metadata["tag"]) == ("Zoë", "7")


@pytest.mark.parametrize("weights", ["int8", "int4", "int4-g32", "palette3", "palette6-g16"])
def test_compressed_weights_stay_compressed(weights):
    model, x = nn.Sequential(nn.Linear(512, 512), nn.Linear(512, 256)), torch.randn(4, 512)
    for name in ("m.aimodel", "m.mlpackage"):
        report = aneroid.compile(model, (x,), name, weights=weights, run=False)
    assert size_of("m.aimodel") < 1.05 * size_of("m.mlpackage")
    wanted = torch.tensor(aneroid.run(report.path, (x,))[0])
    assert_as_pytorch(as_an_app("m.aimodel", [("main", (x,))])[0], wanted, 0.005)


def test_the_report_has_the_engine_s_limits_but_no_forecast():
    model, x = nn.Linear(512, 512), torch.randn(512, 512)
    report = aneroid.compile(model, [(x,), (-x,)], "m.aimodel", weights="int4-g32")
    assert [finding.rule for finding in report.findings] == ["block-scales"]
    assert report.data["after"]["ms"] is None
    assert report.data["after"]["programs"] == []
    assert " ms" not in str(report)
    assert report.data["methods"][0]["core_ai"]["verdict"] == "agrees"


def test_sums_in_fp16_are_found_to_be_the_cause():
    # Apple's CPU runtime sums a product of two computed tensors in fp16, which soon stalls.
    x = torch.rand(1, 8, 16384) + 0.5
    report = aneroid.compile(Function(lambda x: x @ x.mT), (x,), "m.aimodel")
    assert report.data["methods"][0]["core_ai"]["needed_wide_sums"]
    assert "the file itself does not agree" in " ".join(str(report).split())
    assert aneroid.run("m.aimodel", (x,))[0].max() < 0.6 * (x @ x.mT).min()


def test_any_other_disagreement_in_apple_s_runtime_writes_nothing(monkeypatch):
    Path("fault").mkdir()
    Path("fault/sitecustomize.py").write_text("import coreai.authoring as ai; ai.tanh = ai.sin")
    monkeypatch.setenv("PYTHONPATH", str(Path("fault").resolve()))
    with pytest.raises(aneroid.Mismatch, match="Only Apple's runtime disagrees"):
        aneroid.compile(nn.Tanh(), (torch.randn(4, 8),), "m.aimodel")
    assert file_names() == ["fault"]


def test_the_command_compiles_runs_and_verifies():
    model, x = nn.Sequential(nn.Linear(8, 4), nn.Tanh()), torch.randn(2, 8)
    export_pt2(Path("m.pt2"), model, (x,))
    save_arrays("in.npz", "input", [x])
    command("compile", "m.pt2", "-o", "m.aimodel", "--inputs", "in.npz")
    Path("scratch").mkdir()
    settings = os.environ | {"TMPDIR": str(Path("scratch").resolve())}
    command("run", "m.aimodel", "--inputs", "in.npz", "--outputs", "out.npz", env=settings)
    assert not any(Path("scratch").iterdir())
    assert_as_pytorch(np.load("out.npz").values(), model(x), 0.005)
    said = command("verify", "m.aimodel", "--against", "m.pt2").stdout
    assert "Apple's Core AI runtime" in " ".join(said.split())
    save_arrays("wrong.npz", "output", [-model(x)])
    command("verify", "m.aimodel", "--inputs", "in.npz", "--expect", "wrong.npz", exits=1)
    assert "only `run` or `verify`" in " ".join(
        command("check", "m.aimodel", exits=2).stderr.split()
    )


def test_it_verifies_what_apple_s_converter_made():
    apple = pytest.importorskip("coreai_torch")

    model, x = nn.Sequential(nn.Linear(8, 4), nn.Tanh()), torch.randn(2, 8)
    program = exported(model, (x,))
    converter = apple.TorchConverter().add_exported_program(
        program.run_decompositions(apple.get_decomp_table())
    )
    converter.to_coreai().save_asset(Path("m.aimodel"))
    assert aneroid.verify("m.aimodel", (x,), against=program).ok
    other = exported(nn.Sequential(nn.Linear(8, 4), nn.Tanh()), (x,))
    assert not aneroid.verify("m.aimodel", (x,), against=other).ok


@pytest.mark.parametrize(
    ("fake", "words"),
    [
        ("raise ImportError('none')", "pip install coreai-core==1.0.0b3"),
        ("import os; os.abort()", "killed by signal 6"),
    ],
)
def test_a_missing_or_crashing_wheel_gets_one_message(fake, words):
    export_pt2(Path("m.pt2"), nn.Linear(8, 4), (torch.randn(2, 8),))
    Path("fake").mkdir()
    Path("fake/coreai.py").write_text(fake)
    path = os.pathsep.join([str(Path("fake").resolve()), *sys.path])
    done = command(
        "compile", "m.pt2", "-o", "m.aimodel", exits=2, env=os.environ | {"PYTHONPATH": path}
    )
    assert "m.aimodel" in done.stderr
    assert words in " ".join(done.stderr.split())
    assert file_names() == ["fake", "m.pt2"]
    command("compile", "m.pt2", "-o", "m.pte", env=os.environ | {"PYTHONPATH": path})


def test_a_damaged_file_and_an_op_that_core_ai_lacks_are_named():
    x = torch.randn(2, 8)
    with pytest.raises(aneroid.Error, match=r"m\.aimodel: Core AI has no op for `random_\w+` at "):
        aneroid.compile(Function(lambda x: x + torch.rand_like(x)), (x,), "m.aimodel")
    aneroid.compile(nn.Linear(8, 4), (x,), "m.aimodel")
    Path("m.aimodel/main.mlirb").write_bytes(Path("m.aimodel/main.mlirb").read_bytes()[:200])
    with pytest.raises(aneroid.Error, match=r"m\.aimodel: .*Core AI"):
        aneroid.run("m.aimodel", (x,))


def test_another_file_in_the_folder_is_not_lost():
    model, x = nn.Linear(8, 4), torch.randn(2, 8)
    for _ in range(2):
        aneroid.compile(model, (x,), "m.aimodel", run=False)
    Path("m.aimodel/notes.txt").write_text("mine")
    with pytest.raises(aneroid.Error, match=r"notes\.txt"):
        aneroid.compile(model, (x,), "m.aimodel", run=False)


def test_a_language_model_is_exported_with_its_caches_as_states():
    model = language_model(Path("llama"))
    export("llama", "m.aimodel", context=48, tokens_per_call=8)
    tokens = torch.randint(3, VOCABULARY, (1, 11))
    calls = [
        (tokens[:, :8], torch.tensor([0])),
        (F.pad(tokens[:, 8:], (0, 5), value=-1), torch.tensor([8])),
    ]
    given = as_an_app("m.aimodel", [("main", call) for call in calls])
    assert_as_pytorch(given[1], model(tokens).logits[:, -1], 0.02)
    assert (
        AIModelAsset.load(Path("m.aimodel")).metadata.creator_defined_metadata["max_context_len"]
        == "48"
    )


def test_a_text_encoder_is_exported_for_each_length():
    text_encoder(Path("bert"), transformers.AutoModelForSequenceClassification)
    report = export("bert", "m.aimodel", lengths=[16, 32])
    assert report.verdict == "agrees"
    assert AIModelAsset.load(Path("m.aimodel")).summary().function_names == [
        "main_at_1x16",
        "main_at_1x32",
    ]
