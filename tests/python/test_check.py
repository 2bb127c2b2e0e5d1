"""`aneroid check` on files from the real exporters: findings, options and the terminal report."""

import json
import os
import pty
import shutil
import subprocess

import coremltools as ct
import pytest
import torch
from coremltools.converters.mil import Builder as mb  # noqa: N813
from exporting import (
    COMMAND,
    DEMO,
    ROOT,
    command,
    command_json,
    convert,
    export_package,
    export_pte,
)

import aneroid

DEMO_FAULTS = {
    "output-mismatch",
    "diagonal-as-mask",
    "narrow-state",
    "stacked-cache",
    "extent-limit",
}


def rules(report, *severities):
    return {f["rule"] for f in report["findings"] if not severities or f["severity"] in severities}


def convolutions(*activations):
    """A chain that is worth the Neural Engine, with the given modules between its layers."""
    layers = [torch.nn.Conv2d(64, 64, 3, padding=1)]
    for activation in activations:
        layers += [activation, torch.nn.Conv2d(64, 64, 3, padding=1)]
    return torch.nn.Sequential(*layers), [torch.randn(1, 64, 64, 64)]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    relu, softplus = torch.nn.ReLU(), torch.nn.Softplus()
    export_package(folder / "clean.mlpackage", *convolutions(relu, relu))
    export_package(folder / "one.mlpackage", *convolutions(relu, softplus))
    export_package(folder / "two.mlpackage", *convolutions(softplus, softplus))
    return folder


def test_the_demo_has_the_reported_failures():
    report = command_json("check", DEMO, exits=1)
    assert rules(report, "error", "warning") >= DEMO_FAULTS
    assert "runtime-slice" in rules(report)
    assert (report["schema"], report["device"], report["passes"]) == (1, "a17pro", False)
    (program,) = report["programs"]
    (wide,) = (f for f in report["findings"] if f["rule"] == "extent-limit")
    op = next(op for op in program["ops"] if op["index"] == wide["ops"][0])
    assert (op["type"], op["ane_supported"], op["unit"]) == ("linear", False, "cpu")


def test_ops_are_numbered_and_linked_as_in_the_protobuf(models):
    spec = ct.utils.load_spec(str(models / "clean.mlpackage"))
    function = spec.mlProgram.functions["main"]
    operations = function.block_specializations[function.opset].operations
    expected = [(i, op.type, op.outputs[0].name) for i, op in enumerate(operations)]
    ops = command_json("check", models / "clean.mlpackage")["programs"][0]["ops"]
    found = [(op["index"], op["type"], op["output"]) for op in ops]
    assert found == [op for op in expected if op[1] != "const"]
    assert [op["inputs"] for op in ops] == [[], *([op["index"]] for op in ops[:-1])]
    assert [op["module"] for op in ops if op["type"] in ("conv", "relu")] == list("00224")
    weights = [op["weight_bytes"] for op in ops if op["type"] == "conv"]
    assert weights == pytest.approx([2 * (64 * 64 * 9 + 64)] * 3, abs=64)


def test_a_clean_model_gets_a_short_report(models):
    lines = command("check", "clean.mlpackage", "--device", "m4", cwd=models).stdout.splitlines()
    assert lines[0] == "clean.mlpackage: no findings"
    assert len(lines) <= 8
    assert "Forecast for M4" in lines[2]


@pytest.mark.parametrize("function", [lambda x: x.diagonal().mean(), lambda x: x + x.diagonal()])
def test_a_diagonal_inside_a_model_is_an_error(tmp_path, function):
    model = export_pte(tmp_path / "m.pte", function, [torch.randn(5, 5)], known_faults=True)
    assert rules(command_json("check", model, exits=1), "error") == {"diagonal-as-mask"}


def test_a_pte_without_core_ml_says_so(tmp_path):
    model = export_pte(tmp_path / "m.pte", torch.sin, [torch.randn(5)], delegate=False)
    report = command_json("check", model)
    assert report["programs"] == []
    assert "no Core ML program" in report["unchecked"][0]
    assert report["ms"] == report["methods"][0]["host_ms"] > 0


def test_missing_weights_change_nothing_but_the_caveat(models, tmp_path):
    copy = shutil.copytree(models / "one.mlpackage", tmp_path / "one.mlpackage")
    shutil.rmtree(copy / "Data/com.apple.CoreML/weights")
    whole, bare = command_json("check", models / "one.mlpackage"), command_json("check", copy)
    assert (bare["findings"], bare["programs"]) == (whole["findings"], whole["programs"])
    assert "Next: aneroid explain" in command("check", copy).stdout
    assert "weight.bin is missing" in bare["unchecked"][0]


def test_a_constant_of_the_wrong_length_is_a_finding(tmp_path):
    @mb.program(input_specs=[mb.TensorSpec((4,))])
    def program(x):
        return mb.add(x=x, y=[1.0, 2.0, 3.0, 4.0])

    spec = ct.utils.load_spec(str(convert(tmp_path / "m.mlpackage", program)))
    model = tmp_path / "m.mlmodel"
    model.write_bytes(spec.SerializeToString())
    assert rules(command_json("check", model)) == set()
    for op in spec.mlProgram.functions["main"].block_specializations["CoreML8"].operations:
        if op.type == "const" and op.attributes["val"].immediateValue.tensor.bytes.values:
            op.attributes["val"].immediateValue.tensor.bytes.values = b"\0\0"
    model.write_bytes(spec.SerializeToString())
    assert rules(command_json("check", model)) == {"constant-length"}


def test_warnings_fail_only_on_request_and_can_be_ignored(models):
    model = models / "one.mlpackage"
    assert rules(command_json("check", model), "warning") == {"softplus-overflow"}
    command("check", model, "--fail-on", "warning", exits=1)
    command("check", "--ignore", "softplus-overflow", model, "--fail-on", "warning")


def test_a_budget_is_set_against_the_forecast(models):
    model = models / "clean.mlpackage"
    ms = command_json("check", model)["ms"]
    assert "within" in command("check", model, "--budget", 1.1 * ms).stdout.split()
    assert "over" in command("check", model, "--budget", 0.9 * ms, exits=1).stdout.split()


def test_a_baseline_fails_only_what_is_new_or_has_spread(models, tmp_path):
    baseline = tmp_path / "baseline.json"
    strict = ["--fail-on", "warning", "--baseline", baseline]
    command("check", models / "one.mlpackage", "--fail-on", "warning", "--write-baseline", baseline)
    text = command("check", models / "one.mlpackage", *strict).stdout
    assert "1 accepted by the baseline" in text
    assert "Remedy" not in text
    command("check", models / "two.mlpackage", *strict, exits=1)
    command("check", models / "one.mlpackage", "--device", "m1", *strict, exits=1)
    command("check", DEMO, *strict, exits=1)
    command("check", models / "two.mlpackage", "--write-baseline", baseline)
    command("check", models / "one.mlpackage", *strict)


def test_a_baseline_of_several_models_keeps_them_apart(models, tmp_path):
    first, second = tmp_path / "first.mlpackage", tmp_path / "second.mlpackage"
    shutil.copytree(models / "one.mlpackage", first)
    shutil.copytree(models / "clean.mlpackage", second)
    baseline = tmp_path / "baseline.json"
    command("check", first, second, "--write-baseline", baseline)
    shutil.copytree(first, second, dirs_exist_ok=True)
    strict = ["--fail-on", "warning", "--baseline", baseline]
    reports = command_json("check", first, second, *strict, exits=1)["reports"]
    assert [report["passes"] for report in reports] == [True, False]


def test_settings_are_read_from_the_working_folder_and_flags_win(models, tmp_path):
    settings = {"device": "iphone14pro", "fail_on": "warning", "ignore": ["softplus-overflow"]}
    (tmp_path / "aneroid.json").write_text(json.dumps(settings))
    report = command_json("check", models / "one.mlpackage", cwd=tmp_path)
    assert (report["device"], rules(report, "warning")) == ("a16", set())
    flags = ["--device", "m1", "--ignore", "output-mismatch,diagonal-as-mask"]
    report = command_json("check", DEMO, *flags, cwd=tmp_path, exits=1)
    assert (report["device"], rules(report, "error")) == ("m1", set())


def test_a_baseline_in_the_settings_lies_beside_them(models, tmp_path):
    (tmp_path / "settings.json").write_text('{"baseline": "accepted.json"}')
    command("check", DEMO, "--write-baseline", tmp_path / "accepted.json")
    command("check", DEMO, "--config", tmp_path / "settings.json", cwd=models)


def test_several_models_and_devices_make_a_table(models):
    arguments = ["check", "clean.mlpackage", "one.mlpackage", "--device", "a14,m4"]
    reports = command_json(*arguments, cwd=models)["reports"]
    rows = [(report["model"], report["device"]) for report in reports]
    assert rows == [(model, chip) for model in arguments[1:3] for chip in ("a14", "m4")]
    assert reports[0]["ms"] > reports[1]["ms"]
    lines = command(*arguments, cwd=models).stdout.splitlines()
    assert [tuple(line.split()[1:3]) for line in lines[1:5]] == rows
    assert "warning softplus-overflow in 3, 4" in lines
    assert lines[-1] == "Next: aneroid check one.mlpackage --device a14"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--device", "iphone15por"], "iphone15pro"),
        (["--os", "ios19"], "unknown OS"),
        (["--units", "cpu_and_ane"], "cpu_and_ne"),
        (["--ignore", "narow-state"], "narrow-state"),
        (["--format", "sarf"], "sarif"),
        (["--fail-on", "note"], "error and warning"),
        (["--budget", "-1"], "positive"),
        (["--budget", "nan"], "positive"),
        (["--baseline", "absent.json"], "absent.json"),
        (["--html", "absent/page.html"], "absent/page.html"),
        (["--devcie", "m1"], "no option `--devcie`. Did you mean --device?"),
    ],
)
def test_a_bad_option_gets_one_message(tmp_path, flags, words):
    done = command("check", DEMO, *flags, exits=2, cwd=tmp_path)
    assert done.stdout == ""
    assert done.stderr.count("\n") == 1
    assert words in done.stderr


@pytest.mark.parametrize(
    ("flag", "content", "words"),
    [
        ("--config", '{"devcie": "m1"}', "Did you mean"),
        ("--config", '{"device": "m99"}', "unknown device"),
        ("--config", '{"budget_ms": "fast"}', "malformed"),
        ("--config", "[]", "not a JSON object"),
        ("--config", "{", "JSON"),
        ("--baseline", "{}", "not a baseline"),
        ("--baseline", '{"models": [], "accepted": [{}]}', "malformed"),
        ("--plan", "", "empty"),
        ("--plan", "{}", "no list of `ops`"),
        ("--plan", '{"ops": [{"output": "x", "preferred": "tpu"}]}', "tpu"),
        ("--plan", '{"chip": "m99", "ops": []}', "unknown device"),
    ],
)
def test_a_bad_side_file_is_named(tmp_path, flag, content, words):
    (tmp_path / "side.json").write_text(content)
    message = command("check", DEMO, flag, tmp_path / "side.json", exits=2).stderr
    assert "side.json" in message
    assert words in message


@pytest.mark.parametrize("flag", ["--html", "--write-baseline"])
def test_no_output_overwrites_the_model(tmp_path, flag):
    model = shutil.copy(DEMO, tmp_path / "model.pte")
    assert "would change the input" in command("check", model, flag, model, exits=2).stderr
    assert model.read_bytes() == DEMO.read_bytes()


@pytest.mark.parametrize("content", [None, b"", b"plain text", DEMO.read_bytes()[:5000]], ids=type)
def test_a_bad_model_is_named(tmp_path, content):
    if content is not None:
        (tmp_path / "bad.pte").write_bytes(content)
    done = command("check", DEMO, tmp_path / "bad.pte", exits=2)
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    assert "bad.pte" in done.stderr


def on_a_terminal(*arguments, **environment):
    reader, writer = pty.openpty()
    environment = {"TERM": "xterm", **environment}
    subprocess.run([COMMAND, *map(str, arguments)], stdout=writer, env=environment, check=True)
    text = os.read(reader, 1 << 16)
    os.close(reader)
    os.close(writer)
    return text


def test_colour_is_for_terminals_that_allow_it(models):
    arguments = ["check", models / "clean.mlpackage"]
    assert b"\x1b[" in on_a_terminal(*arguments)
    assert b"\x1b[" not in on_a_terminal(*arguments, NO_COLOR="1")
    assert "\x1b[" not in command(*arguments).stdout


def test_the_report_fits_80_columns_and_ends_in_a_command():
    lines = command("check", DEMO.name, cwd=DEMO.parent, exits=1).stdout.splitlines()
    assert max(map(len, lines)) <= 80
    assert lines[-1] == "Next: aneroid fix model.pte -o fixed.pte"
    text = command("check", DEMO, "--device", "m4", "--os", "macos15", exits=1).stdout
    assert text.endswith("-o fixed.pte --device m4 --os macos15\n")


def test_a_name_cannot_drive_the_terminal(models, tmp_path):
    spec = ct.utils.load_spec(str(models / "one.mlpackage"))
    (op,) = (
        f
        for f in command_json("check", models / "one.mlpackage")["programs"][0]["ops"]
        if f["type"] == "softplus"
    )
    name = op["output"].encode()
    model = tmp_path / "m.mlmodel"
    model.write_bytes(spec.SerializeToString().replace(name, b"\x1b[2J" + name[4:]))
    text = command("check", model).stdout
    assert "\x1b" not in text
    assert "[2J" + op["output"][4:] in text


def test_python_gives_what_the_command_gives(models):
    model = models / "one.mlpackage"
    report = aneroid.check(model, device="m4", fail_on="warning")
    flags = ["--device", "m4", "--fail-on", "warning"]
    assert report.data == command_json("check", model, *flags, exits=1)
    assert str(report) == command("check", model, *flags, exits=1).stdout
    assert (report.ok, report.findings[0].rule) == (False, "softplus-overflow")
    assert aneroid.check(model, fail_on="warning", ignore="softplus-overflow").ok
    assert not aneroid.check(model, device="m4", budget_ms=report.ms / 2).ok


def test_python_compares_and_refuses_bad_options(models):
    comparison = aneroid.compare([models / "one.mlpackage", DEMO], ["a16", "m4"])
    assert [report.ok for report in comparison.reports] == [True, True, False, False]
    assert not comparison.ok
    with pytest.raises(aneroid.Error, match="a17pro"):
        aneroid.check(DEMO, device="a17")
    with pytest.raises(TypeError, match="budget"):
        aneroid.check(DEMO, budget=3)


def test_explain_lists_and_explains_every_rule():
    listed = [line.split()[0] for line in aneroid.explain().splitlines() if line[0] != " "]
    assert set(listed) >= DEMO_FAULTS
    for rule in listed:
        assert "https://" in aneroid.explain(rule)
    assert "narrow-state" in command("explain", "narow-state", exits=2).stderr


@pytest.mark.parametrize(("page", "flag"), [("rules", "--format=markdown"), ("ops", "--ops")])
def test_the_generated_pages_of_the_manual_are_current(page, flag):
    generated = command("explain", flag).stdout
    assert (ROOT / f"docs/{page}.md").read_text() == generated, "regenerate it as its top says"
