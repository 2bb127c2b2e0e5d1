"""Exports Whisper, with the methods that ExecuTorch's speech runner calls."""

from dataclasses import dataclass
from typing import Any

import torch
import transformers
from torch import Tensor

from aneroid import _command, _core
from aneroid._libraries import failing_as
from aneroid.export import _audio, _files, _sources, _texts
from aneroid.export._checkpoint import Checkpoint
from aneroid.export._measures import counted
from aneroid.export._report import MEASURED, ExportReport
from aneroid.export._request import Request
from aneroid.export._rings import RingCache
from aneroid.export._sources import Around
from aneroid.export._step import Layout, Step
from aneroid.reports import CompileReport

TASK = "speech recognition"
_JUDGED_CLIPS, _MOST_CLIPS = 3, 32
_MOST_TOKENS = 48


class _Encoder(Around):
    def forward(self, features: Tensor) -> Any:
        return self.whole.get_encoder()(features).last_hidden_state.half()


class _DecoderStep(Step):
    """Its layers project the encoded audio anew, since the runner passes only that one tensor."""

    def _first_arguments(self) -> tuple[Tensor, ...]:
        tokens, position = super()._first_arguments()
        config = self.whole.config
        return tokens, torch.zeros(1, config.max_source_positions, config.d_model).half(), position

    def forward(  # type: ignore[override]
        self, token: Tensor, encoded: Tensor, position: Tensor, *cache: Tensor
    ) -> Any:
        return self._advance((token, encoded, position), cache)

    def _logits(self, tokens: Tensor, cache: RingCache, others: list[Tensor]) -> Any:
        return self.whole(
            encoder_outputs=(others[0].float(),),
            decoder_input_ids=tokens,
            decoder_position_ids=cache.positions.clamp(max=self.layout.context - 1)[None],
            cache=transformers.EncoderDecoderCache(cache, transformers.DynamicCache()),
            use_cache=True,
        ).logits


class _Whole(Around):
    def forward(self, features: Tensor, tokens: Tensor) -> Any:
        return self.whole(features, decoder_input_ids=tokens, use_cache=False).logits


@dataclass
class _Clip:
    """What PyTorch makes of a recording, decoded as by the runner: greedily, with no prompt."""

    features: Tensor
    encoded: Tensor
    #: From the start token on. `logits` follow each but the last.
    tokens: list[int]
    logits: list[Tensor]


def _hear(model: Any, features: Tensor) -> _Clip:
    encoded = model.get_encoder()(features).last_hidden_state
    clip, cache = _Clip(features, encoded, [model.config.decoder_start_token_id], []), None
    while len(clip.logits) < _longest(model) and model.config.eos_token_id not in clip.tokens[1:]:
        last = torch.tensor([clip.tokens[-1:]])
        result = model(encoder_outputs=(encoded,), decoder_input_ids=last, cache=cache)
        cache = result.cache
        clip.logits.append(result.logits)
        clip.tokens.append(int(result.logits.argmax()))
    return clip


def _longest(model: Any) -> int:
    return int(min(_MOST_TOKENS, model.config.max_target_positions))


def export_whisper(checkpoint: Checkpoint, request: Request) -> ExportReport:
    """Write the model and its tokenizer, and say how it does."""
    request.require_only(TASK, [])
    request.require_caches("a decoder's")
    request.require_examples("recordings")
    _files.require_room_for_tokenizer(request.path)
    tokenizer = checkpoint.tokenizer()
    calibration: list[Tensor] = []
    judged = _features(checkpoint, request)
    if request.compresses:
        calibration, judged = _texts.split_off(judged)
    with _files.writing_tokenizer(tokenizer, request.path) as files:
        model = checkpoint.model(
            transformers.AutoModelForSpeechSeq2Seq, attn_implementation="eager"
        )
        with _command.status("running PyTorch"), failing_as(checkpoint.name, "PyTorch fails on it"):
            clips = [_hear(model, own) for own in _sources.spread(judged, _JUDGED_CLIPS)]
            texts = [_padded(model, _hear(model, own)) for own in calibration]
        report = ExportReport(TASK, _compile(checkpoint, request, model, clips, texts))
    # Apple's runtime is too slow for more than the verdict.
    if not request.is_core_ai:
        with _command.status("running the written file"):
            heard = [_transcribe(request, clip) for clip in clips]
        _add_transcripts(report, clips, heard, tokenizer)
        _add_forecast(report)
    report.ship_with(files, f"The runner's start token is {model.config.decoder_start_token_id}.")
    return report


def _features(checkpoint: Checkpoint, request: Request) -> list[Tensor]:
    extractor = checkpoint.part(transformers.AutoFeatureExtractor, "feature extractor")
    rate, most = extractor.sampling_rate, _MOST_CLIPS if request.compresses else _JUDGED_CLIPS
    sounds = _audio.read_clips(request.inputs, rate, extractor.chunk_length, most)
    return [
        extractor(sound, sampling_rate=rate, return_tensors="pt").input_features
        for sound in sounds or [_audio.hum(rate)]
    ]


def _padded(model: Any, clip: _Clip) -> _sources.Example:
    tokens = clip.tokens + [model.config.eos_token_id] * _longest(model)
    return clip.features, torch.tensor([tokens[: _longest(model)]])


def _compile(
    checkpoint: Checkpoint,
    request: Request,
    model: Any,
    clips: list[_Clip],
    texts: list[_sources.Example],
) -> CompileReport:
    whose = "your" if request.inputs else "generated"
    encoder = _sources.traced(checkpoint, "encoder", _Encoder(model), (clips[0].features,))
    _sources.set_trial(
        encoder, [(c.features,) for c in clips], [(c.encoded,) for c in clips], whose
    )
    step = _DecoderStep(model, Layout(model.config.max_target_positions, 1, request.is_core_ai))
    decoder = _sources.traced(checkpoint, "text_decoder", step, step.example())
    decoder.stepping = step.stepping()
    calls = [
        (torch.tensor([[token]]), clip.encoded.half(), torch.tensor([position]))
        for clip in clips
        for position, token in enumerate(clip.tokens[:-1])
    ]
    _sources.set_trial(decoder, calls, [(row,) for clip in clips for row in clip.logits], whose)
    sources = [encoder, decoder]
    if texts:
        whole = _sources.traced(checkpoint, "calibration", _Whole(model), texts[0])
        sources.append(_sources.for_calibration(whole, texts))
    options: _core.CompileOptions = request.options()
    options.constant_methods = {
        "get_eos_ids": [model.config.eos_token_id],
        "get_decoder_start_token_id": [model.config.decoder_start_token_id],
    }
    return _sources.compiled(request, sources, options)


def _transcribe(request: Request, clip: _Clip) -> list[int]:
    """Return the written file's own tokens, as many as PyTorch gave."""
    encoder, decoder = (request.session(method) for method in ("encoder", "text_decoder"))
    encoded, tokens = encoder(clip.features)[0], clip.tokens[:1]
    for position in range(len(clip.logits)):
        logits = decoder(torch.tensor([tokens[-1:]]), encoded, torch.tensor([position]))[0]
        tokens.append(int(logits.argmax()))
    return tokens


def _edits(given: list[str], wanted: list[str]) -> int:
    row = list(range(len(wanted) + 1))
    for i, word in enumerate(given, 1):
        before, row = row, [i]
        for j, other in enumerate(wanted):
            row.append(min(before[j] + (word != other), before[j + 1] + 1, row[j] + 1))
    return row[-1]


def _add_transcripts(
    report: ExportReport, clips: list[_Clip], ours: list[list[int]], tokenizer: Any
) -> None:
    def words(tokens: list[int]) -> list[str]:
        return str(tokenizer.decode(tokens, skip_special_tokens=True)).split()

    count = sum(len(words(clip.tokens)) for clip in clips)
    edits = sum(_edits(words(own), words(c.tokens)) for own, c in zip(ours, clips, strict=True))
    report.measures = {"words": count, "changed_words": edits}
    report.details["sample"] = " ".join(words(ours[0]))
    report.sections[MEASURED] = [
        f"Its transcripts differ from PyTorch's in {edits} of {counted(count, 'word')}, over the "
        f"first {_MOST_TOKENS} tokens of {counted(len(clips), 'recording')}.",
        f"It hears: {report.details['sample']}",
    ]


def _add_forecast(report: ExportReport) -> None:
    ms = {method["name"]: method["ms"] for method in report.compiled.data["after"]["methods"]}
    report.sections["Forecast, not measured on a device"] = [
        f"{ms['encoder']:.0f} ms to encode a recording, and {1000 / ms['text_decoder']:.0f} tokens "
        "a second."
    ]
