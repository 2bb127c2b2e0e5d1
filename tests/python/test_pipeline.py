"""What the compiler keeps of PyTorch's own records, and shows of its passes."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from exporting import command, command_json, export_pt2
from torch import nn

import aneroid

ROOT = Path(__file__).parents[2]


class Stack(nn.Module):
    def __init__(self):
        super().__init__()
        blocks = (nn.Sequential(nn.Linear(8, 8), nn.Tanh()) for _ in range(2))
        self.layers = nn.ModuleList(blocks)

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return torch.cat([x, x]).exp()


@pytest.mark.parametrize("is_saved", [False, True])
def test_ops_keep_their_modules_through_compile_and_fix(tmp_path, is_saved):
    inputs = (torch.randn(4, 8),)
    export_pt2(tmp_path / "m.pt2", Stack(), inputs)
    aneroid.compile(tmp_path / "m.pt2" if is_saved else Stack(), inputs, tmp_path / "m.pte")
    command("fix", tmp_path / "m.pte", "-o", tmp_path / "fixed.pte")
    ops = command_json("check", tmp_path / "fixed.pte")["programs"][0]["ops"]
    modules = [op["module"] for op in ops if op["type"] in ("linear", "tanh", "exp")]
    assert modules == ["layers.0.0", "layers.0.1", "layers.1.0", "layers.1.1", ""]


def test_each_pass_is_shown_with_the_named_sizes(tmp_path, capfd):
    shapes = ({0: torch.export.Dim("n", max=16)},)
    options = {"dynamic_shapes": shapes, "weights": "int8", "show_passes": True}
    aneroid.compile(Stack(), (torch.randn(4, 8),), tmp_path / "m.pte", **options)
    shown = capfd.readouterr().err
    passes = re.findall(r"^// after (\w+)$", shown, re.MULTILINE)
    assert (passes[0], passes[-1]) == ("lower", "repair")
    homes = {path.stem for path in (ROOT / "src/passes").glob("*.cpp")} | {"compress"}
    assert set(passes[1:-1]) <= homes
    assert shown.count("= tanh(") == 2 * len(passes)
    assert re.search(r"// size s\d+: from 1 to 16\n", shown)
    assert re.search(r"// size 2\*s\d+: from 2 to 32\n", shown)


def test_the_build_refuses_an_include_from_a_higher_layer(tmp_path):
    def check():
        script = ROOT / "cmake/check_includes.cmake"
        line = ["cmake", f"-DFOLDER={tmp_path / 'ir'}", "-DALLOWED=ir,support", "-P", script]
        return subprocess.run(line, capture_output=True, text=True)

    shutil.copytree(ROOT / "src/ir", tmp_path / "ir")
    assert check().returncode == 0
    (tmp_path / "ir/climbing.h").write_text('#include "tasks/check.h"\n')
    assert "climbing.h" in check().stderr
