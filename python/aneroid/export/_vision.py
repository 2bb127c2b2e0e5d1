"""Exports a model that takes an image."""

from aneroid import _core
from aneroid._interface import Image, app_interface
from aneroid.export import _sources
from aneroid.export._checkpoint import Checkpoint
from aneroid.export._measures import counted, written_results
from aneroid.export._photos import Preprocessing, drawn_pixels, preprocessing_of, read_pixels
from aneroid.export._report import MEASURED, ExportReport
from aneroid.export._request import Request
from aneroid.export._vision_heads import Classifier, VisionHead

_DRAWN, _JUDGED, _CALIBRATED = 3, 16, 128
#: All examples are in memory at once, so large images get fewer.
_MOST_PIXELS = 1 << 24


def export_vision_model(
    checkpoint: Checkpoint, request: Request, kind: type[VisionHead]
) -> ExportReport:
    """Write the model, and say how it does."""
    request.require_only(kind.task, ["size"])
    request.require_examples("photos")
    how = preprocessing_of(checkpoint, request.size)
    if (area := how.size[0] * how.size[1]) > _MOST_PIXELS // 2:
        raise checkpoint.error(f"its image can have at most {_MOST_PIXELS // 2} pixels, not {area}")
    most = min(_CALIBRATED if request.compresses else _JUDGED, _MOST_PIXELS // area)
    pixels = read_pixels(request.inputs, most, how, kind is Classifier) or drawn_pixels(_DRAWN, how)
    examples = [(own * how.scale + how.bias if request.is_package else own,) for own in pixels]
    head = kind(checkpoint, None if request.is_package else how)
    right = _sources.results_of(checkpoint, head, examples)
    source = _sources.traced(checkpoint, "forward", head, examples[0])
    _sources.set_trial(source, examples, right, "your" if request.inputs else "generated")
    options = _options(checkpoint, request, head, how)
    report = ExportReport(kind.task, _sources.compiled(request, [source], options))
    judged = _sources.judged_steps(report.compiled, len(examples))
    ours = written_results(request, [(pixels[i],) for i in judged])
    report.measures, text = head.compare(ours, [right[i] for i in judged])
    noun = "photo" if request.inputs else "drawn picture"
    report.sections[MEASURED] = [f"{text}, over {counted(len(judged), noun)}."]
    if not request.is_package:
        shape = list(pixels[0].shape)
        report.sections["For the app"] = [f"Pass {shape} floats from 0 to 255, as {how.color}."]
    return report


def _options(
    checkpoint: Checkpoint, request: Request, head: VisionHead, how: Preprocessing
) -> _core.CompileOptions:
    options = request.options()
    image = Image(how.color, scale=how.scale.flatten().tolist(), bias=how.bias.flatten().tolist())
    metadata = checkpoint.metadata(head.task) | head.metadata()
    options.interface = app_interface(
        images={"image": image} if request.is_package else {},
        labels=head.labels if request.is_package and isinstance(head, Classifier) else None,
        descriptions=head.descriptions,
        metadata=metadata,
    )
    if "labels" in metadata and not request.is_package:
        options.constant_methods = {"get_labels": head.labels}
    return options
