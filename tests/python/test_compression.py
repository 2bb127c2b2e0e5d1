"""Compression to a size, judged by PyTorch on inputs that calibration never saw."""

import copy
from pathlib import Path

import coremltools as ct
import numpy as np
import pytest
import torch
from exporting import command, command_json, export_pt2, export_pte, save_arrays
from judges import assert_steps_agree, load_with_coremltools, run_with_executorch, run_with_torch
from torch import nn
from torch.export import Dim
from torchao.quantization import IntxWeightOnlyConfig, PerGroup, quantize_

import aneroid

pytestmark = pytest.mark.usefixtures("in_scratch")


def features(count, rows=64, width=256):
    """Steps whose channels are correlated and uneven, as real ones are."""
    fixed = torch.Generator().manual_seed(1)
    mixing = torch.randn(width, width, generator=fixed) / (1 + torch.arange(width))[:, None]
    sizes = torch.randn(width, generator=fixed).exp()
    return [(torch.randn(rows, width) @ mixing * sizes,) for _ in range(count)]


def tokens(count, vocabulary, length=16):
    return [(torch.randint(vocabulary, (1, length)),) for _ in range(count)]


class Branches(nn.Module):
    """Two equal branches, of which one hardly reaches the output."""

    def __init__(self, width=256):
        super().__init__()
        self.loud, self.quiet = (
            nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))
            for _ in range(2)
        )

    def forward(self, x):
        return self.loud(x) + 0.01 * self.quiet(x)


class Tied(nn.Module):
    def __init__(self, vocabulary, width=64):
        super().__init__()
        self.table, self.head = nn.Embedding(vocabulary, width), nn.Linear(width, vocabulary, False)
        self.table.weight.mul_(0.1 + torch.rand(vocabulary, 1) / 4)
        self.head.weight = self.table.weight

    def forward(self, ids):
        return self.head(self.table(ids).tanh())


def error_of(path, model, steps, method=""):
    """The length of the outputs' errors over that of PyTorch's outputs."""
    session = aneroid.Session(path, method=method)
    got = np.concatenate([session(*step)[0] for step in steps])
    right = torch.cat([model(*step) for step in steps]).numpy()
    return np.linalg.norm(got - right) / np.linalg.norm(right)


def bits_of(path, model):
    files = [Path(path)] if Path(path).is_file() else Path(path).rglob("*")
    size = sum(file.stat().st_size for file in files if file.is_file())
    return 8 * size / sum(weight.numel() for weight in model.parameters())


def layers_of(report):
    return {layer["name"]: layer for layer in report.data["compression"]["layers"]}


@pytest.mark.parametrize("output", ["m.pte", "m.mlpackage"])
def test_bits_go_where_the_outputs_gain_and_the_whole_file_keeps_to_them(output):
    model, steps, fresh = Branches(), features(9), features(4)
    report = aneroid.compile(model, steps, output, bits=5)
    assert 4.5 < bits_of(output, model) <= 5
    assert report.data["compression"]["bits"] == pytest.approx(bits_of(output, model))
    layers = layers_of(report)
    assert layers["loud.0"]["bytes"] > 1.5 * layers["quiet.0"]["bytes"]
    assert sum(layer["damage_share"] for layer in layers.values()) == pytest.approx(1)
    load_with_coremltools(output)
    aneroid.compile(model, steps[0], "even.pte", weights="palette4")
    assert error_of(output, model, fresh) < error_of("even.pte", model, fresh) / 2


def test_the_loss_is_measured_on_inputs_that_changed_nothing():
    model, steps = Branches(), features(9)
    report = aneroid.compile(model, steps, "a.pte", bits=6)
    (loss,) = report.data["compression"]["losses"]
    assert (loss["calibration_steps"], loss["held_out_steps"]) == (7, [4, 8])
    assert [output["step"] for output in report.data["methods"][0]["outputs"]] == [4, 8]
    assert "On 2 more, held out from that: signal to noise" in " ".join(str(report).split())
    steps[4], steps[8] = features(2)
    aneroid.compile(model, steps, "b.pte", bits=6)
    assert Path("a.pte").read_bytes() == Path("b.pte").read_bytes()
    assert "none was held out" in " ".join(str(aneroid.compile(model, steps[0], bits=6)).split())


@pytest.mark.parametrize("weights", ["int8", "int4", "int4-g32", "palette4", "palette4-g16"])
def test_one_scheme_gains_from_inputs(weights):
    model, fresh = nn.Linear(256, 256), features(4)
    export_pt2("m.pt2", model, fresh[0])
    aneroid.compile("m.pt2", None, "blind.pte", weights=weights)
    report = aneroid.compile("m.pt2", features(16), "m.pte", weights=weights)
    assert [layer["scheme"] for layer in layers_of(report).values()] == [weights]
    assert error_of("m.pte", model, fresh) < error_of("blind.pte", model, fresh) / 2
    load_with_coremltools("m.pte")


@pytest.mark.parametrize("bits", [4, 8])
def test_a_palette_is_as_good_as_that_of_coremltools(bits):
    model, eye = nn.Linear(128, 128, bias=False), (torch.eye(128),)
    model.weight.copy_(torch.distributions.StudentT(2.5).sample((128, 128)).half() / 64)
    aneroid.compile(export_pt2("m.pt2", model, eye), None, "m.pte", weights=f"palette{bits}")
    values = model.weight.flatten().double().numpy()
    labels, centres = ct._deps._kmeans1d.cluster(values, 2**bits)
    exact = np.linalg.norm(np.array(centres)[labels] - values) / np.linalg.norm(values)
    assert error_of("m.pte", model, [eye]) < 1.05 * exact


def test_convolutions_of_every_kind():
    model = nn.Sequential(
        nn.Conv2d(3, 64, 4, stride=4),
        nn.Conv2d(64, 128, 3, padding=1, groups=2),
        nn.BatchNorm2d(128),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.ConvTranspose2d(128, 64, 2, stride=2),
    ).eval()
    model[2].weight.uniform_(0.1, 3)
    *steps, fresh = [(torch.rand(2, 3, 32, 32),) for _ in range(9)]
    report = aneroid.compile(model, steps, "m.pte", bits=8)
    layers = layers_of(report)
    assert layers["0"]["scheme"] in {"int8", "fp16"}, "Apple advises against strided palettes"
    assert layers["1"]["channel_scales"]
    assert layers["5"]["scheme"].startswith("palette")
    assert not report.findings
    assert_steps_agree(run_with_executorch("m.pte", [fresh]), run_with_torch(model, [fresh]), 0.03)


def test_inputs_are_rotated_only_in_time_that_fewer_bits_save():
    model = nn.Sequential(*(nn.Linear(1024, 1024, bias=False) for _ in range(4)))
    model[0].weight.copy_(torch.distributions.StudentT(2.5).sample((1024, 1024)) / 64)
    rotated = []
    for rows in (48, 1024):
        steps, fresh = features(4, rows, 1024), features(1, rows, 1024)
        report = aneroid.compile(model, steps, "m.pte", bits=4.2)
        aneroid.compile(model, steps[0], "int8.pte", weights="int8", run=False)
        assert aneroid.check("m.pte").ms <= aneroid.check("int8.pte").ms
        assert error_of("m.pte", model, fresh) < 0.2
        rotated.append(layers_of(report)["0"]["rotated"])
    assert rotated == [True, False]


def test_a_dynamic_size_survives_scales_and_rotation():
    model = nn.Linear(2048, 2048)
    model.weight.copy_(torch.distributions.StudentT(2.5).sample((2048, 2048)) / 64)
    report = aneroid.compile(
        model,
        features(4, 48, 2048),
        "m.pte",
        bits=4.2,
        dynamic_shapes=[{0: Dim("rows", max=48)}],
        enumerated_shapes={"input": [(48, 2048), (32, 2048)]},
    )
    assert [layer["rotated"] for layer in layers_of(report).values()] == [True]
    assert error_of("m.pte", model, features(1, 32, 2048)) < 0.15


def test_no_sum_is_larger_before_its_scale_than_after():
    model = nn.Linear(256, 256, bias=False)
    model.weight.abs_().mul_(torch.logspace(-3, -1, 256)[:, None])
    steps = [(torch.rand(8, 256) * 8000,) for _ in range(3)]
    report = aneroid.compile(model, steps, "m.pte", weights="palette6")
    assert [layer["channel_scales"] for layer in layers_of(report).values()] == [True]
    method = report.data["methods"][0]
    assert (method["verdict"], method["rescaled_ops"], method["fp32_ops"]) == ("agrees", 0, [])


def test_a_value_that_only_a_calibration_input_makes_large_is_still_kept_in_range():
    model = nn.Sequential(nn.Linear(256, 256), nn.LayerNorm(256))
    model[0].weight.mul_(100)
    steps = [(torch.randn(8, 256) * size,) for size in (1, 1000, 1)]
    aneroid.compile(model, steps, "m.pte", weights="int8")
    assert error_of("m.pte", model, steps[1:2]) < 0.02


@pytest.mark.parametrize(
    ("vocabulary", "device", "options"),
    [
        (4000, "a17pro", {"weights": "int8"}),
        (70000, "a17pro", {"bits": 7}),
        (20000, "a16", {"bits": 7}),
    ],
)
def test_a_tied_table_is_stored_once_even_when_it_is_split(vocabulary, device, options):
    model = Tied(vocabulary)
    report = aneroid.compile(model, tokens(3, vocabulary), "m.pte", device=device, **options)
    assert list(layers_of(report)) == ["table + head"]
    assert bits_of("m.pte", model) <= options.get("bits", 9)
    assert "extent-limit" not in {finding.rule for finding in report.findings}
    edges = (torch.linspace(0, vocabulary - 1, 16).long()[None],)
    assert_steps_agree(run_with_executorch("m.pte", [edges]), run_with_torch(model, [edges]), 0.05)
    load_with_coremltools("m.pte")


def test_a_table_that_was_not_learned_stays_exact():
    class Angles(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("cos", torch.randn(64, 64).cos())
            self.words = nn.Embedding(4096, 64)

        def forward(self, ids):
            return self.words(ids) * self.cos[ids % 64]

    assert list(layers_of(aneroid.compile(Angles(), tokens(3, 4096), bits=7))) == ["words"]


def test_methods_share_one_plan_and_one_copy():
    model = Branches()
    steps = {"long": features(4), "short": features(4, rows=2)}
    report = aneroid.compile({"long": model, "short": model}, steps, "m.pte", bits=6)
    assert len(layers_of(report)) == 4
    assert bits_of("m.pte", model) <= 6
    assert error_of("m.pte", model, features(2, rows=2), "short") < 0.03


def test_a_model_with_state_is_run_in_order_and_holds_out_its_last_steps():
    class Running(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(256, 512)
            self.register_buffer("last", torch.zeros(64, 512))

        def forward(self, x):
            return self.last.mul_(0.5).add_(self.layer(x)) + 0

    model = Running()
    report = aneroid.compile(copy.deepcopy(model), features(9), "m.pte", bits=7)
    assert report.data["compression"]["losses"][0]["held_out_steps"] == [7, 8]
    assert error_of("m.pte", model, features(3)) < 0.02


def test_layers_are_exempted_or_given_a_scheme_by_their_path():
    steps = features(3)
    export_pt2("m.pt2", Branches(), steps[0])
    files = [save_arrays(f"{i}.npz", "input", step) for i, step in enumerate(steps)]
    choices = ["--layer", "quiet=int8", "--layer", "qu*.2=fp16"]
    report = command_json(
        "compile", *choices, "m.pt2", "-o", "m.pte", "--bits", 10, "--inputs", *files
    )
    schemes = {layer["name"]: layer["scheme"] for layer in report["compression"]["layers"]}
    assert (schemes["quiet.0"], schemes["quiet.2"]) == ("int8", "fp16")
    assert report["compression"]["bits"] <= 10


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--bits 5", "m.pt2: --bits needs --inputs"),
        ("--bits 1.5 --inputs x.npz", "cannot be met; the smallest file, with 2-bit palettes"),
        ("--bits nan --inputs x.npz", "--bits takes a number"),
        ("--bits 5 --inputs nan.npz x.npz", "the inputs lead to NaN or infinity"),
        ("--bits 5 --weights int4", "cannot go with --weights"),
        ("--bits 5 --inputs x.npz --os ios17", "need iOS 18"),
        ("--weights palette4-g2", "slow with fewer than 8"),
        ("--weights int8 --layer lout=fp16", "matches `lout`. Did you mean loud?"),
        ("--weights int8 --layer loud", "--layer takes a module and a scheme"),
        ("--weights int8 --html m.pt2", "m.pt2"),
    ],
)
def test_what_cannot_be_done_is_refused(options, words):
    (step,) = features(1)
    export_pt2("m.pt2", Branches(), step)
    save_arrays("x.npz", "input", step)
    save_arrays("nan.npz", "input", [step[0] * np.nan])
    assert words in command("compile", "m.pt2", "-o", "m.pte", *options.split(), exits=2).stderr
    assert {file.name for file in Path().iterdir()} == {"m.pt2", "x.npz", "nan.npz"}


def test_block_scales_are_repaired_at_little_more_than_their_size(tmp_path):
    model, steps = nn.Linear(2048, 1024, bias=False), features(8, 16, 2048)
    quantize_(model, IntxWeightOnlyConfig(torch.int4, PerGroup(32)))
    path = export_pte(tmp_path / "m.pte", model, steps[0])
    fresh = features(2, 16, 2048)
    for inputs, most_bits in ((None, 6.1), (steps, 5.8)):
        report = aneroid.fix(path, "fixed.pte", inputs, allow="lossy")
        assert "block-scales" not in {finding.rule for finding in report.findings}
        assert 8 * Path("fixed.pte").stat().st_size / (2048 * 1024) < most_bits
        assert error_of("fixed.pte", model, fresh) < 0.07
    assert report.data["compression"]["losses"][0]["measures"]["signal_to_noise_db"] > 20
