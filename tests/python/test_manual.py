"""The manual's commands and Python work as they are written."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
import transformers
from checkpoints import (
    LAYERS,
    as_embedder,
    language_model,
    photo,
    saved,
    speech_model,
    text_encoder,
)
from exporting import DEMO, ROOT, command, export_package, export_pt2, export_pte, save_arrays
from torch import nn

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks_of(page):
    return re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.DOTALL)


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(3 * 32 * 32, 128), nn.ReLU(), nn.Linear(128, 3))

    def forward(self, x):
        return self.layers(x.flatten(1))


def write_models():
    model = Classifier()
    for step in range(4):
        x = (torch.rand(1, 3, 32, 32),)
        save_arrays(f"step{step}.npz", "input", x)
        save_arrays(f"out{step}.npz", "output", [model(*x)])
    for name in ("model.pt2", "prefill.pt2", "decode.pt2"):
        export_pt2(name, model, x)
    export_pte(Path("model.pte"), model, x)
    export_package("Model.mlpackage", model, x)
    shutil.copytree(DEMO.parent, "examples/demo")
    Path("labels.txt").write_text("ant\nbee\ncat\n")
    Path("load.py").write_text("raise SystemExit(1)")
    ops = [{"output": "linear_0_cast_fp16", "ane_supported": True, "preferred": "cpu"}]
    Path("plan.jsonl").write_text(json.dumps({"ops": ops}))


def write_checkpoints():
    """Small ones, in folders that have the names of those on the hub."""
    processor = transformers.ViTImageProcessor(size={"height": 32, "width": 32})
    config = transformers.ViTConfig(image_size=32, patch_size=8, **LAYERS)
    saved("microsoft/resnet-50", transformers.AutoModelForImageClassification, config, processor)
    config = transformers.YolosConfig(
        image_size=[480, 640], patch_size=32, num_detection_tokens=4, **LAYERS
    )
    saved("facebook/detr-resnet-50", transformers.AutoModelForObjectDetection, config, processor)
    text_encoder("dslim/bert-base-NER", transformers.AutoModelForTokenClassification)
    embedder = Path("sentence-transformers/all-MiniLM-L6-v2")
    text_encoder(embedder, transformers.AutoModel)
    as_embedder(embedder, "mean_tokens")
    speech_model("openai/whisper-tiny")
    sizes = {"hidden_size": 256, "intermediate_size": 2048, "max_position_embeddings": 1024}
    language_model("HuggingFaceTB/SmolLM2-135M-Instruct", initializer_range=0.03, **sizes)
    Path("photos").mkdir()
    for seed in range(3):
        photo(seed).save(f"photos/{seed}.png")
    soundfile.write("speech.wav", np.sin(np.arange(16000) ** 1.5 / 2000), 16000)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A folder with every file that the manual names."""
    with pytest.MonkeyPatch.context() as patch, torch.no_grad():
        patch.chdir(tmp_path_factory.mktemp("manual"))
        torch.manual_seed(0)
        write_models()
        write_checkpoints()
        return Path.cwd()


def run_line(line):
    program, *words = shlex.split(line, comments=True)
    assert program == "aneroid"
    words = [w for word in words for w in (sorted(Path().glob(word)) if "*" in word else [word])]
    finds_faults = words[0] == "check" and "demo" in line
    return command(*words, exits=int(finds_faults), input="Hello\n").stdout


def run_session(session):
    for typed in session.split("$ ")[1:]:
        line, shown = typed.split("\n", 1)
        printed = run_line(line)
        # The figures of `export` are the real checkpoint's.
        for excerpt in shown.split("...\n") if "export" not in line else ():
            assert excerpt in printed


def run_blocks(page):
    names = {}
    for language, code in blocks_of(page):
        if language == "python" and not code.startswith("# On a Mac"):
            exec(code, names)
        elif language == "console":
            run_session(code)
        elif language == "sh":
            for line in code.replace("\\\n", "").splitlines():
                run_line(line)
        else:
            assert not re.search(r"^aneroid \w", code, re.MULTILINE), "it would not be run"


@pytest.mark.parametrize("page", [p for p in PAGES if p.stem != "failures"], ids=lambda p: p.stem)
def test_the_commands_and_python_of_each_page(page, files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    run_blocks(page)


def test_the_worked_examples_of_the_four_failures(tmp_path, monkeypatch):
    page = ROOT / "docs/failures.md"
    monkeypatch.chdir(shutil.copytree(DEMO.parent, tmp_path / "demo"))
    run_blocks(page)
    report = command("check", DEMO, exits=1).stdout
    quoted = [code.strip() for kind, code in blocks_of(page) if kind == "text"]
    assert [excerpt in report for excerpt in quoted] == [True] * 4


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_in_the_manual_lead_somewhere():
    for page in (*PAGES, ROOT / "CHANGELOG.md"):
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            assert not anchor or anchor in anchors_of(target), f"{page.name}: {file}#{anchor}"
