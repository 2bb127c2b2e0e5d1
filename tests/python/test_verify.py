"""`run` and `verify`, and how they name what is wrong."""

from unittest import mock

import numpy as np
import pytest
import torch
from executorch.backends.apple.coreml.partition import coreml_partitioner
from exporting import (
    DEMO,
    Function,
    command,
    command_json,
    export_package,
    export_pt2,
    export_pte,
    exported,
    lower,
    save_arrays,
)
from judges import assert_agree, assert_steps_agree, run_with_executorch, run_with_torch
from torch import nn

import aneroid


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Counter(nn.Module):
    def __init__(self, first):
        super().__init__()
        self.register_buffer("count", torch.full((32,), first))

    def forward(self, x):
        self.count.add_(x)
        return self.count * 2


class Scaled(nn.Module):
    def forward(self, x, y):
        total = torch.add(x.sin(), y, alpha=3)
        return total.tanh()


def test_run_keeps_state_across_files(tmp_path):
    steps = [[torch.randn(32)] for _ in range(3)]
    path = export_pte(tmp_path / "m.pte", Counter(0.0), steps[0])
    inputs = [save_arrays(tmp_path / f"in{i}.npz", "input", step) for i, step in enumerate(steps)]
    outputs = [tmp_path / f"out{i}.npz" for i in range(3)]
    command("run", path, "--inputs", *inputs, "--outputs", *outputs)
    given = [[np.load(file)["output_0"]] for file in outputs]
    assert_steps_agree(given, run_with_torch(Counter(0.0), steps))


def test_portable_kernels_give_what_executorch_gives(tmp_path):
    class Mixed(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.Sequential(
                nn.Conv2d(2, 4, 3),
                nn.GroupNorm(2, 4),
                nn.MaxPool2d(2),
                nn.Linear(3, 5),
                nn.LayerNorm(5),
                nn.GELU(),
            )

        def forward(self, x, rows):
            y = self.layers(x)
            a, b = y.split([1, 3], dim=1)
            top = torch.cat([b, a], 1)[:, rows].softmax(-1).topk(2)
            return (
                top.values,
                top.indices,
                y.var(-1),
                y.mean((0, 1)).clamp(0, 1).cumsum(0),
                y.max(2)[0] > 0,
            )

    inputs = (torch.randn(1, 2, 8, 8), torch.tensor([3, 0]))
    path = export_pte(tmp_path / "m.pte", Mixed(), inputs, delegate=False)
    assert_agree(aneroid.run(path, inputs), run_with_executorch(path, [inputs])[0], 1e-5)


def test_dynamic_shapes_and_branches_in_the_host(tmp_path):
    def function(x):
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)).view(x.shape[0] * 2, 2)

    shapes = {"inputs": ({0: torch.export.Dim("n", min=2, max=6)},)}
    program = exported(function, [torch.ones(3, 4)], dynamic_shapes=shapes)
    session = aneroid.Session(lower(tmp_path / "m.pte", program, delegate=False))
    for x in (torch.rand(6, 4), -torch.rand(2, 4)):
        assert_agree(session(x), [function(x)], 1e-6)


def test_a_converter_bug_is_traced_to_its_node_and_line(tmp_path):
    inputs = [torch.randn(16), torch.randn(16)]
    support = coreml_partitioner._OperatorsSupportedForCoreMLBackend
    with mock.patch.object(support, "should_override_support", return_value=False):
        path = export_pte(tmp_path / "m.pte", Scaled(), inputs)
    source = export_pt2(tmp_path / "m.pt2", Scaled(), inputs)
    cause = command_json("verify", path, "--against", source, exits=1)["cause"]
    assert (cause["kind"], cause["reference"]["op"], cause["model"]["op"]) == (
        "converter-bug",
        "aten::add",
        "add",
    )
    assert cause["reference"]["source"]["line"] == Scaled.forward.__code__.co_firstlineno + 1
    assert (
        aneroid.verify(path, against=exported(Scaled(), inputs)).cause["reference"]["name"] == "add"
    )


def test_a_lost_first_value_is_traced_to_its_buffer(tmp_path):
    path = export_pte(tmp_path / "m.pte", Counter(5.0), [torch.randn(32)])
    program = exported(Counter(5.0), [torch.randn(32)])
    reference = aneroid.verify(path, against=program).cause["reference"]
    assert (reference["what"], reference["name"]) == ("buffer", "count")
    assert program.state_dict["count"].eq(5).all()


def test_a_wrapped_integer_is_traced_to_its_input(tmp_path):
    x = torch.tensor([2**40, 1])
    path = export_pte(tmp_path / "m.pte", lambda x: x + 1, [x])
    report = aneroid.verify(path, (x,), against=exported(lambda x: x + 1, [x]))
    assert report.cause["reference"]["what"] == "input"


@pytest.mark.parametrize(
    ("function", "kind", "op"),
    [
        (lambda x: (x * 400).square().sqrt(), "fp16-overflow", {"mul", "square", "pow"}),
        (lambda x: (x + 500).sin(), "rounding", {"sin"}),
    ],
)
def test_precision_is_told_from_bugs(tmp_path, function, kind, op):
    x = torch.randn(64)
    path = export_pte(tmp_path / "m.pte", function, [x])
    cause = aneroid.verify(path, (x,), expect=(function(x),)).cause
    assert cause["kind"] == kind
    assert cause["model"]["op"] in op


def test_quantisation_is_named(tmp_path):
    model, x = nn.Sequential(nn.Linear(64, 64), nn.Tanh()), (torch.randn(4, 64),)
    path = aneroid.compile(model, x, tmp_path / "m.pte", weights="palette1", run=False).path
    unseen = (torch.randn(4, 64),)
    assert aneroid.verify(path, unseen, against=exported(model, x)).cause["kind"] == "quantisation"


def test_any_two_models_are_compared_on_valid_generated_inputs(tmp_path):
    model, tokens = (
        nn.Sequential(nn.Embedding(7, 8), nn.Linear(8, 4)),
        [torch.tensor([[1, 2, 3]], dtype=torch.int32)],
    )
    pte = export_pte(tmp_path / "m.pte", model, tokens)
    report = command_json(
        "verify", export_package(tmp_path / "m.mlpackage", model, tokens), "--against", pte
    )
    assert (report["agrees"], report["steps"], report["generated_inputs"]) == (True, 3, True)
    model[1].bias.data += 1
    other = export_pte(tmp_path / "other.pte", model, tokens)
    assert (
        command_json("verify", other, "--against", pte, exits=1)["cause"]["model"]["op"] == "linear"
    )


def test_pytorch_judges_what_aneroid_cannot_lower(tmp_path):
    x = torch.rand(4) + 1
    path = export_pte(tmp_path / "m.pte", lambda x: x.log(), [x])
    assert aneroid.verify(
        path, against=exported(Function(lambda x: (x + 1).lgamma() - x.lgamma()), [x])
    )


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"input_0": np.zeros(3, np.float32)}, "input_1 is missing"),
        ({"nope": np.zeros(3, np.float32)}, "`nope` is not an input"),
        ({"input_0": np.zeros(3, np.int64)}, "holds integers"),
        (
            {f"input_{i}": np.zeros(1, np.int64 if i == 1 else np.float32) for i in range(4)},
            "does not fit",
        ),
    ],
)
def test_inputs_that_do_not_suit_are_named(tmp_path, arrays, cause):
    np.savez(tmp_path / "in.npz", **arrays)
    done = command(
        "run", DEMO, "--inputs", tmp_path / "in.npz", "--outputs", tmp_path / "out.npz", exits=2
    )
    assert cause in done.stderr
    assert "in.npz" in done.stderr
    assert not (tmp_path / "out.npz").exists()


def test_a_program_is_compared_with_the_method_named_after_it(tmp_path):
    x, path = torch.randn(4), tmp_path / "m.pte"
    first = export_pt2(tmp_path / "first.pt2", lambda x: x + 1, [x])
    second = export_pt2(tmp_path / "second.pt2", lambda x: x * 3, [x])
    command("compile", first, second, "-o", path)
    command("verify", path, "--against", second)
    other = second.rename(tmp_path / "other.pt2")
    assert "--method" in command("verify", path, "--against", other, exits=2).stderr


def test_rounded_weights_are_not_called_a_converter_bug(tmp_path):
    source = export_pt2(tmp_path / "m.pt2", torch.nn.Linear(512, 64), [torch.randn(8, 512)])
    command("compile", source, "-o", tmp_path / "m.pte")
    report = aneroid.verify(tmp_path / "m.pte", against=source, tolerance=1e-5)
    assert report.data["cause"]["kind"] == "rounding"
