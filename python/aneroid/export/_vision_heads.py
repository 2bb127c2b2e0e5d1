"""What each kind of vision model gives, and how that is judged."""

import json
from typing import Any, ClassVar

import torch
import transformers
from torch import Tensor

from aneroid.export._checkpoint import Checkpoint
from aneroid.export._measures import Measured, compare_choices, counted
from aneroid.export._photos import Preprocessing
from aneroid.export._sources import Around, Example


class VisionHead(Around):
    """Takes an image, and gives named outputs."""

    task: ClassVar[str]
    loader: ClassVar[Any]
    descriptions: ClassVar[dict[str, str]]

    def __init__(self, checkpoint: Checkpoint, inside: Preprocessing | None) -> None:
        """With `inside` it takes pixels, for a .pte, which has no image input to scale them."""
        super().__init__(checkpoint.model(self.loader))
        self.labels = checkpoint.labels()
        self.inside = inside

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        """Run the model."""
        scaled = image * self.inside.scale + self.inside.bias if self.inside else image
        return self._outputs(self.whole(pixel_values=scaled))

    def _outputs(self, result: Any) -> dict[str, Tensor]:
        raise NotImplementedError

    def compare(self, ours: list[Example], right: list[Example]) -> Measured:
        """Say how near the file's results are to PyTorch's."""
        raise NotImplementedError

    def metadata(self) -> dict[str, str]:
        """Return what an app, or Xcode's preview, needs to read the outputs."""
        return {"labels": json.dumps(self.labels)}


def _joined(results: list[Example], output: int = 0) -> Tensor:
    return torch.cat([own[output] for own in results])


class Classifier(VisionHead):
    """Gives logits for a package's classifier, and else probabilities."""

    task = "image classification"
    loader = transformers.AutoModelForImageClassification
    descriptions: ClassVar = {"probabilities": "The probability of each label"}

    def _outputs(self, result: Any) -> dict[str, Tensor]:
        if self.whole.config.problem_type == "multi_label_classification":
            return {"probabilities": result.logits.sigmoid()}
        return {"probabilities": result.logits.softmax(-1) if self.inside else result.logits}

    def compare(self, ours: list[Example], right: list[Example]) -> Measured:
        """Compare the probabilities."""
        wanted = _joined(right)
        is_multiple = self.whole.config.problem_type == "multi_label_classification"
        wanted = wanted if self.inside or is_multiple else wanted.softmax(-1)
        return compare_choices(_joined(ours).view_as(wanted), wanted, "images")

    def metadata(self) -> dict[str, str]:
        """Return the labels only for a .pte, since a package's classifier holds them."""
        return super().metadata() if self.inside else {"preview": "imageClassifier"}


class DepthEstimator(VisionHead):
    """Gives a depth for each pixel."""

    task = "depth estimation"
    loader = transformers.AutoModelForDepthEstimation
    descriptions: ClassVar = {"depth": "[1, height, width], in the model's own units"}

    def _outputs(self, result: Any) -> dict[str, Tensor]:
        return {"depth": result.predicted_depth}

    def compare(self, ours: list[Example], right: list[Example]) -> Measured:
        """Compare each map with its mean depth."""
        given, wanted = _joined(ours).flatten(1), _joined(right).flatten(1)
        error = float(((given - wanted).abs().mean(1) / wanted.abs().mean(1)).max())
        return {"relative_error": error}, f"Depths are off by {error:.2%} in the worst image"

    def metadata(self) -> dict[str, str]:
        """Return the kind of preview."""
        return {"preview": "depthEstimation"}


class Segmenter(VisionHead):
    """Gives a label for each pixel, at the model's own resolution."""

    task = "segmentation"
    loader = transformers.AutoModelForSemanticSegmentation
    descriptions: ClassVar = {
        "segmentation": "[height, width]: the index of each pixel's label",
        "logits": "[1, labels, height, width]",
    }

    def _outputs(self, result: Any) -> dict[str, Tensor]:
        return {"segmentation": result.logits[0].argmax(0).int(), "logits": result.logits}

    def compare(self, ours: list[Example], right: list[Example]) -> Measured:
        """Compare the labels."""
        same = float((_joined(ours) == _joined(right)).float().mean())
        return {"same_label": same}, f"The same label for {same:.2%} of pixels"

    def metadata(self) -> dict[str, str]:
        """Return the labels, for the preview too."""
        parameters = json.dumps({"labels": self.labels})
        preview = {"preview": "imageSegmenter", "com.apple.coreml.model.preview.params": parameters}
        return super().metadata() | preview


class Detector(VisionHead):
    """Gives a box and a confidence in each label for each of its guesses."""

    task = "object detection"
    loader = transformers.AutoModelForObjectDetection
    descriptions: ClassVar = {
        "confidence": "[boxes, labels]",
        "coordinates": "[boxes, 4]: the centre's x and y, the width and the height, from 0 to 1",
    }
    _FOUND = 0.5

    def _outputs(self, result: Any) -> dict[str, Tensor]:
        logits = result.logits[0]
        # A model with a class for "no object" was trained with a softmax.
        has_background = logits.shape[-1] > len(self.labels)
        confidence = logits.softmax(-1)[:, :-1] if has_background else logits.sigmoid()
        return {"confidence": confidence, "coordinates": result.pred_boxes[0]}

    def compare(self, ours: list[Example], right: list[Example]) -> Measured:
        """Look for each of PyTorch's objects among the file's, wherever it ranks them."""
        overlaps, extra = [], 0
        for (scores, boxes), (their_scores, their_boxes) in zip(ours, right, strict=True):
            found, wanted = ((own > self._FOUND).nonzero() for own in (scores, their_scores))
            overlap = _overlaps(their_boxes[wanted[:, 0]], boxes[found[:, 0]])
            overlap *= wanted[:, 1:] == found[:, 1]
            overlaps += [max(row, default=0.0) for row in overlap.tolist()]
            extra += sum(max(column, default=0.0) < self._FOUND for column in overlap.T.tolist())
        matched = [overlap for overlap in overlaps if overlap >= self._FOUND]
        objects = counted(len(overlaps), "object")
        text = f"It finds {len(matched)} of PyTorch's {objects} and {extra} more"
        measures = {"objects": len(overlaps), "found": len(matched), "extra": float(extra)}
        if matched:
            measures["least_overlap"] = min(matched)
            text += f", with boxes that overlap by at least {min(matched):.1%}"
        return measures, text

    def metadata(self) -> dict[str, str]:
        """Return the labels, also as Create ML's detectors list them."""
        return super().metadata() | {"classes": ",".join(self.labels)}


def _overlaps(first: Tensor, second: Tensor) -> Tensor:
    """Return the intersection over the union, for each pair of boxes."""
    one, other = first[:, None], second[None]
    low = torch.maximum(one[..., :2] - one[..., 2:] / 2, other[..., :2] - other[..., 2:] / 2)
    high = torch.minimum(one[..., :2] + one[..., 2:] / 2, other[..., :2] + other[..., 2:] / 2)
    shared = (high - low).clamp(min=0).prod(-1)
    return shared / (one[..., 2:].prod(-1) + other[..., 2:].prod(-1) - shared)


def head_for(checkpoint: Checkpoint) -> type[VisionHead] | None:
    """Return the kind of vision model that the checkpoint is, if any."""
    endings: dict[str, type[VisionHead]] = {
        "ForImageClassification": Classifier,
        "ForImageClassificationWithTeacher": Classifier,
        "ForDepthEstimation": DepthEstimator,
        "ForSemanticSegmentation": Segmenter,
        "ForObjectDetection": Detector,
    }
    if checkpoint.config.model_type == "timm_wrapper" and checkpoint.config.num_labels > 0:
        return Classifier
    return next(
        (head for end, head in endings.items() if checkpoint.architecture.endswith(end)), None
    )
