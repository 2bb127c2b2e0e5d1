"""`aneroid.device`, through coremltools' own interface, with Aneroid standing in for Core ML."""

import json
import platform
import re

import coremltools as ct
import pytest
import torch
from coremltools.converters.mil.mil.ops.registry import SSAOpRegistry
from exporting import DEMO, ROOT
from torch import nn

import aneroid
import aneroid.coremltools
from aneroid.device import __main__ as device_command


@pytest.fixture
def stand_in():
    aneroid.coremltools.enable()
    yield aneroid.coremltools
    aneroid.coremltools.disable()


def test_each_function_is_judged_on_each_unit(stand_in, tmp_path):
    x = (torch.randn(2, 8),)
    models = {"first": nn.Linear(8, 8), "second": nn.Linear(8, 4)}
    path = aneroid.compile(models, dict.fromkeys(models, x), tmp_path / "m.pte").path
    report = aneroid.device.verify(path, x, method="second")
    assert report
    assert len({(run["program"], run["units"]) for run in report.data["runs"]}) == 8
    assert "on no Apple hardware" in str(report)


def test_the_first_value_that_parts_is_named(stand_in, tmp_path):
    layers = [nn.Linear(8, 8, bias=False) for _ in range(80)]
    for number, layer in enumerate(layers):
        layer.weight.data = torch.eye(8).roll(1, 0) * {50: 40, 51: 1 / 40}.get(number, 1)
    x = (torch.linspace(800, 1000, 8)[None],)
    path = aneroid.compile(nn.Sequential(*layers), x, tmp_path / "m.mlpackage", run=False).path
    stand_in.enable(numerics="ane")
    (run,) = aneroid.device.verify(path, x, units="cpu_and_ne").data["runs"]
    assert (run["verdict"], run["first_to_part"]) == (
        "disagrees",
        {"op": "linear", "name": "linear_50"},
    )


def test_a_model_that_core_ml_refuses_disagrees(stand_in, monkeypatch, tmp_path):
    def refuse(*_, **__):
        raise RuntimeError("Error compiling model")

    monkeypatch.setattr(ct.models.MLModel, "predict", refuse)
    path = aneroid.compile(nn.ReLU(), (torch.randn(4),), tmp_path / "m.pte").path
    report = aneroid.device.verify(path, units="all")
    assert (report.verdict, report.data["runs"][0]["failure"]) == (
        "disagrees",
        "Error compiling model",
    )


@pytest.mark.skipif(platform.system() == "Darwin", reason="Core ML is at hand")
def test_without_a_mac_it_says_so(capsys):
    assert device_command.main([str(DEMO)]) == 2
    assert "needs a Mac" in capsys.readouterr().err


def emitted_ops():
    """The MIL ops that the lowerings and their helpers build by name."""
    files = [*(ROOT / "src/lower").rglob("*.cpp"), *(ROOT / "src/rewrite").glob("*.*")]
    files += [ROOT / "src/passes/legalize.cpp", ROOT / "src/passes/legal_ops.cpp"]
    built = r'(?:\b(?:op|results|unary|binary|reduce|scatter)\(|\? |: )\s*"(\w+)"'
    named = {name for file in files for name in re.findall(built, file.read_text())}
    return named & set(SSAOpRegistry.core_ops)


def test_the_recording_covers_every_op_that_the_compiler_emits(stand_in, tmp_path):
    output = tmp_path / "recording.jsonl"
    assert device_command.main(["--record", str(output), "--units", "cpu_only"]) == 0
    records = [json.loads(line) for line in output.read_text().splitlines()]
    assert {record["runtime"] for record in records} == {"aneroid"}
    assert str(tmp_path) not in output.read_text()
    assert len(emitted_ops()) > 50
    missing = emitted_ops() - {op for record in records for op in record["ops"]}
    assert missing == {"non_maximum_suppression", "random_categorical"}
