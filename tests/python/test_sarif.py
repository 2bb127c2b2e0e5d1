"""SARIF logs, judged by the classes that Microsoft generates from the format's schema."""

import json
import re
import shutil
from urllib.parse import unquote

import attrs
import sarif_om
import torch
from exporting import DEMO, ROOT, command, command_json, export_pt2, export_pte

import aneroid

# The generated classes know their members' names and which are required, but not their types.
CLASSES = {
    "runs": [sarif_om.Run],
    "tool": sarif_om.Tool,
    "driver": sarif_om.ToolComponent,
    "rules": [sarif_om.ReportingDescriptor],
    "shortDescription": sarif_om.MultiformatMessageString,
    "fullDescription": sarif_om.MultiformatMessageString,
    "help": sarif_om.MultiformatMessageString,
    "defaultConfiguration": sarif_om.ReportingConfiguration,
    "results": [sarif_om.Result],
    "message": sarif_om.Message,
    "locations": [sarif_om.Location],
    "physicalLocation": sarif_om.PhysicalLocation,
    "artifactLocation": sarif_om.ArtifactLocation,
    "region": sarif_om.Region,
    "logicalLocations": [sarif_om.LogicalLocation],
}


def load(record, kind):
    if isinstance(kind, list):
        assert isinstance(record, list)
        return [load(item, kind[0]) for item in record]
    if kind is None:
        return record
    names = {field.metadata["schema_property_name"]: field.name for field in attrs.fields(kind)}
    return kind(**{names[key]: load(value, CLASSES.get(key)) for key, value in record.items()})


def run_of(*arguments, **options):
    text = command("check", *arguments, "--format", "sarif", **options).stdout
    log = load(json.loads(text), sarif_om.SarifLog)
    assert log.version == "2.1.0"
    (run,) = log.runs
    assert {result.rule_id for result in run.results} == {rule.id for rule in run.tool.driver.rules}
    return run


def test_each_finding_is_a_result(tmp_path):
    model = shutil.copy(DEMO, tmp_path / "mod\u00e8le #1.pte")
    findings = command_json("check", model, exits=1)["findings"]
    results = run_of(model, cwd=tmp_path, exits=1).results
    assert [(r.rule_id, r.level) for r in results] == [(f["rule"], f["severity"]) for f in findings]
    for result, finding in zip(results, findings, strict=True):
        assert finding["message"] in re.sub(r"\\(.)", r"\1", result.message.text)
        assert not re.search(r"(?<!\\)\[", result.message.text)
    uri = results[0].locations[0].physical_location.artifact_location.uri
    assert uri == "mod%C3%A8le%20%231.pte"
    outside = run_of(model, cwd=ROOT, exits=1).results[0].locations[0].physical_location
    assert unquote(outside.artifact_location.uri) == f"file://{model}"


def test_baselines_and_budgets_show(tmp_path):
    baseline = tmp_path / "baseline.json"
    command("check", DEMO, "--ignore", "narrow-state", "--write-baseline", baseline)
    results = run_of(DEMO, "--baseline", baseline, "--budget", "0.0001", exits=1).results
    new = {r.rule_id for r in results if r.baseline_state == "new" and r.level != "note"}
    assert new == {"narrow-state", "latency-budget"}


class Smooth(torch.nn.Module):
    def forward(self, x):
        return torch.nn.functional.softplus(x)


def test_a_result_lies_at_its_source_line(tmp_path):
    source = export_pt2(tmp_path / "m.pt2", Smooth(), [torch.ones(4)])
    model = export_pte(tmp_path / "m.pte", Smooth(), [torch.ones(4)])
    (result,) = run_of(model, "--source", source, cwd=ROOT).results
    place = result.locations[0].physical_location
    assert place.artifact_location.uri == "tests/python/test_sarif.py"
    assert place.region.start_line == Smooth.forward.__code__.co_firstlineno + 1
    assert run_of(model, "--ignore", "softplus-overflow").results == []
    assert aneroid.check(model).sarif() == command("check", model, "--format", "sarif").stdout
