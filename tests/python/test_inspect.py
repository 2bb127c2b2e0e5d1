"""`aneroid inspect` and `extract`, judged by coremltools and by ExecuTorch's own extractor."""

import shutil
from collections import Counter
from pathlib import Path

import coremltools as ct
import pytest
import torch
from executorch.examples.apple.coreml.scripts.extract_coreml_models import extract_coreml_models
from exporting import DEMO, command, command_json, export_package, export_pte, exported, lower

import aneroid


def files_of(folder):
    return {p.relative_to(folder): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


def op_counts(package):
    counts = Counter()
    for function in ct.utils.load_spec(str(package)).mlProgram.functions.values():
        counts.update(op.type for op in function.block_specializations[function.opset].operations)
    return counts


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    layer, x = torch.nn.Linear(8, 8), torch.randn(2, 8)
    shutil.copy(DEMO, folder / "demo.pte")
    export_package(folder / "layer.mlpackage", layer, [x])
    export_pte(folder / "portable.pte", torch.sin, [x], delegate=False)
    export_pte(
        folder / "partitions.pte",
        lambda x: (x + 1).sin() * 3,
        [x],
        skip_ops_for_coreml_delegation=["aten.sin.default"],
    )
    methods = {"prefill": exported(layer, [x]), "decode": exported(layer, [x[:1]])}
    lower(folder / "shared.pte", methods)
    return folder


@pytest.mark.parametrize(("name", "count"), [("demo", 1), ("partitions", 2), ("shared", 1)])
def test_extract_writes_what_executorch_writes(models, tmp_path, name, count):
    model = models / f"{name}.pte"
    theirs = extract_coreml_models(model.read_bytes(), tmp_path / "theirs")
    printed = command("extract", model, "-o", tmp_path / "ours").stdout.splitlines()
    assert [Path(line).parent for line in printed] == [tmp_path / "ours" / f.name for f in theirs]
    assert len(theirs) == count
    assert files_of(tmp_path / "ours") == files_of(tmp_path / "theirs")
    expected = sum((op_counts(Path(line, "model.mlpackage")) for line in printed), Counter())
    assert command_json("inspect", model)["op_counts"] == expected


@pytest.mark.parametrize(
    ("name", "words"), [("portable.pte", "no Core ML program"), ("layer.mlpackage", "only a .pte")]
)
def test_extract_says_when_there_is_nothing_to_extract(models, tmp_path, name, words):
    assert words in command("extract", models / name, "-o", tmp_path / "out", exits=2).stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("output", [".", "model.pte"])
def test_extract_replaces_nothing(tmp_path, output):
    shutil.copy(DEMO, tmp_path / "model.pte")
    before = files_of(tmp_path)
    command("extract", "model.pte", "-o", output, cwd=tmp_path, exits=2)
    assert files_of(tmp_path) == before


def test_inspect_shows_a_method_as_the_app_calls_it(models):
    (method,) = command_json("inspect", models / "partitions.pte")["methods"]
    assert [port["type"] for port in method["inputs"] + method["outputs"]] == ["fp32[2, 8]"] * 2
    assert method["delegates"] == {"CoreMLBackend": 2}
    assert method["kernels"] == {"aten::sin.out": 1}
    assert "1 aten::sin.out" in command("inspect", models / "partitions.pte").stdout


def test_inspect_shows_functions_and_states(models):
    shared = aneroid.inspect(models / "shared.pte").data
    inputs = {f["name"]: f["inputs"][0]["type"] for f in shared["functions"]}
    assert inputs == {"prefill": "fp32[2, 8]", "decode": "fp32[1, 8]"}
    assert shared["constant_bytes"] < 2 * 2 * 8 * 8  # The functions share their weights.
    (function,) = aneroid.inspect(DEMO).data["functions"]
    assert [state["type"] for state in function["states"]] == ["state<fp16[1, 32, 2]>"]


def test_the_mil_listing_reads_back_with_the_same_ops(models, tmp_path):
    package = models / "layer.mlpackage"
    (tmp_path / "model.mil").write_text(command("inspect", package, "--format", "mil").stdout)
    assert aneroid.inspect(tmp_path / "model.mil").op_counts == op_counts(package)
    assert aneroid.mil_text(package) == (tmp_path / "model.mil").read_text()
