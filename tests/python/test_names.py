"""Keys, names and paths: what they stand for, and where they may show."""

import json
import shutil
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from exporting import DEMO, Function, command, command_json, export_pt2, write_mil

import aneroid

ONES, THREES = np.ones(4, np.float16), np.full(4, 3, np.float16)
SPEC = "Data/com.apple.CoreML/model.mlmodel"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_mil("m.mil", ["x"], {"y": "relu(x = x)"})
    return tmp_path


@pytest.mark.parametrize(
    ("names", "inputs"),
    [
        (["input_1", "input_0"], (THREES, ONES)),
        (["input_1", "input_0"], {"input_1": THREES, "input_0": ONES}),
        (["input_1", "mask"], (THREES, ONES)),
        (["input_1", "mask"], {"mask": ONES, "input_1": THREES}),
        (["input_1", "mask"], {"input_0": THREES, "input_1": ONES}),
        (["input_1", "input_2"], {"input_0": THREES, "input_1": ONES}),
        (["input_1", "input_2"], {"input_1": THREES, "input_2": ONES}),
    ],
)
def test_names_win_over_positions_and_a_tuple_is_in_order(names, inputs):
    write_mil("m.mil", names, {"y": f"sub(x = {names[0]}, y = {names[1]})"})
    assert aneroid.run("m.mil", inputs)[0].tolist() == [2] * 4


def test_generated_inputs_are_in_order():
    write_mil("a.mil", ["input_1", "input_0"], {"y": "sub(x = input_1, y = input_0)"})
    write_mil("b.mil", ["a", "b"], {"y": "sub(x = a, y = b)"})
    assert aneroid.verify("a.mil", against="b.mil")
    assert aneroid.verify("b.mil", against="a.mil", threads=1, os="ios18", units="all")


@pytest.mark.parametrize("names", [("output_1", "output_0"), ("output_1", "output_2")])
def test_outputs_go_by_name_too(names):
    write_mil("m.mil", ["x"], dict(zip(names, ["abs(x = x)", "sign(x = x)"], strict=True)))
    assert aneroid.verify("m.mil", THREES, expect=dict(zip(names, [THREES, ONES], strict=True)))
    assert aneroid.verify("m.mil", THREES, expect=(THREES, ONES))
    np.savez("in.npz", x=THREES)
    command("run", "m.mil", "--inputs", "in.npz", "--outputs", "out.npz")
    command("verify", "--inputs", "in.npz", "--expect", "out.npz", "m.mil")


def test_a_lone_array_may_have_any_key_and_lack_its_batch_axis():
    write_mil("m.mil", ["x"], {"y": "relu(x = x)"}, shape=[1, 4])
    assert aneroid.verify("m.mil", {"image": ONES[None]}, expect={"logits": ONES})
    assert not aneroid.verify("m.mil", {"image": ONES[None]}, expect={"logits": THREES})
    with pytest.raises(aneroid.Error, match="`output_0` is not an input"):
        aneroid.run("m.mil", {"output_0": ONES[None]})


def edit_spec(package, old, new):
    assert len(old) == len(new)
    spec = Path(package, SPEC)
    assert old in spec.read_bytes()
    spec.write_bytes(spec.read_bytes().replace(old, new))


def test_a_name_starts_no_line_and_turns_no_text_around():
    name = "\n::error::\u202e"
    write_mil("m.mil", ["x" * 13], {"y": f"relu(x = {'x' * 13})"})
    aneroid.fix("m.mil", "M.mlpackage")
    edit_spec("M.mlpackage", b"x" * 13, name.encode())
    with pytest.raises(aneroid.Error) as raised:
        aneroid.run("M.mlpackage", ())
    texts = [
        str(raised.value),
        command("inspect", "M.mlpackage", "--format", "mil").stdout,
        command("check", f"no{name}", exits=2).stderr,
    ]
    for text in texts:
        assert "\\n::error::\\xe2\\x80\\xae" in text
        assert "\n::" not in text


def test_a_list_of_failures_keeps_its_lines():
    function = Function(lambda x: torch.linalg.qr(x)[0] + torch.linalg.eigh(x)[1])
    export_pt2("m.pt2", function, [torch.eye(3)])
    lines = command("compile", "m.pt2", "-o", "m.pte", exits=2).stderr.splitlines()
    assert "cannot be lowered" in lines[0]
    assert len(lines) > 1


def sources_of(*arguments):
    ops = command_json("check", *arguments)["programs"][0]["ops"]
    return {op["source"]["file"] for op in ops if op["source"]}


def test_a_model_stores_file_names_without_folders():
    class Sine(torch.nn.Module):
        def forward(self, x):
            return x.sin()

    export_pt2("m.pt2", Sine(), [torch.ones(4)])
    command("compile", "m.pt2", "-o", "m.pte")
    assert sources_of("m.pte") == {"test_names.py"}
    assert sources_of("m.pte", "--source", "m.pt2") == {__file__}
    stored = Path("m.pte").read_bytes()
    Path("old.pte").write_bytes(stored.replace(b"test_names.py", b"/home/me/a.py"))
    assert sources_of("old.pte") == {"/home/me/a.py"}
    aneroid.fix("old.pte", "new.pte")
    assert sources_of("new.pte") == {"a.py"}
    assert b"/home/me" not in Path("new.pte").read_bytes()


@pytest.mark.parametrize("prefix", ["./", "release\\", "release/models/"])
@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_archives_as_other_tools_write_them(prefix, method, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)  # Entries then look as those past 4 GiB do.
    aneroid.fix("m.mil", "M.mlpackage")
    with zipfile.ZipFile("m.zip", "w", method) as archive:
        archive.writestr("README.md", "Read me. " * 20)
        for file in filter(Path.is_file, Path("M.mlpackage").rglob("*")):
            archive.writestr(prefix + str(file).replace("/", prefix[-1]), file.read_bytes())
    assert aneroid.run("m.zip", THREES)[0].tolist() == [3] * 4
    with zipfile.ZipFile("m.zip", "a") as archive:
        archive.write(DEMO, "demo.pte")
    assert "several models" in command("check", "m.zip", exits=2).stderr


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b"\x08\x09\x12\x07pytorch\x3a\x03\x12\x01g", "ONNX"),
        (b"GGUF\x03\0\0\0", "GGUF"),
        (b"\x1c\0\0\0TFL3", "TensorFlow Lite"),
        (struct.pack("<Q", 8) + b'{"a": 1}', "safetensors"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_a_file_of_another_kind_is_named(content, kind):
    Path("file").write_bytes(content)
    assert kind in command("check", "file", exits=2).stderr


def test_arrays_that_were_not_fetched_are_named():
    Path("in.npz").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(aneroid.Error, match=r"in\.npz: it is a Git LFS pointer"):
        aneroid.run("m.mil", "in.npz")


@pytest.mark.parametrize(
    ("text", "cause"),
    [(json.dumps({"budget_ms": "40"}), "'budget_ms'"), ('{\n "os": ios18}', "line 2, column 8")],
)
def test_bad_settings_are_pointed_at(text, cause):
    Path("aneroid.json").write_text(text)
    assert cause in command("check", "m.mil", exits=2).stderr


@pytest.mark.parametrize(
    ("typed", "chip"),
    [
        ("Apple M3 Max", "m3max"),
        ("A16 Bionic", "a16"),
        ("iPad Pro 13-inch (M4)", "m4"),
        ("MacBook Pro M1 Pro", "m1pro"),
        ("Apple iPhone 15 Pro", "a17pro"),
    ],
)
def test_devices_as_they_are_written(typed, chip):
    assert aneroid.check("m.mil", device=typed).data["device"] == chip


def test_a_model_may_follow_a_list():
    shutil.copyfile(DEMO, "m.pte")
    command("fix", "-o", "out.pte", "--allow", "interface", "lossy", "m.pte")
    length = torch.export.Dim("n", min=2, max=4)
    shapes = {"inputs": ({0: length}, {0: length})}
    export_pt2("m.pt2", torch.mul, [torch.ones(4), torch.ones(4)], dynamic_shapes=shapes)
    command("compile", "-o", "out.pte", "--shapes", "inputs_0=2,4", "inputs_1=2,4", "m.pt2")
