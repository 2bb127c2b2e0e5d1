"""`fix`, judged by PyTorch, ExecuTorch's runtime and coremltools."""

import hashlib

import numpy as np
import pytest
import torch
from executorch.exir import ExecutorchBackendConfig, to_edge_transform_and_lower
from executorch.exir.passes import MemoryPlanningPass
from exporting import (
    DEMO,
    command,
    command_json,
    export_package,
    export_pte,
    exported,
    lower,
    partitioner,
)
from judges import assert_steps_agree, load_with_coremltools, run_with_executorch, run_with_torch
from torch import nn
from torchao.quantization import IntxWeightOnlyConfig, PerAxis, PerGroup, quantize_

import aneroid

DEMO_INPUTS = sorted(DEMO.parent.glob("inputs_step*.npz"))
DEMO_EXPECTED = sorted(DEMO.parent.glob("expected_step*.npz"))


def tensors_in(files):
    return [[torch.tensor(array) for array in np.load(file).values()] for file in files]


def rules_in(path, **options):
    findings = aneroid.check(path, **options).findings
    return {finding.rule for finding in findings if finding.severity != "note"}


def fixed_and_judged(path, steps, expected, **options):
    """Repairs a .pte, and has ExecuTorch and coremltools judge the result."""
    report = aneroid.fix(path, path.with_name("fixed.pte"), steps, **options)
    load_with_coremltools(report.path)
    assert_steps_agree(run_with_executorch(report.path, steps), expected)
    return report


class ShortConvolution(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv1d(16, 16, 3, groups=16)
        self.register_buffer("past", torch.zeros(1, 16, 2))

    def forward(self, x):
        window = torch.cat([self.past, x], dim=-1)
        self.past.copy_(window[:, :, 1:])
        return self.convolution(window)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_the_demo_is_repaired_and_runs_in_executorch(tmp_path):
    fixed = tmp_path / "fixed.pte"
    report = command_json("fix", DEMO, "-o", fixed, "--inputs", *DEMO_INPUTS)
    applied = {repair["rule"] for repair in report["repairs"] if repair["applied"]}
    assert applied >= {"diagonal-as-mask", "narrow-state", "stacked-cache", "extent-limit"}
    assert "aten::copy_" in report["kernels"]
    assert not rules_in(fixed)
    load_with_coremltools(fixed)
    outputs = run_with_executorch(fixed, tensors_in(DEMO_INPUTS))
    assert_steps_agree(outputs, tensors_in(DEMO_EXPECTED))


def test_the_delegate_refuses_an_output_that_would_overrun(capfd):
    with pytest.raises(RuntimeError):
        run_with_executorch(DEMO, tensors_in(DEMO_INPUTS))
    assert "overwrites other memory" in capfd.readouterr().err


def test_output_is_reproducible_and_a_second_run_changes_nothing(tmp_path):
    first, again, second = (tmp_path / f"{name}.pte" for name in ("first", "again", "second"))
    aneroid.fix(DEMO, first)
    aneroid.fix(DEMO, again)
    assert aneroid.fix(first, second).repairs == []
    assert first.read_bytes() == again.read_bytes() == second.read_bytes()


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (torch.diagonal, (5, 5)),
        (torch.diagonal, (3, 6)),
        (lambda x: torch.diagonal(x).mean(), (5, 5)),
        (lambda x: x + torch.diagonal(x), (5, 5)),
        (lambda x: (torch.diagonal(x) * 2).relu(), (4, 4)),
    ],
)
def test_diagonal(tmp_path, function, shape):
    x = torch.randn(shape) + 1
    path = export_pte(tmp_path / "m.pte", function, [x], known_faults=True)
    assert "diagonal-as-mask" in rules_in(path)
    assert not aneroid.verify(path, (x,), expect=(function(x),))
    report = fixed_and_judged(path, [(x,)], [[function(x)]])
    assert report.repairs == ["diagonal-as-mask"]
    assert report.data["runs"][0]["changes"]


@pytest.mark.parametrize(("rows", "kernels"), [(1, []), (3, ["aten::cat.out"])])
def test_a_70000_wide_linear_is_split(tmp_path, rows, kernels):
    model, x = nn.Sequential(nn.Linear(128, 70000), nn.Tanh()), torch.randn(rows, 128)
    quantize_(model, IntxWeightOnlyConfig(torch.int4, PerAxis(0)))
    path = export_pte(tmp_path / "m.pte", model, [x])
    assert "extent-limit" in rules_in(path)
    report = fixed_and_judged(path, [(x,)], run_with_torch(model, [(x,)]))
    assert "extent-limit" not in rules_in(report.path)
    assert report.kernels == kernels
    assert report.path.stat().st_size < 1.02 * path.stat().st_size


def test_state_becomes_a_buffer_in_every_method(tmp_path):
    model, steps = ShortConvolution(), [(torch.randn(1, 16, 1),) for _ in range(4)]
    programs = {name: exported(model, steps[0]) for name in ("forward", "other")}
    path = lower(tmp_path / "m.pte", programs)
    expected = run_with_torch(model, steps)
    report = fixed_and_judged(path, steps, expected)
    assert "narrow-state" not in rules_in(report.path)
    assert_steps_agree(run_with_executorch(report.path, steps, "other"), expected)


def test_a_package_changes_its_interface_only_if_allowed(tmp_path):
    model, x = ShortConvolution(), torch.randn(1, 16, 1)
    path = export_package(tmp_path / "m.mlpackage", model, [x])
    assert aneroid.fix(path, tmp_path / "same.mlpackage").repairs == []
    report = aneroid.fix(path, tmp_path / "io.mlpackage", allow="interface")
    assert "past_in: fp16[1, 16, 2]" in report.data["interface"][0]
    load_with_coremltools(report.path)
    session, past = aneroid.Session(report.path), np.zeros((1, 16, 2), np.float16)
    for step in (x, 2 * x, -x):
        y, past = session(step, past)
        assert_steps_agree([[y]], run_with_torch(model, [(step,)]))


def test_cache_layers_become_inputs_if_allowed(tmp_path):

    def attend(x, cache):
        for layer in range(2):
            x = torch.softmax(x @ cache[layer].mT, -1) @ cache[layer]
        return x

    x, cache = torch.randn(1, 2, 1, 16), torch.randn(2, 1, 2, 8, 16)
    edge = to_edge_transform_and_lower(exported(attend, (x, cache)), partitioner=[partitioner()])
    unplanned = ExecutorchBackendConfig(
        memory_planning_pass=MemoryPlanningPass(alloc_graph_input=False)
    )
    path = tmp_path / "m.pte"
    path.write_bytes(bytes(edge.to_executorch(unplanned).buffer))
    expected = [[attend(x, cache)]]
    assert fixed_and_judged(path, [(x, cache)], expected).kernels == ["aten::select_copy.int_out"]
    report = aneroid.fix(path, tmp_path / "layers.pte", allow="interface")
    assert report.kernels == []
    assert_steps_agree(run_with_executorch(report.path, [(x, *cache)]), expected)


def test_grouped_weights_are_requantised_only_if_allowed(tmp_path):
    model, x = nn.Linear(2048, 1024, bias=False), torch.randn(1, 2048)
    quantize_(model, IntxWeightOnlyConfig(torch.int4, PerGroup(32)))
    path = export_pte(tmp_path / "m.pte", model, [x])
    assert aneroid.fix(path, tmp_path / "same.pte").repairs == []
    expected = run_with_torch(model, [(x,)])
    report = fixed_and_judged(path, [(x,)], expected, allow="lossy", weights="int8")
    assert "block-scales" not in rules_in(report.path)
    assert "output_0 changed by up to" in report.data["runs"][0]["changes"][0]


def test_a_second_rounding_keeps_the_file_small_and_loses_less_than_the_first(tmp_path):
    model, x = nn.Linear(2048, 1024, bias=False), torch.randn(1, 2048)
    exact = model(x).detach().numpy()
    quantize_(model, IntxWeightOnlyConfig(torch.int4, PerGroup(32)))
    once = model(x).detach().numpy()
    path = export_pte(tmp_path / "m.pte", model, [x])
    fixed = aneroid.fix(path, tmp_path / "fixed.pte", allow="lossy").path
    assert "block-scales" not in rules_in(fixed)
    assert 8 * fixed.stat().st_size / (2048 * 1024) < 6.2
    twice = np.asarray(run_with_executorch(fixed, [(x,)])[0][0])
    assert np.linalg.norm(twice - once) < np.linalg.norm(once - exact) / 3


def test_squares_are_rescaled_even_if_the_inputs_do_not_overflow(tmp_path):
    def norm(x):
        return x * torch.rsqrt((x * x).mean(-1, keepdim=True) + 1e-5)

    x = torch.randn(4, 64)
    path = export_pte(tmp_path / "m.pte", norm, [x])
    assert aneroid.fix(path, tmp_path / "same.pte", (x,)).repairs == ["square-overflow"]
    x[0] = 0
    report = fixed_and_judged(path, [(x * 900,)], [[norm(x * 900)]])
    assert report.repairs == ["square-overflow"]


FAULTS = {
    "softplus-overflow": (lambda x: nn.functional.softplus(x * 20), (8, 64)),
    "logsumexp-overflow": (lambda x: torch.logsumexp(x * 9, 1), (8, 64)),
    "log-of-softmax": (lambda x: torch.log_softmax(x * 20, 1), (8, 64)),
    "pow-base-two": (lambda x: 2**x, (8, 64)),
    "pad-mode": (lambda x: nn.functional.pad(x, (1,) * 6, "reflect"), (1, 2, 4, 4, 4)),
    "strided-dilated-conv": (nn.Conv1d(4, 4, 3, stride=2, dilation=2), (1, 4, 32)),
    "batch-norm-rank": (nn.BatchNorm3d(3), (1, 3, 4, 4, 4)),
    "conv-corner": (nn.Conv2d(3, 4, (3, 2), stride=2, padding=1), (1, 3, 8, 8)),
    "fused-attention": (
        lambda x: nn.functional.scaled_dot_product_attention(x, x, x),
        (1, 2, 8, 16),
    ),
}


@pytest.mark.parametrize("rule", FAULTS)
def test_a_reported_fault_gets_its_safe_form(tmp_path, rule):
    model, shape = FAULTS[rule]
    steps = [(torch.randn(shape),)]
    path = export_pte(tmp_path / "m.pte", model, steps[0])
    report = fixed_and_judged(path, steps, run_with_torch(model, steps))
    assert rule in report.repairs
    assert rule not in {finding.rule for finding in report.findings}


def test_a_kernel_that_cannot_be_run_is_stood_in_for(tmp_path):
    def function(x):
        return torch.diagonal(x * 2).nextafter(x[0])

    x = torch.randn(5, 5)
    unknown = [torch.ops.aten.nextafter.default]
    path = export_pte(tmp_path / "m.pte", function, [x], known_faults=True, non_core_ops=unknown)
    (run,) = aneroid.fix(path, tmp_path / "fixed.pte").data["runs"]
    assert "nextafter" in run["not_run"]
    assert run["verdict"] == "not-judged"
    assert not any(output["mismatch"] for output in run["outputs"])


def test_a_failed_check_writes_nothing_and_leaves_the_input(tmp_path):
    path = export_pte(tmp_path / "m.pte", nn.Softplus(), [torch.randn(8, 64)])
    before = hashlib.sha256(path.read_bytes()).digest()
    done = command("fix", path, "-o", tmp_path / "fixed.pte", "--tolerance", 0, exits=1)
    assert "was not written" in " ".join(done.stdout.split())
    with pytest.raises(aneroid.Mismatch):
        aneroid.fix(path, tmp_path / "fixed.pte", tolerance=0)
    assert [file.name for file in tmp_path.iterdir()] == ["m.pte"]
    assert hashlib.sha256(path.read_bytes()).digest() == before
