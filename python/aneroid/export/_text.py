"""Exports a text encoder, which takes tokens and their mask at a few lengths."""

from typing import Any

import torch

from aneroid._interface import app_interface
from aneroid._libraries import failing_as
from aneroid.export import _files, _sources, _texts
from aneroid.export._checkpoint import Checkpoint
from aneroid.export._measures import counted, written_results
from aneroid.export._report import MEASURED, ExportReport
from aneroid.export._request import Request
from aneroid.export._sources import Example
from aneroid.export._text_heads import TextHead

_USUAL_LENGTHS = (32, 64, 128)
_JUDGED, _CALIBRATED = 48, 256
_DESCRIPTIONS = {
    "input_ids": "The tokenizer's tokens, padded at the end",
    "attention_mask": "1 for each real token, and 0 for padding",
}


def export_text_encoder(
    checkpoint: Checkpoint, request: Request, kind: type[TextHead]
) -> ExportReport:
    """Write the model and its tokenizer, and say how it does."""
    request.require_only(kind.task, ["lengths"])
    _files.require_room_for_tokenizer(request.path)
    tokenizer = checkpoint.tokenizer()
    lengths = _lengths(checkpoint, request, tokenizer)
    texts = _sources.spread(
        _texts.lines(request.inputs), _CALIBRATED if request.compresses else _JUDGED
    )
    with failing_as(checkpoint.name, "its tokenizer cannot pad"):
        examples = _examples(tokenizer, texts, lengths)
    with _files.writing_tokenizer(tokenizer, request.path) as files:
        head = kind(checkpoint, tokenizer)
        right = _sources.results_of(checkpoint, head, examples)
        source = _traced(checkpoint, head, examples, lengths)
        _sources.set_trial(source, examples, right, "your" if request.inputs else "built-in")
        options = request.options()
        if len(lengths) > 1:
            options.enumerated_shapes = {"input_ids": [[1, length] for length in lengths]}
        metadata = checkpoint.metadata(kind.task) | head.metadata()
        options.interface = app_interface(descriptions=_DESCRIPTIONS, metadata=metadata)
        if "labels" in metadata and not request.is_package:
            options.constant_methods = {"get_labels": head.labels}
        report = ExportReport(kind.task, _sources.compiled(request, [source], options))
    judged = _sources.judged_steps(report.compiled, len(examples))
    ours = written_results(request, [examples[i] for i in judged])
    report.measures, text = head.compare(
        [own[0] for own in ours], [right[i][0] for i in judged], [examples[i][1] for i in judged]
    )
    noun = "text" if request.inputs else "built-in text"
    report.sections[MEASURED] = [f"{text}, over {counted(len(judged), noun)}."]
    report.ship_with(files, f"Pad each text to one of the lengths {lengths}.")
    return report


def _lengths(checkpoint: Checkpoint, request: Request, tokenizer: Any) -> list[int]:
    positions = getattr(checkpoint.config, "max_position_embeddings", None) or 1 << 20
    longest = min(tokenizer.model_max_length, positions)
    lengths = sorted(set(request.lengths or (min(own, longest) for own in _USUAL_LENGTHS)))
    shortest = tokenizer.num_special_tokens_to_add() + 2
    if lengths[0] < shortest or lengths[-1] > longest:
        raise checkpoint.error(f"its lengths can be from {shortest} to {longest}")
    return lengths


def _examples(tokenizer: Any, texts: list[str], lengths: list[int]) -> list[Example]:
    """Return a call for each text, at the lengths by turns, so that each length is tried."""
    examples: list[Example] = []
    for i in range(max(len(texts), len(lengths))):
        given = tokenizer(
            texts[i % len(texts)],
            padding="max_length",
            padding_side="right",
            truncation=True,
            max_length=lengths[i % len(lengths)],
            return_tensors="pt",
        )
        examples.append((given.input_ids, given.attention_mask))
    return examples


def _traced(
    checkpoint: Checkpoint, head: TextHead, examples: list[Example], lengths: list[int]
) -> Any:
    if len(lengths) == 1:
        return _sources.traced(checkpoint, "forward", head, examples[0])
    size = {1: torch.export.Dim("tokens", min=lengths[0], max=lengths[-1])}
    # The example's length is the one that Core ML prepares for, and that is forecast.
    return _sources.traced(checkpoint, "forward", head, examples[len(lengths) - 1], [size, size])
