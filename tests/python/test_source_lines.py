"""`check --source`: finding the PyTorch line of each op of a stock export."""

import linecache

import pytest
import torch
from exporting import DEMO, command, command_json, export_package, export_pt2, export_pte


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.body = torch.nn.Linear(4, 4)
        self.head = torch.nn.Linear(4, 70000, bias=False)

    def forward(self, x):
        x = torch.tanh(x)  # first tanh
        x = self.body(x)
        x = torch.nn.functional.softplus(x)
        x = torch.tanh(x)  # second tanh
        return self.head(x), torch.diagonal(x)


class Decomposed(torch.nn.Module):
    """Exporting `addcmul` makes a `mul` that comes before the one written here."""

    def forward(self, x, y):
        z = torch.addcmul(x, x, y)
        return torch.tanh(z) * y


def line_of(record):
    return record["source"] and linecache.getline(*record["source"].values())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    network, inputs = Network(), [torch.randn(4, 4)]
    export_pt2(folder / "m.pt2", network, inputs)
    export_pte(folder / "m.pte", network, inputs, known_faults=True)
    export_package(folder / "m.mlpackage", network, inputs)
    return folder


@pytest.mark.parametrize("name", ["m.pte", "m.mlpackage"])
def test_findings_and_ops_get_their_lines(folder, name):
    report = command_json("check", folder / name, "--source", folder / "m.pt2", exits=None)
    lines = {finding["rule"]: line_of(finding) for finding in report["findings"]}
    assert "self.head(x)" in lines["extent-limit"]
    assert "softplus(x)" in lines["softplus-overflow"]
    assert "torch.diagonal(x)" in lines["diagonal-as-mask"]
    tanhs = [line_of(op) for op in report["programs"][0]["ops"] if op["type"] == "tanh"]
    assert [line.split("# ")[1] for line in tanhs] == ["first tanh\n", "second tanh\n"]


def test_a_stock_export_has_no_lines_of_its_own(folder):
    findings = command_json("check", folder / "m.pte", exits=1)["findings"]
    assert {finding["source"] for finding in findings} == {None}


def test_ops_whose_numbers_have_shifted_get_no_line(tmp_path):
    inputs = [torch.randn(4), torch.randn(4)]
    source = export_pt2(tmp_path / "m.pt2", Decomposed(), inputs)
    model = export_pte(tmp_path / "m.pte", Decomposed(), inputs)
    ops = command_json("check", model, "--source", source)["programs"][0]["ops"]
    assert [line_of(op) for op in ops if op["type"] == "mul"] == [None, None]
    assert ["tanh(z)" in line_of(op) for op in ops if op["type"] == "tanh"] == [True]


def test_the_wrong_file_is_named(folder, tmp_path):
    other = export_pt2(tmp_path / "other.pt2", torch.nn.Sequential(torch.nn.ELU()), [torch.ones(2)])
    report = command_json("check", folder / "m.pte", "--source", other, exits=1)
    assert report["unchecked"] == [f"No op could be matched to a line of {other}."]
    message = command("check", folder / "m.pte", "--source", DEMO, exits=2).stderr
    assert f"{DEMO}: it is not a .pt2" in message
