"""What Aneroid writes and refuses, where Core ML is known to be stricter than MIL's documents."""

import re
from importlib import metadata

import coremltools as ct
import pytest
import torch
from coremltools.converters.mil.frontend.milproto.load import load
from executorch.exir import to_edge_transform_and_lower
from exporting import Function, export_pte, exported, lower
from judges import assert_agree, assert_steps_agree, load_with_coremltools, run_with_torch
from torch import nn
from torch.export import Dim

import aneroid
from aneroid.executorch import Partitioner

ROW = torch.randn(1, 32)


def faults(path, **options):
    findings = aneroid.check(path, **options).findings
    return {f.rule for f in findings if f.effect != "slow" and f.severity != "note"}


def op_types(path):
    return [op["type"] for program in aneroid.check(path).programs for op in program["ops"]]


@pytest.mark.parametrize("os", ["ios15", "ios16", "ios17", "ios18"])
def test_coremltools_would_add_no_parameter(tmp_path, os):
    class Assorted(nn.Module):
        def __init__(self):
            super().__init__()
            self.up, self.norm = nn.ConvTranspose2d(2, 2, 3, 2, 1, 1), nn.GroupNorm(1, 2)

        def forward(self, x):
            y = self.norm(self.up(x))
            pooled = nn.functional.avg_pool2d(y, 2) + nn.functional.max_pool2d(y, 2)
            return pooled.topk(2)[0], y.argmin(1), y.cumsum(2), y.gather(1, (y > 0).long()) @ y

    report = aneroid.compile(
        Assorted(), torch.ones(1, 2, 3, 3), tmp_path / "m.mlpackage", os=os, tolerance=1
    )
    spec = ct.utils.load_spec(str(report.path))
    weights = report.path / "Data/com.apple.CoreML/weights"
    theirs = load(spec, spec.specificationVersion, str(weights)).functions["main"].operations
    function = spec.mlProgram.functions["main"]
    ours = {
        op.outputs[0].name: set(op.inputs)
        for op in function.block_specializations[function.opset].operations
    }
    for op in (op for op in theirs if op.op_type != "const"):
        assert set(op.inputs) == ours[op.outputs[0].name], op.op_type
    assert not faults(report.path)


class Stateful(nn.Module):
    def __init__(self, update):
        super().__init__()
        self.update = update
        self.register_buffer("kept", torch.zeros(1, 32))

    def forward(self, x):
        return self.update(self.kept, x)


def test_state_is_written_and_read_back(tmp_path):
    model = Stateful(lambda kept, x: kept.add_(x).tanh())
    report = aneroid.compile(model, ROW, tmp_path / "m.pte")
    types = op_types(report.path)
    assert types[types.index("write_state") :][:3] == ["write_state", "read_state", "tanh"]
    assert "Xcode 16" in " ".join(str(report).split())


def test_a_constant_reaches_state_through_an_op(tmp_path):
    def update(kept, x):
        result = x + kept
        kept.fill_(3)
        return result

    session = aneroid.Session(aneroid.compile(Stateful(update), ROW, tmp_path / "m.pte").path)
    assert "write_state" in op_types(tmp_path / "m.pte")
    assert not faults(tmp_path / "m.pte")
    assert_steps_agree([session(ROW), session(ROW)], run_with_torch(Stateful(update), [[ROW]] * 2))


def test_only_shared_weights_make_a_multifunction_model(tmp_path):
    def oldest(models):
        report = aneroid.compile(models, {"a": ROW, "b": ROW}, tmp_path / "m.pte")
        return report.data["after"]["needs"]

    layer = nn.Linear(32, 32)
    assert oldest({"a": layer, "b": layer}) == {"os": "ios18", "executorch": "1.2"}
    assert oldest({"a": layer, "b": nn.Linear(32, 32)})["executorch"] == "1.0"
    assert oldest({"a": layer, "b": Function(lambda _: 7)})["executorch"] == "1.0"


def enumerated(path, lengths, shapes, **options):
    model = Function(lambda a, b: a.sum() + b.sum())
    dynamic = {"inputs": tuple({1: length} for length in lengths)}
    example = (torch.ones(1, 4), torch.ones(1, 8))
    return aneroid.compile(
        exported(model, example, dynamic_shapes=dynamic),
        None,
        path,
        enumerated_shapes=shapes,
        **options,
    )


def test_enumerated_shapes_go_in_pairs(tmp_path):
    path, n, m = tmp_path / "m.mlpackage", Dim("n", max=16), Dim("m", max=16)
    short = {"inputs_0": [[1, 1], [1, 4]]}
    enumerated(path, (n, 2 * n), short)
    assert aneroid.run(path, (torch.ones(1, 1), torch.ones(1, 2)))[0] == 3
    with pytest.raises(aneroid.Error, match="position"):
        aneroid.run(path, (torch.ones(1, 1), torch.ones(1, 8)))
    with pytest.raises(aneroid.Error, match="list the shapes of `inputs_1` too"):
        enumerated(path, (n, m), short)
    with pytest.raises(aneroid.Error, match="as many"):
        enumerated(path, (n, m), short | {"inputs_1": [[1, 8]]})
    with pytest.raises(aneroid.Error, match="iOS 18"):
        enumerated(path, (n, 2 * n), short, os="ios17")


def test_an_unbounded_size_gets_the_bound_of_coremltools(tmp_path):
    shapes = {"inputs": ({1: Dim("n")},)}
    path = aneroid.compile(
        Function(torch.sin), ROW, tmp_path / "m.mlpackage", dynamic_shapes=shapes
    ).path
    (feature,) = ct.utils.load_spec(str(path)).description.input
    assert feature.type.multiArrayType.shapeRange.sizeRanges[1].upperBound == 2**31 - 1


def test_an_unused_input_is_read_and_may_be_left_out(tmp_path):
    path = aneroid.compile(Function(lambda x, _: -x), (ROW, ROW), tmp_path / "m.mlpackage").path
    assert re.search(r"identity\(x = inputs_1\)", aneroid.mil_text(path))
    load_with_coremltools(path)
    assert_agree(aneroid.run(path, (ROW, ROW)), [-ROW])
    assert_agree(aneroid.run(path, {"inputs_0": ROW}), [-ROW])


def test_no_inputs_need_ios18(tmp_path):
    with pytest.raises(aneroid.Error, match="no input"):
        aneroid.compile(Function(lambda: torch.rand(3)), (), tmp_path / "m.pte", os="ios17")


def test_a_test_for_nan_stays_in_fp32(tmp_path):
    model = Function(lambda x: torch.where(x.isnan(), 1.0, x).exp())
    report = aneroid.compile(model, ROW, tmp_path / "m.pte")
    assert re.search(r"not_equal\(x = inputs_0, y = inputs_0\)", aneroid.mil_text(report.path))


@pytest.mark.parametrize(
    ("function", "example", "release"),
    [(torch.relu, ROW, "ios15"), (torch.relu, ROW.half(), "ios16")],
)
def test_the_partitioner_takes_the_oldest_release(tmp_path, function, example, release):
    lowered = to_edge_transform_and_lower(
        exported(function, [example]), partitioner=[Partitioner()]
    )
    (tmp_path / "m.pte").write_bytes(lowered.to_executorch().buffer)
    assert aneroid.check(tmp_path / "m.pte").data["needs"]["os"] == release


def test_a_stock_batch_of_one_is_refused_until_it_is_repaired(tmp_path):
    model, shapes = nn.Linear(32, 4), ({0: Dim("n", max=8)},)
    path = lower(tmp_path / "m.pte", exported(model, [ROW.repeat(3, 1)], dynamic_shapes=shapes))
    if metadata.version("executorch").startswith("1.5."):
        assert faults(path) == {"size-one-refused"}
        with pytest.raises(aneroid.Error, match="2 to 8"):
            aneroid.run(path, ROW)
    else:  # Later releases start the range at 1 themselves.
        assert faults(path) == set()
        assert_agree(aneroid.run(path, ROW), [model(ROW)])
    assert_agree(aneroid.run(aneroid.fix(path, tmp_path / "f.pte", ROW).path, ROW), [model(ROW)])


def test_a_stock_roll_backwards_is_repaired(tmp_path):
    shapes = {"inputs": ({1: Dim("n", min=5, max=32)},)}
    path = lower(
        tmp_path / "m.pte", exported(lambda x: x.roll(-2, 1), [ROW], dynamic_shapes=shapes)
    )
    assert "negative-mod" in faults(path)
    with pytest.raises(aneroid.Error, match="out of range"):
        aneroid.run(path, ROW)
    assert_agree(aneroid.run(aneroid.fix(path, tmp_path / "f.pte").path, ROW), [ROW.roll(-2, 1)])


def test_a_wide_stride_is_not_compiled_in_fp32(tmp_path):
    model, x = nn.ConvTranspose1d(2, 2, 16, 16), torch.randn(1, 2, 3)
    stock = export_pte(tmp_path / "stock.pte", model, [x], precision=ct.precision.FLOAT32)
    assert faults(stock) == {"deconv-stride"}
    path = aneroid.compile(model, x, tmp_path / "m.pte", precision="fp32").path
    assert not faults(path)
    assert_agree(aneroid.run(path, x), [model(x)], 1e-5)
