"""Repairs and compiles language models of the reported sizes, with random weights.

docs/performance.md gives the method. The stock exporter needs about 12 GB of memory and some
minutes for each model.
"""

import argparse
import json
import multiprocessing
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import coremltools as ct
import torch
import transformers
from command_timing import ROOT, measure
from coremltools.converters.mil.frontend.milproto import load as milproto
from executorch.exir import ExecutorchBackendConfig, to_edge_transform_and_lower
from executorch.exir.passes import MemoryPlanningPass
from reported_decoder import Decoder, published_config
from torch import Tensor
from torchao.quantization import IntxWeightOnlyConfig, PerAxis, PerGroup, quantize_

sys.path.insert(0, str(ROOT / "tests/python"))

import exporting

import aneroid

FOUR_FAILURES = {"output-mismatch", "diagonal-as-mask", "extent-limit", "runtime-slice"}
FOUR_FAILURES |= {"stacked-cache", "narrow-state", "weights-size", "block-scales"}
# For each context length, the tokens per call, from pytorch/executorch 8439.
REPORTED_TOKENS = {512: (1, 32, 64, 128, 256), 1024: (1, 32, 64, 128, 130, 256, 512), 2048: (1, 64)}
REPORTED_SHAPES = [(n, context) for context, counts in REPORTED_TOKENS.items() for n in counts]
TURNS = 5
GRANULARITY = {"llama": PerAxis(0), "lfm2": None, "lfm2-4bit": PerGroup(32)}


class Reported(torch.nn.Module):
    """A decoder as the reports had it: stacked caches, sliced tables, and convolutions as state."""

    def __init__(self, decoder: Decoder, context: int) -> None:
        super().__init__()
        self.decoder, self.context = decoder, context
        cos, sin = decoder.rotations(context)
        self.cos, self.sin = torch.nn.Buffer(cos.half()), torch.nn.Buffer(sin.half())
        for i, cache in enumerate(decoder.empty_caches(1)):
            if cache.dim() == 3:
                self.register_buffer(f"past_{i}", cache.half())

    def forward(
        self, x: Tensor, position: Tensor, mask: Tensor, keys: Tensor, values: Tensor
    ) -> Any:
        """Return the logits, and the new keys and values of all layers."""
        start, count = position[0].item(), x.shape[1]
        torch._check(start >= 0)
        torch._check(start <= self.context - count)
        tables = self.cos.narrow(0, start, count), self.sin.narrow(0, start, count), mask
        layers = (stack[i] for i in range(len(keys)) for stack in (keys, values))
        blanks = enumerate(self.decoder.empty_caches(1))
        caches = [getattr(self, f"past_{i}") if c.dim() == 3 else next(layers) for i, c in blanks]
        logits, *updates = self.decoder.step(x, tables, caches)
        for cache, update in zip(caches, updates, strict=True):
            if cache.dim() == 3:
                cache.copy_(update)
        new = [update for update in updates if update.dim() == 4]
        return logits, torch.stack(new[::2]), torch.stack(new[1::2])


def decoder_of(name: str, layers: int) -> Decoder:
    """Return the model with random weights."""
    config = published_config(name, layers)
    torch.manual_seed(0)
    return Decoder(transformers.AutoModelForCausalLM.from_config(config, dtype=torch.half)).eval()


def program_of(decoder: Decoder, tokens: int, context: int) -> torch.export.ExportedProgram:
    """Export a decoder in the reported form."""
    layers = sum(cache.dim() == 4 for cache in decoder.empty_caches(1)) // 2
    stack = (layers, 1, decoder.shared_heads, context - tokens, decoder.head_size)
    shapes = [(1, tokens, 2048), (tokens, context), stack, stack]
    x, mask, keys, values = (torch.zeros(shape, dtype=torch.half) for shape in shapes)
    with torch.no_grad():
        return torch.export.export(
            Reported(decoder, context), (x, torch.tensor([0]), mask, keys, values)
        )


def lower_with_stock(program: torch.export.ExportedProgram, path: Path) -> None:
    """Write a .pte whose caller supplies the inputs' memory, and beside it the time that took."""
    began = time.perf_counter()
    edge = to_edge_transform_and_lower(program, partitioner=[exporting.partitioner()])
    planning = MemoryPlanningPass(alloc_graph_input=False)
    with path.open("wb") as file:
        edge.to_executorch(ExecutorchBackendConfig(memory_planning_pass=planning)).write_to_file(
            file
        )
    path.with_suffix(".seconds").write_text(str(time.perf_counter() - began))


def quantized(decoder: Decoder, granularity: Any) -> Decoder:
    """Return the decoder with int4 linears, unless `granularity` is None."""
    if granularity is not None:
        decoder.head.weight = torch.nn.Parameter(decoder.head.weight.clone())
        quantize_(decoder, IntxWeightOnlyConfig(torch.int4, granularity))
    return decoder


def export(name: str, folder: Path) -> None:
    """Write the stock export of one model, and for the Llama its unquantised .pt2 too."""
    decoder = decoder_of(name, 16)
    if name == "llama":
        torch.export.save(program_of(decoder, 1, 1024), folder / "llama.pt2")
    lower_with_stock(
        program_of(quantized(decoder, GRANULARITY[name]), 1, 1024), folder / f"{name}.pte"
    )


class Phase(NamedTuple):
    """A time, and the peak of anonymous memory during it."""

    seconds: float
    mb: float


def measured(verb: str, model: Path, *flags: str) -> tuple[dict[str, Any], Phase, Phase]:
    """Run the command. Return its report, its cost until its output is written, and after that."""
    output, report = model.with_name("fixed.pte"), model.with_suffix(".json")
    output.unlink(missing_ok=True)
    began, peak, phases = time.perf_counter(), 0.0, []
    words = [exporting.COMMAND, verb, model, "-o", output, *flags, "--format", "json"]
    with report.open("w") as file, subprocess.Popen(words, stdout=file) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text().partition("RssAnon:")[2]
            peak = max(peak, float(status.split()[0]) / 1000 if status else 0)
            if not phases and (any(model.parent.glob(".aneroid-*/model")) or output.exists()):
                phases.append(Phase(time.perf_counter() - began, peak))
                began, peak = time.perf_counter(), 0
            time.sleep(0.02)
    phases += [Phase(time.perf_counter() - began, peak), Phase(0, 0)]
    return json.loads(report.read_text()), phases[0], phases[1]


def typical(phases: Sequence[Phase]) -> Phase:
    """Return the median time and the most memory."""
    return Phase(statistics.median(p.seconds for p in phases), max(p.mb for p in phases))


def copied(path: Path) -> Phase:
    """Time a copy that is on the disk when it ends, as Aneroid's outputs are."""
    copy = path.with_name("fixed.pte")
    copy.unlink(missing_ok=True)
    began = time.perf_counter()
    shutil.copy(path, copy)
    subprocess.run(["sync", copy], check=True)
    return Phase(time.perf_counter() - began, 0)


def repair(name: str, folder: Path) -> bool:
    """Print the cost of `fix`, and return whether every target is met."""
    path, is_lossy = folder / f"{name}.pte", name == "lfm2-4bit"
    flags = ["--allow", "lossy"] if is_lossy else []
    turns = [(copied(path), *measured("fix", path, *flags)) for _ in range(TURNS)]
    copies, (report, *_), writes, checks = zip(*turns, strict=True)
    copying, writing, checking = typical(copies), typical(writes), typical(checks)
    before, after = report["before"], report["after"]
    left = FOUR_FAILURES & {f["rule"] for f in after["findings"] if f["severity"] != "note"}
    late = [s for p in after["programs"] for s in p["segments"][1:] if s["unit"] == "cpu"]
    print(
        f"{name}, {path.stat().st_size / 1e6:.0f} MB: written {report['written']}, "
        f"left {sorted(left)}, {len(late)} late CPU segments, "
        f"forecast {before['ms']:.0f} to {after['ms']:.0f} ms; rewriting {writing.seconds:.1f} s "
        f"({writing.seconds / copying.seconds:.1f} copies) in {writing.mb:.0f} MB, "
        f"checking {checking.seconds:.1f} s",
        flush=True,
    )
    is_quick = checking.seconds < 30 and (is_lossy or writing.seconds <= 3 * copying.seconds)
    is_cured = report["written"] and not left and not (late and name == "llama")
    return is_cured and is_quick and writing.mb < 1000


def compile_llama(folder: Path) -> bool:
    """Print the cost of `compile` beside the stock lowering's."""
    options = ["--weights", "int4", "--no-run"]  # The stock lowering runs nothing either.
    turns = [measured("compile", folder / "llama.pt2", *options) for _ in range(TURNS)]
    seconds, mb = typical([Phase(a.seconds + b.seconds, max(a.mb, b.mb)) for _, a, b in turns])
    stock = float((folder / "llama.seconds").read_text())
    print(f"compile: {seconds:.2f} s in {mb:.0f} MB; stock {stock:.0f} s, {stock / seconds:.0f}x")
    return stock >= 40 * seconds and mb < 1000


def check_llama(folder: Path) -> bool:
    """Print the time of `check` beside that of loading the same program into coremltools' MIL."""
    (ours,) = measure([["check", folder / "llama.pte"]], 15)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        aneroid.extract(folder / "llama.pte", scratch)
        package = next(Path(scratch).rglob("*.mlpackage"))
        began = time.perf_counter()
        spec = ct.utils.load_spec(str(package))
        milproto.load(spec, spec.specificationVersion, str(next(package.rglob("weights"))))
        peer_ms = (time.perf_counter() - began) * 1e3
    print(f"check: {ours.ms:.0f} ms; coremltools {peer_ms:.0f} ms, {peer_ms / ours.ms:.0f}x")
    return peer_ms >= 100 * ours.ms


def repair_reported_shapes(folder: Path) -> bool:
    """Repair two layers of the Llama at each reported shape, and look at the form that results."""
    decoder = quantized(decoder_of("llama", 2), GRANULARITY["llama"])
    decoder.head = torch.nn.Identity()
    good = 0
    for tokens, context in REPORTED_SHAPES:
        lower_with_stock(program_of(decoder, tokens, context), folder / "shape.pte")
        fixed = aneroid.fix(folder / "shape.pte", folder / "fixed.pte").path
        text = aneroid.mil_text(fixed)
        outputs = [
            op["output_type"]
            for op in aneroid.check(fixed).programs[0]["ops"]
            if op["type"] == "linear"
        ]
        good += f"[2, 1, 8, {context - tokens}, 64]" not in text and not any(
            "8192]" in o for o in outputs
        )
    print(f"shapes: {good} of {len(REPORTED_SHAPES)} have a cache for each layer and split linears")
    return good == len(REPORTED_SHAPES)


def main() -> int:
    """Run the parts that were asked for."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=ROOT / "build-benchmarks/full-size")
    parser.add_argument("--reuse", action="store_true", help="keep an earlier run's stock exports")
    parser.add_argument(
        "--only", nargs="+", default=[*GRANULARITY, "shapes"], choices=[*GRANULARITY, "shapes"]
    )
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    results = []
    for name in (name for name in options.only if name in GRANULARITY):
        if not (options.reuse and (options.folder / f"{name}.seconds").exists()):
            # In a process of its own, so that its memory is given back.
            exporter = multiprocessing.get_context("spawn").Process(
                target=export, args=(name, options.folder)
            )
            exporter.start()
            exporter.join()
        results.append(repair(name, options.folder))
    if "llama" in options.only:
        results += [compile_llama(options.folder), check_llama(options.folder)]
    if "shapes" in options.only:
        results.append(repair_reported_shapes(options.folder))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
