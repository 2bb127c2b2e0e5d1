"""Recording Core ML's plan and comparing with it.

There is no Mac here, so Core ML's side is stood in for by coremltools' own data classes.
"""

import json
import platform
import subprocess
from unittest import mock

import coremltools as ct
import pytest
import torch
from coremltools.models import compute_device as devices
from coremltools.models import compute_plan as plans
from exporting import DEMO, command, command_json, export_package, export_pte, exported

import aneroid

# Their constructors want a handle from Core ML.
ANE = object.__new__(devices.MLNeuralEngineComputeDevice)
CPU = object.__new__(devices.MLCPUComputeDevice)
GPU = object.__new__(devices.MLGPUComputeDevice)


def block_of(function):
    kind = plans.MLModelStructureProgramValueType()
    operations = [
        plans.MLModelStructureProgramOperation(
            {},
            op.type if op.type == "const" else f"ios18.{op.type}",
            [plans.MLModelStructureProgramNamedValueType(out.name, kind) for out in op.outputs],
            [],
            None,
        )
        for op in function.block_specializations[function.opset].operations
    ]
    return plans.MLModelStructureProgramBlock([], operations, [])


def structure_of(spec):
    if spec.HasField("pipeline"):
        stages = [(f"model{i}", structure_of(m)) for i, m in enumerate(spec.pipeline.models)]
        return plans.MLModelStructure(None, None, plans.MLModelStructurePipeline(stages))
    functions = {
        name: plans.MLModelStructureProgramFunction([], block_of(function))
        for name, function in spec.mlProgram.functions.items()
    }
    return plans.MLModelStructure(None, plans.MLModelStructureProgram(functions), None)


def usage_of(op):
    """Everything is eligible and on the CPU, but `tanh`, which is not and is on the GPU."""
    if op.operator_name == "const":
        return None
    if op.operator_name.endswith("tanh"):
        return plans.MLComputePlanDeviceUsage(GPU, [CPU, GPU])
    return plans.MLComputePlanDeviceUsage(CPU, [CPU, GPU, ANE])


@pytest.fixture
def mac(monkeypatch, tmp_path):
    """Stands in for an M4 Pro, and returns the compute units that Core ML is asked for."""
    specs, asked = {}, []

    def compile_model(package):
        compiled = tmp_path / f"{len(specs)}.mlmodelc"
        compiled.mkdir()
        specs[str(compiled)] = ct.utils.load_spec(package)
        return str(compiled)

    def load_from_path(path, compute_units):
        asked.append(compute_units)
        plan = mock.create_autospec(plans.MLComputePlan, instance=True)
        plan.model_structure = structure_of(specs[path])
        plan.get_compute_device_usage_for_mlprogram_operation.side_effect = usage_of
        plan.get_estimated_cost_for_mlprogram_operation.return_value = plans.MLComputePlanCost(0.25)
        return plan

    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setattr(platform, "mac_ver", lambda: ("26.1", ("", "", ""), "arm64"))
    monkeypatch.setattr(subprocess, "check_output", lambda *_, **__: "Apple M4 Pro\n")
    monkeypatch.setattr(ct.models.utils, "compile_model", compile_model)
    monkeypatch.setattr(plans.MLComputePlan, "load_from_path", load_from_path)
    return asked


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    x = torch.randn(2, 8)
    export_package(folder / "m.mlpackage", lambda x: (x + 1).tanh(), [x])
    skipped = {"skip_ops_for_coreml_delegation": ["aten.sin.default"]}
    export_pte(folder / "two.pte", lambda x: (x + 1).sin().tanh(), [x], **skipped)
    return folder


def differing(program):
    return [op["type"] for op in program["ops"] if op["recorded"]["differs"]]


def test_a_recorded_plan_sets_the_target_and_shows_what_differs(models, mac, tmp_path):
    model = models / "m.mlpackage"
    plan = aneroid.device.record_plan(model, tmp_path / "plan.jsonl", units="all")
    assert mac == [ct.ComputeUnit.ALL]
    assert list(tmp_path.glob("*.mlmodelc")) == []
    record = json.loads(plan.read_text())
    assert [op["op"] for op in record["ops"]] == ["cast", "add", "tanh"]
    report = command_json("check", model, "--plan", plan)
    (program,) = report["programs"]
    assert (report["device"], program["os"], program["units"]) == ("m4pro", "macos26", "all")
    assert differing(program) == ["tanh"]
    text = " ".join(command("check", model, "--plan", plan).stdout.split())
    assert "agrees on 2 of 3 ops" in text
    assert "forecast cpu (eligible), recorded gpu (not eligible)" in text


def test_each_program_of_a_pte_has_its_line(models, mac):
    plan = aneroid.device.record_plan(models / "two.pte")
    assert plan == models / "two.plan.jsonl"
    report = aneroid.check(models / "two.pte", plan=plan)
    assert [differing(program) for program in report.programs] == [[], ["tanh"]]


def test_each_function_is_planned_alone(mac, tmp_path):
    x = torch.randn(2, 8)
    programs = {"first": exported(torch.tanh, [x]), "second": exported(torch.erf, [x])}
    model = aneroid.compile(programs, output=tmp_path / "m.mlpackage").path
    report = aneroid.check(model, plan=aneroid.device.record_plan(model))
    assert len(mac) == 2
    assert [differing(program) for program in report.programs] == [["tanh"], []]


def test_each_stage_of_a_pipeline_has_its_line(models, mac, tmp_path):
    stage = ct.utils.load_spec(str(models / "m.mlpackage"))
    pipeline = ct.proto.Model_pb2.Model(specificationVersion=9, description=stage.description)
    pipeline.pipeline.models.extend([stage, stage])
    model = tmp_path / "pipeline.mlmodel"
    model.write_bytes(pipeline.SerializeToString())
    report = aneroid.check(model, plan=aneroid.device.record_plan(model))
    assert [differing(program) for program in report.programs] == [["tanh"], ["tanh"]]
    assert report.ms == pytest.approx(2 * report.programs[0]["ms"])


def test_a_file_of_many_plans_is_searched_by_model_and_device(models, mac, tmp_path):
    model, plan = models / "m.mlpackage", tmp_path / "plans.jsonl"
    record = json.loads(aneroid.device.record_plan(model, plan).read_text())
    records = [record | {"file": "other", "chip": "m1"}, record, record | {"chip": "m2"}]
    plan.write_text("\n".join(map(json.dumps, records)))
    assert aneroid.check(model, plan=plan).data["device"] == "m4pro"
    assert aneroid.check(model, plan=plan, device="M2").programs[0]["recorded_on"][:2] == "m2"
    assert "called model.pte" in command("check", DEMO, "--plan", plan, exits=2).stderr
    plan.write_text(json.dumps(record | {"ops": record["ops"][1:3]}, indent=2))
    assert "does not have the other 1" in command("check", model, "--plan", plan).stdout
    assert "another model" in command("check", DEMO, "--plan", plan, exits=2).stderr


def test_recording_refuses_bad_requests(models, mac, monkeypatch):
    model = models / "m.mlpackage"
    with pytest.raises(aneroid.Error, match="cpu_and_ne"):
        aneroid.device.record_plan(model, units="ane")
    with pytest.raises(aneroid.Error, match="would change the input"):
        aneroid.device.record_plan(model, model / "Manifest.json")
    monkeypatch.setattr(platform, "system", lambda: "Linux")
    with pytest.raises(aneroid.Error, match="needs a Mac"):
        aneroid.device.record_plan(model)
    assert mac == []
