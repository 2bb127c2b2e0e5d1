"""Models that choose among a layer's results and go on, as detectors and routers do."""

import copy

import pytest
import torch
from exporting import exported
from torch import nn

import aneroid

pytestmark = pytest.mark.usefixtures("in_scratch")


class Detector(nn.Module):
    """Scores every place, and decodes the best."""

    def __init__(self, width, largest=True):
        super().__init__()
        self.features, self.score = nn.Linear(width, width), nn.Linear(width, 1)
        self.decode, self.largest = nn.Linear(width, 20), largest

    def forward(self, x):
        features = self.features(x)
        best = self.score(features)[:, 0].topk(300, largest=self.largest).indices
        return self.decode(features[best])


@pytest.fixture
def large():
    model, x = Detector(256), (torch.randn(4000, 256),)
    return model, x, aneroid.compile(model, x, "m.pte")


def test_near_ties_among_queries_agree_and_stay_on_the_engine(large):
    model, x, report = large
    (method,) = report.data["methods"]
    assert (report.verdict, method["all_fp32"], method["fp32_ops"]) == ("agrees", False, [])
    assert method["outputs"][0]["moved_picks"] > 10 * method["outputs"][0]["swapped_picks"]
    assert "of 300 picks differ in their place" in " ".join(str(report).split())
    assert aneroid.verify("m.pte", x, against=exported(model, x))
    assert not aneroid.verify("m.pte", x, against=exported(model, x), tolerance=0.02)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda model: model.decode.weight.mul_(1.02),
        lambda model: model.score.weight.mul_(1.02),
        lambda model: model.score.weight.neg_(),
        lambda model: setattr(model, "largest", False),
    ],
    ids=["after the choice", "in the scores", "other scores", "in the choice"],
)
def test_the_same_choices_hide_no_fault(large, spoil):
    model, x, _ = large
    other = copy.deepcopy(model)
    spoil(other)
    assert aneroid.verify("m.pte", x, against=exported(other, x)).verdict == "disagrees"


def test_scores_that_fp16_cannot_tell_apart_are_refused():
    model, x = Detector(256), (torch.randn(4000, 256),)
    model.score.bias += 4000
    with pytest.raises(aneroid.Mismatch, match="does not agree"):
        aneroid.compile(model, x, "m.pte")


def test_a_model_for_the_cpu_keeps_its_choices_in_fp32():
    model, x = Detector(8), (torch.randn(1000, 8),)
    report = aneroid.compile(model, x, "m.pte")
    assert (report.verdict, report.data["methods"][0]["all_fp32"]) == ("agrees", True)
    assert "None of it is forecast to run on the Neural Engine" in str(report)
    assert aneroid.verify("m.pte", x, expect=(model(*x),), tolerance=1e-5)


def test_compressed_weights_may_reorder_the_picks_but_not_change_many():
    model, steps = Detector(256), [(torch.randn(4000, 256),) for _ in range(2)]
    report = aneroid.compile(model, steps, "m.pte", weights="int8")
    assert report.verdict == "agrees"
    assert report.data["methods"][0]["outputs"][0]["moved_picks"] > 0
    with pytest.raises(aneroid.Mismatch, match="lose too much"):
        aneroid.compile(model, steps, "m.pte", weights="palette3")
