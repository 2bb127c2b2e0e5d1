"""No output replaces an input, a link or a file of another kind."""

import json
import shutil
import time

import numpy as np
import pytest
from exporting import DEMO, command, write_mil

import aneroid

X = np.arange(4, dtype=np.float16)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copyfile(DEMO, "m.pte")
    shutil.copyfile(DEMO, "other")
    write_mil("m.mil", ["x"], {"y": "relu(x = x)"})
    np.savez("in.npz", x=X)
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "aneroid.json").write_text("{}")
    (tmp_path / "app").mkdir()
    (tmp_path / "app/Manifest.json").write_text('{"name": "app"}')
    return tmp_path


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    "line",
    [
        "check m.pte --html other",
        "check m.pte --html notes.txt",
        "check m.pte --html new.pte",
        "check m.pte --write-baseline other",
        "check m.pte --write-baseline aneroid.json",
        "check m.pte --write-baseline app/Manifest.json",
        "check m.pte --write-baseline new --html new",
        "check m.pte --write-baseline new.json --html nowhere/r.html",
        "fix m.pte -o notes.txt",
        "fix m.pte -o in.npz",
        "fix m.pte -o ./app/../m.pte",
        "fix m.pte -o new.pte --html nowhere/r.html",
        "fix m.pte -o new.pte --html other",
        "fix m.mil -o app",
        "fix m.mil -o notes.txt",
        "run m.mil --inputs in.npz --outputs in.npz",
        "run m.mil --inputs in.npz --outputs other",
        "run m.mil --inputs in.npz in.npz --outputs new.npz notes.txt",
        "run m.mil --inputs in.npz in.npz --outputs new.npz new.npz",
        "reduce m.pte -o notes.txt -- false",
        "extract m.pte -o notes.txt",
        "extract m.pte -o app",
    ],
)
def test_a_refusal_changes_nothing(folder, line):
    before = contents(folder)
    assert len(command(*line.split(), exits=2).stderr.splitlines()) == 1
    assert contents(folder) == before


@pytest.mark.parametrize(
    "line",
    [
        "check m.mil --html out",
        "check m.mil --write-baseline out",
        "fix m.pte -o out",
        "fix m.mil -o out",
        "run m.mil --inputs in.npz --outputs out",
    ],
)
def test_an_output_replaces_its_own_kind_and_goes_through_a_link(folder, line):
    (folder / "out").symlink_to("app/target")
    command(*line.split())
    first = contents(folder)
    command(*line.split())
    assert (folder / "out").is_symlink()
    assert (folder / "app/target").exists()
    assert contents(folder) == first


def test_python_keeps_the_same_rules(folder):
    (folder / "link.pte").symlink_to("m.pte")
    before = contents(folder)
    with pytest.raises(aneroid.Error, match="would change the input"):
        aneroid.fix("m.pte", "link.pte")
    with pytest.raises(aneroid.Error, match=r"is not a \.pte"):
        aneroid.fix("m.pte", "notes.txt")
    with pytest.raises(aneroid.Error, match="is not a baseline"):
        aneroid.check("m.pte", write_baseline="other")
    with pytest.raises(aneroid.Error, match="is not a plan"):
        aneroid.device.record_plan("m.pte", "aneroid.json")
    assert contents(folder) == before


def test_a_package_is_an_input_however_it_is_opened():
    aneroid.fix("m.mil", "M.mlpackage")
    inner = "M.mlpackage/Data/com.apple.CoreML/model.mlmodel"
    with pytest.raises(aneroid.Error, match="would change the input"):
        aneroid.fix(inner, "M.mlpackage/Data/New.mlpackage")


def test_a_file_that_was_put_in_a_package_is_not_lost(folder):
    aneroid.fix("m.mil", "M.mlpackage")
    shutil.copy("notes.txt", "M.mlpackage")
    with pytest.raises(aneroid.Error, match=r"holds notes\.txt"):
        aneroid.fix("m.mil", "M.mlpackage")
    for _ in range(2):
        aneroid.fix("M.mlpackage", "Copy.mlpackage")
    assert (folder / "Copy.mlpackage/notes.txt").read_text() == "mine"


def test_a_private_file_stays_private(folder):
    (folder / "out.pte").touch(0o600)
    aneroid.fix("m.pte", "out.pte")
    assert (folder / "out.pte").stat().st_mode & 0o777 == 0o600


def test_an_npy_holds_one_array():
    command("run", "m.mil", "--inputs", "in.npz", "--outputs", "out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), X, strict=True)
    write_mil("two.mil", ["x"], {"y": "relu(x = x)", "z": "abs(x = x)"})
    done = command("run", "two.mil", "--inputs", "in.npz", "--outputs", "out.npy", exits=2)
    assert "holds one array" in done.stderr


def test_many_files_are_judged_quickly(folder):
    outputs = [f"out{i}.npz" for i in range(2000)]
    began = time.monotonic()
    done = command(
        "run", "m.mil", "--inputs", *["in.npz"] * 2001, "--outputs", *outputs, "out0.npz", exits=2
    )
    assert "the other output out0.npz" in done.stderr
    assert time.monotonic() - began < 10


def test_a_baseline_tells_models_of_one_name_apart(folder, monkeypatch):
    for part in ("encoder", "decoder"):
        (folder / "project" / part).mkdir(parents=True)
    monkeypatch.chdir("project")
    shutil.copyfile(DEMO, "encoder/model")
    shutil.copyfile(folder / "m.mil", "decoder/model")
    command("check", "encoder/model", "decoder/model", "--write-baseline", "b.json")
    stored = json.loads((folder / "project/b.json").read_text())
    assert stored["models"] == ["decoder/model", "encoder/model"]
    monkeypatch.chdir((folder / "project").rename(folder / "moved") / "encoder")
    shutil.copyfile(DEMO, "../decoder/model")
    assert aneroid.check("model", baseline="../b.json")
    assert not aneroid.check("../decoder/model", baseline="../b.json")
