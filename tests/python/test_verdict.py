"""The verdict: what it stops, what it lets through, and what it says that it has not judged."""

import json
import shutil

import numpy as np
import pytest
import torch
from exporting import (
    Function,
    command,
    command_json,
    export_package,
    export_pt2,
    export_pte,
    exported,
)
from torch import nn
from torch.export import Dim

import aneroid

pytestmark = pytest.mark.usefixtures("in_scratch")


class After(nn.Module):
    """A function of one layer's result."""

    def __init__(self, function, layer):
        super().__init__()
        self.function, self.layer = function, layer

    def forward(self, x):
        return self.function(self.layer(x))


def flat(report):
    return " ".join(str(report).split())


HIDING = {
    "four boxes to a score": lambda y: torch.cat(
        [torch.linspace(1, 640, 128).expand(8, -1), y.sigmoid()], 1
    ),
    "nearly all masked": lambda y: y.masked_fill(torch.arange(32) > 1, -1e4),
    "the lowest float": lambda y: y.masked_fill(torch.arange(32) > 15, torch.finfo().min),
    "an outlier": lambda y: y + 900 * (torch.arange(32) == 3),
    "a sure class": lambda y: (y + 9 * (torch.arange(32) == 0)).softmax(1),
    "an offset": lambda y: y * 4 - 100,
    "a far offset": lambda y: y + 300,
    "low values": lambda y: y * 1e4 - 3e5,
    "an index": lambda y: y.argmax(1),
    "a threshold": lambda y: y > 0,
    "a picture": lambda y: (y.sigmoid() * 255).to(torch.uint8),
}


@pytest.mark.parametrize("name", HIDING)
def test_other_weights_are_stopped_and_the_same_ones_pass(name):
    x = (torch.randn(8, 48),)
    ours, other = (After(HIDING[name], nn.Linear(48, 32)) for _ in range(2))
    assert aneroid.compile(ours, x, "m.pte").verdict == "agrees"
    assert aneroid.verify("m.pte", x, against=exported(other, x)).verdict == "disagrees"


@pytest.mark.parametrize(
    ("ours", "right"),
    [
        (lambda y: y * 1.02, lambda y: y),
        (lambda y: y + 0.5 * (torch.arange(y.numel()) == 77).view(y.shape), lambda y: y),
        (lambda y: (y * 50).floor().int(), lambda y: (y * 50).round().int()),
        (lambda y: y.relu() >= 0, lambda y: y.relu() > 0),
    ],
)
def test_a_small_fault_is_not_taken_for_rounding(ours, right):
    layer, x = nn.Linear(64, 64), (torch.randn(64, 64),)
    aneroid.compile(After(ours, layer), x, "m.pte")
    report = aneroid.verify("m.pte", x, against=exported(After(right, layer), x))
    assert report.cause["kind"] == "converter-bug"


CHOICES = {
    "labels": lambda y: y.argmax(1),
    "best": lambda y: y.flatten().topk(200).indices,
    "mask": lambda y: y > 0.1,
    "levels": lambda y: (y * 100).round().int(),
    "kept scores": lambda y: torch.where(y > 0.5, y, 0),
}


@pytest.mark.parametrize("name", CHOICES)
def test_near_ties_agree_without_fp32(name):
    model, x = After(CHOICES[name], nn.Conv2d(16, 24, 3)), (torch.randn(1, 16, 96, 96),)
    report = aneroid.compile(model, x, "m.pte")
    assert (report.verdict, report.data["methods"][0]["fp32_ops"]) == ("agrees", [])
    assert "near tie" in flat(report)
    assert aneroid.verify("m.pte", x, expect=(model(*x),))
    assert not aneroid.verify("m.pte", x, expect=(model(*x),), tolerance=0.01)


def test_a_tolerance_is_a_share_of_the_largest_value():
    x = (torch.tensor([100.0, 1, 2, 3]),)
    aneroid.compile(Function(lambda x: x + 0), x, "m.pte")
    expected = (x[0] + torch.tensor([0, 0.9, 0, 0]),)
    assert aneroid.verify("m.pte", x, expect=expected, tolerance=0.01)
    assert not aneroid.verify("m.pte", x, expect=expected, tolerance=0.008)
    assert not aneroid.verify("m.pte", x, expect=expected)


def test_logits_are_measured_by_kl_and_top_choice():
    model, x = After(lambda y: y * 6, nn.Linear(64, 100)), (torch.randn(16, 64),)
    report = aneroid.compile(model, x, "m.pte", weights="int4")
    right, ours = model(*x).log_softmax(1), torch.tensor(aneroid.run("m.pte", x)[0]).log_softmax(1)
    measures = report.data["methods"][0]["outputs"][0]["measures"]
    assert measures["kl"] == pytest.approx(
        float((right.exp() * (right - ours)).sum(1).mean()), 1e-3
    )
    assert measures["changed_top_choices"] == (right.argmax(1) != ours.argmax(1)).sum()
    assert "KL 0.0" in flat(report)


def test_compression_is_judged_by_the_uncompressed_source(tmp_path):
    model, x = nn.Linear(256, 256), (torch.randn(32, 256),)
    with pytest.raises(aneroid.Mismatch, match="more bits"):
        aneroid.compile(model, x, "m.pte", weights="palette1")
    assert not (tmp_path / "m.pte").exists()
    assert aneroid.compile(model, x, "m.pte", weights="palette1", tolerance=2).verdict == "agrees"
    options, steps = {"weights": "palette4", "tolerance": 0.01}, [x, (torch.randn(32, 256),)]
    assert aneroid.compile(model, x, "m.pte", **options).verdict == "not-judged"
    assert aneroid.compile(model, steps, "m.pte", **options).verdict == "agrees"
    assert aneroid.verify("m.pte", x, against=exported(model, x))
    assert (
        aneroid.compile(exported(model, x), None, "m.pte", weights="int8").verdict == "not-judged"
    )


def test_pytorch_is_the_reference_when_it_is_at_hand(monkeypatch):
    x = (torch.randn(4, 8),)
    program = exported(torch.relu, x)
    assert "agrees with PyTorch" in flat(aneroid.compile(program, None, "m.pte"))
    monkeypatch.setattr(program, "module", exported(torch.tanh, x).module)
    for inputs in (x, None):
        with pytest.raises(aneroid.Mismatch):
            aneroid.compile(program, inputs, "m.pte")
    assert aneroid.compile(program, None, "m.pte", run=False).verdict == "not-judged"


def test_without_inputs_what_is_wrong_in_fp32_is_refused(tmp_path):
    path = export_pt2(tmp_path / "m.pt2", lambda x: (x + 3) ** 9, [torch.arange(8)])
    assert "wrong in fp32" in flat(command("compile", path, "-o", "m.pte", exits=1).stdout)
    assert command_json("compile", path, "-o", "m.pte", "--no-run")["verdict"] == "not-judged"


@pytest.mark.parametrize(
    "function", [lambda y: y * np.nan, lambda y: (y - 0.7).log(), lambda y: (y - 50).relu()]
)
def test_nan_and_constants_are_not_judged(function):
    model, x = After(function, nn.Linear(8, 8)), (torch.randn(4, 8),)
    assert aneroid.compile(model, x, "m.pte").verdict == "not-judged"
    report = aneroid.verify("m.pte", x, against=exported(model, x))
    assert (bool(report), report.verdict, report.data["agrees"]) == (False, "not-judged", False)
    assert "Not judged" in str(report)


def test_every_shared_method_is_compared_and_the_rest_are_named():
    x, same = (torch.randn(4, 8),), nn.Linear(8, 8)
    inputs = dict.fromkeys(("forward", "second"), x)
    for name in "ab":
        aneroid.compile({"forward": same, "second": nn.Linear(8, 8)}, inputs, f"{name}.pte")
    assert aneroid.verify("a.pte", against="a.pte").data["methods"] == ["forward", "second"]
    assert "(`second`) differs" in flat(aneroid.verify("a.pte", against="b.pte"))
    aneroid.compile(same, x, "one.pte")
    assert aneroid.verify("one.pte", against="a.pte").data["methods_left_out"] == ["second"]
    report = aneroid.verify("a.pte", against=exported(same, x))
    assert "Not judged: `second`" in flat(report)
    assert report.data["methods_left_out"] == ["second"]


def test_a_file_without_core_ml_is_not_judged(tmp_path):
    x = (torch.randn(4),)
    path = export_pte(tmp_path / "m.pte", torch.relu, x, delegate=False)
    assert aneroid.verify(path, x, expect=(x[0].relu(),)).verdict == "not-judged"
    for options in (["--fail-on", "warning"], ["--budget", "9"]):
        assert "not checked" in command("check", path, *options, exits=1).stdout


def test_every_format_says_what_was_not_checked(tmp_path):
    path = export_package(tmp_path / "m.mlpackage", nn.Linear(64, 64), [torch.randn(1, 64)])
    shutil.rmtree(next(path.rglob("weights")))
    for options in ([], ["--device", "a16,m4"], ["--format", "json"], ["--format", "sarif"]):
        assert "not checked" in flat(command("check", path, *options).stdout)
    run = json.loads(command("check", path, "--format", "sarif").stdout)["runs"][0]
    assert len(run["invocations"][0]["toolExecutionNotifications"]) == 1


class Encoder(nn.Module):
    """Takes tokens, their types, their positions and a mask, as BERT does."""

    def __init__(self):
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(rows, 16) for rows in (5000, 2, 64))

    def forward(self, a, b, position_ids, d):
        x = sum(table(i) for table, i in zip(self.tables, (a, b, position_ids), strict=True))
        return (x @ x.mT / 16 + (1.0 - d[:, None].float()) * torch.finfo().min).softmax(-1) @ x


TOKENS = (
    torch.arange(12)[None],
    torch.zeros(1, 12).long(),
    torch.arange(12)[None],
    torch.ones(1, 12).long(),
)


def test_generated_inputs_suit_their_use_and_vary_in_size(monkeypatch):
    length = {1: Dim("n", min=4, max=20)}
    program = exported(Encoder(), TOKENS, dynamic_shapes=[length] * 4)
    module, seen = program.module(), []
    module.register_forward_pre_hook(lambda _, given: seen.append(given))
    monkeypatch.setattr(program, "module", lambda: module)
    assert aneroid.compile(program, None, "m.pte").verdict == "agrees"
    assert [step[0].shape[1] for step in seen] == [12, 4, 20]
    tokens, types, positions, mask = (x[0].tolist() for x in seen[0])
    assert max(tokens) > 1000
    assert set(types) == {0, 1}
    assert positions == list(range(12))
    assert mask == [1] * 9 + [0] * 3


def test_a_cure_of_nan_is_written_and_the_fault_is_an_error(tmp_path):
    model, given = Encoder(), tuple(x.int() for x in TOKENS)
    path = export_package(tmp_path / "m.mlpackage", model, given)
    (finding,) = (f for f in aneroid.check(path).findings if f.rule == "infinite-mask")
    assert finding.severity == "error"
    assert aneroid.verify(path, against=exported(model, given)).cause["kind"] == "fp16-overflow"
    assert "cured of NaN" in flat(aneroid.fix(path, "fixed.mlpackage", given))
    assert aneroid.verify("fixed.mlpackage", against=exported(model, given))


def test_fix_does_not_pass_what_still_overflows(tmp_path):
    x = (torch.randn(4, 8) * 9,)
    path = export_pte(tmp_path / "m.pte", torch.exp, x)
    with pytest.raises(aneroid.Mismatch, match="infinity") as failure:
        aneroid.fix(path, "fixed.pte", x)
    assert "not written" in failure.value.report.html()
    assert aneroid.fix(path, "fixed.pte").verdict == "not-judged"


def test_rounded_weights_are_named_as_rounding():
    layer, x = nn.Linear(512, 16), (torch.randn(8, 512),)
    layer.weight.copy_(torch.randn(512) * 8 + torch.randn(16, 512) * 0.004)
    program = exported(After(lambda y: y - y.mean(1, keepdim=True), layer), x)
    assert aneroid.compile(program, None, "m.pte").verdict == "not-judged"
    assert aneroid.verify("m.pte", x, against=program).cause["kind"] == "rounding"


def test_check_promises_only_what_fix_does():
    model = nn.Sequential(nn.Conv1d(1, 64, 10, 2), nn.Softmax(-1), nn.Conv1d(64, 64, 3, 2))
    aneroid.compile(exported(model, (torch.randn(1, 1, 160000),)), None, "m.pte", run=False)
    (finding,) = (f for f in aneroid.check("m.pte").findings if f.rule == "extent-limit")
    assert finding.repair is None
    assert "extent-limit" not in aneroid.fix("m.pte", "fixed.pte").repairs


@pytest.mark.parametrize("function", [torch.sigmoid, lambda y: y.sigmoid().round().int()])
def test_compression_that_leaves_a_constant_is_stopped(function):
    layer, x = nn.Linear(64, 64, bias=False), torch.randn(16, 64)
    layer.weight[:, 0], x[:, 0] = 50, 0
    with pytest.raises(aneroid.Mismatch, match="more bits"):
        aneroid.compile(After(function, layer), (x,), "m.pte", weights="int4")


def test_rows_of_padding_do_not_count_against_compression():
    class Tagger(nn.Linear):
        def forward(self, x, mask):
            return super().forward(x) + mask.float().mean()

    model, x = Tagger(64, 64, bias=False), torch.randn(1, 32, 64)
    model.weight[:, 0], x[0, 8:, 0] = 50, 0
    tokens = (torch.arange(32) < 8).long()[None]
    assert aneroid.compile(model, [(x, tokens)] * 2, "m.pte", weights="int4").verdict == "agrees"
    with pytest.raises(aneroid.Mismatch):
        aneroid.compile(model, [(x, 1 - tokens)] * 2, "m.pte", weights="int4")


def test_what_follows_an_open_order_is_not_judged():
    model = Function(lambda x: x.gather(1, (x > 0).float().topk(4).indices))
    assert aneroid.compile(model, (torch.randn(4, 16),), "m.pte").verdict == "not-judged"


def test_a_count_that_near_ties_decide_is_judged_with_the_same_choices():
    model, x = After(lambda y: y[y > 0.2], nn.Linear(2048, 256)), (torch.randn(1024, 2048),)
    report = aneroid.compile(model, x, "m.pte")
    assert report.verdict == "agrees"
    assert "Near ties change what it picks" in flat(report)


def test_a_call_that_is_hard_to_decide_is_measured_on_the_scale_of_the_others():
    model = nn.Linear(256, 2, bias=False)
    steps = [(20 * torch.randn(1, 256),) for _ in range(5)]
    x = steps[0][0]
    tied = x - (model(x) - 0.001) @ torch.linalg.pinv(model.weight).T
    assert aneroid.compile(model, [*steps, (tied,)], "m.pte").verdict == "agrees"
    right = [(model(*step),) for step in [*steps, (tied,)]]
    right[-1] = (right[-1][0] + torch.tensor([3.0, 0]),)
    assert aneroid.verify("m.pte", [*steps, (tied,)], expect=right).verdict == "disagrees"


def test_logits_may_shift_as_a_whole_by_rounding_and_by_nothing_else():
    layer, x = nn.Linear(64, 4000), torch.randn(1, 64)
    layer.weight *= 5
    # Two large inputs that cancel, but for what fp16 rounds off one of them.
    layer.weight[:, 0], layer.weight[:, 1], x[0, 0], x[0, 1] = 1, -1, 3000.9, 3000
    assert aneroid.compile(layer, (x,), "m.pte").verdict == "agrees"
    assert abs((aneroid.run("m.pte", (x,))[0] - layer(x).numpy()).mean()) > 0.8
    assert aneroid.verify("m.pte", (x,), expect=(layer(x) + 2,)).verdict == "disagrees"
