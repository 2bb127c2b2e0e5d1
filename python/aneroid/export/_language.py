"""Exports a language model for ExecuTorch's `TextLLMRunner`."""

import shlex
from dataclasses import replace
from typing import Any

import torch
import transformers

from aneroid import _command, _core
from aneroid._generating import Generator, tokens_of
from aneroid._libraries import failing_as
from aneroid.export import _files, _language_trial, _sources, _texts
from aneroid.export._checkpoint import Checkpoint
from aneroid.export._language_limits import choose_layout, fix_rotations
from aneroid.export._report import MEASURED, ExportReport
from aneroid.export._request import Request
from aneroid.export._step import Layout, Step, Window
from aneroid.reports import CompileReport

TASK = "text generation"
_OPENING = "The old lighthouse stood at the end of the"
_QUESTION = "Why is the sky blue?"
_SAMPLE_TOKENS = 32


def export_language_model(checkpoint: Checkpoint, request: Request) -> ExportReport:
    """Write the model and its tokenizer, and say how it does."""
    request.require_only(TASK, ["context", "tokens_per_call", "cache"])
    request.require_caches("a language model's")
    _files.require_room_for_tokenizer(request.path)
    layout = choose_layout(checkpoint, request)
    tokenizer = checkpoint.tokenizer()
    judged = _texts.conversations(request.inputs)
    windows = []
    with failing_as(checkpoint.name, "its chat template refuses the text"):
        if request.compresses or not request.inputs:
            calibration, judged = _texts.split_off(judged)
            windows = _language_trial.windows(tokenizer, calibration, layout.context)
    with _files.writing_tokenizer(tokenizer, request.path) as files:
        job = _Job(checkpoint, tokenizer, layout)
        with _command.status("running PyTorch"), failing_as(checkpoint.name, "PyTorch fails on it"):
            calls = _language_trial.calls(job.model, tokenizer, judged, layout)
        compiled = job.compile(request, calls, windows if request.compresses else [])
    del job
    report = ExportReport(TASK, compiled)
    if request.is_core_ai:
        # Apple's runtime is too slow for more than the verdict.
        report.ship_with(
            files,
            f"Pass [1, {layout.width}] tokens, padded with -1, and the position of the first.",
        )
        return report
    with _command.status("running the written file"):
        generator = Generator(request.output, "ane-fast", request.device)
        _add_measures(report, calls.measure(generator.session), request)
        _add_sample(report, generator, tokenizer)
    _add_forecasts(report, layout)
    command = f"aneroid chat {shlex.quote(str(report.path))}"
    report.ship_with(files, f"`{command}` talks to it here.")
    return report


def _alternatives(layout: Layout) -> dict[str, tuple[str, Layout]]:
    """Return the options that could make a reply faster, by a name for their program."""
    others = {
        "one_token": ("--tokens-per-call 1", replace(layout, width=1)),
        "with_state": ("--cache state", replace(layout, uses_state=True)),
    }
    return {name: other for name, other in others.items() if other[1] != layout}


class _Job:
    """A loaded model on its way to the compiler."""

    def __init__(self, checkpoint: Checkpoint, tokenizer: Any, layout: Layout) -> None:
        self.model = checkpoint.model(
            transformers.AutoModelForCausalLM, attn_implementation="eager"
        )
        fix_rotations(self.model)
        self._checkpoint, self._tokenizer, self._layout = checkpoint, tokenizer, layout

    def compile(
        self, request: Request, calls: _language_trial.Calls, windows: list[torch.Tensor]
    ) -> CompileReport:
        """Write the model, if it agrees with PyTorch on `calls`."""
        if not calls.inputs:
            raise _core.Error("--inputs: there is too little text to judge on")
        vocabulary = calls.logits[0].shape[1]
        extra = max(max(self._tokenizer.get_vocab().values()) + 1 - vocabulary, 0)
        method = self._stepping_source("forward", self._layout, extra)
        padded = [torch.nn.functional.pad(row, (0, extra), value=-30000) for row in calls.logits]
        whose = "your" if request.inputs else "built-in"
        _sources.set_trial(method, calls.inputs, [(row,) for row in padded], whose)
        sources = [method]
        if windows:
            whole = _sources.traced(
                self._checkpoint, "calibration", Window(self.model), (windows[0],)
            )
            sources.append(_sources.for_calibration(whole, [(window,) for window in windows]))
        others = {} if request.is_core_ai else _alternatives(self._layout)
        for name, (_, layout) in others.items():
            sources.append(self._stepping_source(name, layout, extra))
            sources[-1].role = _core.Role.ALTERNATIVE
        options = request.options()
        options.constant_methods = self._constant_methods(vocabulary + extra)
        return _sources.compiled(request, sources, options)

    def _stepping_source(self, name: str, layout: Layout, extra_logits: int) -> _core.Source:
        step = Step(self.model, layout)
        source = _sources.traced(self._checkpoint, name, step, step.example())
        source.stepping = step.stepping(extra_logits)
        return source

    def _constant_methods(self, vocabulary: int) -> dict[str, bool | list[int]]:
        stops = self.model.generation_config.eos_token_id
        ends = {self._tokenizer.eos_token_id, *(stops if isinstance(stops, list) else [stops])}
        methods: dict[str, bool | list[int]] = {
            "get_max_seq_len": [self._layout.width],
            "get_max_context_len": [self._layout.context],
            "get_vocab_size": [vocabulary],
            "get_eos_ids": sorted(ends - {None}),
            "use_kv_cache": True,
            "enable_dynamic_shape": self._layout.width > 1,
        }
        if self._tokenizer.bos_token_id is not None:
            methods["get_bos_id"] = [self._tokenizer.bos_token_id]
        return methods


def _add_measures(report: ExportReport, measures: dict[str, float], request: Request) -> None:
    text = "your text" if request.inputs else "built-in text"
    report.measures = measures
    report.sections[MEASURED] = [
        f"KL {measures['kl']:.2g}, the same top token at {measures['same_top_token']:.0%}, "
        f"perplexity {measures['perplexity']:.2f} (PyTorch {measures['pytorch_perplexity']:.2f}), "
        f"over {measures['predictions']} predictions in {text}"
        + (" that was held out." if request.compresses else ".")
    ]


def _add_sample(report: ExportReport, generator: Generator, tokenizer: Any) -> None:
    # A base model answers no question, but it does go on with a text.
    text = _QUESTION if tokenizer.chat_template else _OPENING
    prompt = tokens_of(tokenizer, [{"role": "user", "content": text}], _language_trial.DAY)
    tokens = list(generator.reply(prompt, _SAMPLE_TOKENS))
    reply = tokenizer.decode(tokens, skip_special_tokens=True).strip()
    report.details["sample"] = {"prompt": text, "reply": reply}
    title = (
        "A sample reply"
        if tokenizer.chat_template
        else "A sample of how it goes on, as it has no chat template"
    )
    report.sections[title] = [
        f"> {text}",
        reply + (" ..." if len(tokens) == _SAMPLE_TOKENS else ""),
    ]


def _add_forecasts(report: ExportReport, layout: Layout) -> None:
    data = report.compiled.data
    rows = [("", layout, data["after"]["ms"])]
    for name, (option, other) in _alternatives(layout).items():
        rows.append((option, other, data["alternative_ms"][name]))
    forecasts = [
        {"option": option, "ms": ms, "prompt": 1000 * own.width / ms, "reply": 1000 / ms}
        for option, own, ms in rows
    ]
    report.details["tokens_per_second"] = forecasts
    report.sections["Forecast tokens a second, not measured on a device"] = [
        (f"With {row['option']}: " if row["option"] else "This file: ")
        + f"{row['prompt']:.0f} of a prompt and {row['reply']:.0f} of a reply."
        for row in forecasts
    ]
