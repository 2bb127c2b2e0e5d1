"""Measures the time model against published timings, and fits its parameters.

Needs build/bin/aneroid, build/bin/forecast_times (-DANEROID_BENCHMARKS=ON) and the folder of
reference timings, which holds latency/ and whole-models/latency/. See docs/accuracy.md.
"""

import argparse
import csv
import json
import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scripts import latency_graphs as graphs
from scripts.compressed_graphs import compress

ROOT = Path(__file__).resolve().parent.parent
Vector = NDArray[np.float64]

# The families of real models have this before their names.
WHOLE = "whole "
NOT_FITTED = {"apple-opt", "gpt2", "direct"}
# How strongly each parameter is drawn to a physically plausible value, which is 1 unless given.
PULL = 0.002
PLAUSIBLE = {
    "phone_stream_share": 0.85,
    "prefetch_mb": 10,
    "a14_call_ms": 0.2,
    "mac_call_ms": 0.05,
    "on_chip_gbps": 300,
    "shortest_sum": 128,
    "fewest_positions": 48,
    "softmax_passes": 4,
    "transpose_passes": 2,
    "exposed_share": 0.1,
    "cpu_op_us": 0.5,
    "cpu_gbps": 50,
}


@dataclass
class Timing:
    """One published time, and the graph that it is forecast from."""

    family: str
    name: str
    chip: str
    units: str
    file: Path
    ms: float


def numbers(text: str) -> list[int]:
    """The integers in `text`."""
    return [int(number) for number in re.findall(r"\d+", text)]


def weight_format(precision: str) -> str:
    """The name that latency_graphs has for a published precision."""
    if "palette" not in precision:
        return precision.split()[0]
    group = "1" if "per channel" in precision else precision.partition("group ")[2]
    return f"lut{precision[0]}/{group}"


def rebuild(row: dict[str, str]) -> str | None:
    """The graph of a row of published.csv, unless too little of it is published."""
    group, model, weights = row["group"], row["model"], weight_format(row["precision"])
    sizes = numbers(row["architecture"])
    tokens = numbers(model)[-1] if numbers(model) else 0
    if group == "static-llama" and row["chip"] == "A17 Pro":
        return graphs.static_llama(*numbers(model)[1:])
    # The chips' bandwidths are taken from the fp16 rows, so only the others can test anything.
    if group == "lm-head" and weights != "fp16":
        return graphs.vocabulary_head(weights)
    if group == "gpt2":
        return graphs.decoder(sizes[0], sizes[1], tokens, 512)
    if group == "apple-opt" and weights != "fp16":
        return graphs.decoder(24, 2048, 64, 64, weights)
    if group == "m5pro-coreml" and "MLP" in model:
        return graphs.gated_mlp(tokens, sizes[0], sizes[1], weights)
    if group == "m5pro-coreml":
        return graphs.projections(tokens, sizes[:2], weights)
    if group == "m6-coreml" and "MLP" in model:
        return graphs.projections(1, [sizes[1], *sizes[2:4] * sizes[0]])
    if group == "m6-coreml":
        return graphs.projections(sizes[3], [sizes[1]] * (sizes[0] + 1))
    if group == "m4-coreml":
        return graphs.convolutions(sizes[0], sizes[1], tuple(sizes[3:6]))
    if row["path"] == "direct" and model.startswith("conv"):
        pad = "valid" if "valid" in row["architecture"] else "same"
        return graphs.convolutions(sizes[0], sizes[1], tuple(sizes[4:7]), pad)
    if row["path"] == "direct" and model.startswith("matmul"):
        return graphs.projections(sizes[0], sizes[2:4], weights)
    return None


def rebuild_compressed(row: dict[str, str], reference: Path) -> str | None:
    """The graph of one of Apple's timings of a compressed ResNet-50 or MobileNetV2."""
    if row["group"] != "apple-cnn" or row["precision"] == "fp16":
        return None
    file = {"ResNet-50": "resnet50.mlmodel", "MobileNetV2": "mobilenet_v2.mlmodel"}[row["model"]]
    command = [str(ROOT / "build/bin/aneroid"), "inspect", str(reference / file), "--format", "mil"]
    form = "sparse" if "sparse" in row["precision"] else weight_format(row["precision"])
    return compress(subprocess.check_output(command, text=True), form)


def labelled(folder: Path) -> Iterator[Timing]:
    """The timings that come with their graphs. Each model is a family, in all of its forms."""
    for line in (folder / "labels.jsonl").read_text().splitlines():
        label = json.loads(line)
        family = WHOLE + re.split("[ ,-]", label["model"])[0]
        units, file = label.get("units") or "cpu_and_ne", folder / label["file"]
        yield Timing(family, label["model"], label["chip"], units, file, label["ms"])


def timings(shared: Path, scratch: Path) -> Iterator[Timing]:
    """Every timing for which there is a graph."""
    yield from labelled(shared / "whole-models/latency")
    reference = shared / "latency"
    for timing in labelled(reference):
        if "Llama" not in timing.name:
            yield replace(timing, family="vision")
    with (reference / "published.csv").open() as table:
        for row in csv.DictReader(table):
            if text := rebuild(row) or rebuild_compressed(row, reference):
                file = scratch / f"{row['id']}.mil"
                file.write_text(text)
                yield Timing(
                    "direct" if row["path"] == "direct" else row["group"],
                    f"{row['model']} {row['precision']}",
                    row["chip"].partition(" (")[0],
                    row["compute_units"].lower().replace("unstated", "cpu_and_ne"),
                    file,
                    float(row["measured_ms"]),
                )


class Forecaster:
    """Asks a running forecast_times for every timing's forecast."""

    def __init__(self, process: "subprocess.Popen[str]", published: Vector) -> None:
        assert process.stdin
        assert process.stdout
        self.requests, self.answers, self.published = process.stdin, process.stdout, published
        self.names = self.answers.readline().split()
        self.defaults = np.array(self.answers.readline().split(), dtype=float)

    def errors(self, log_parameters: Vector) -> Vector:
        """The logarithm of each forecast over its published time."""
        print(*np.exp(log_parameters), file=self.requests, flush=True)
        forecasts = np.array(self.answers.readline().split(), dtype=float)
        return np.asarray(np.log(forecasts / self.published), dtype=np.float64)


def least_squares(residuals: Callable[[Vector], Vector], start: Vector) -> Vector:
    """Levenberg-Marquardt with differences for derivatives."""
    point, damping, step = start, 0.01, 0.02
    for _ in range(25):
        here = residuals(point)
        slopes = np.array([residuals(point + step * unit) - here for unit in np.eye(len(point))])
        slopes /= step
        while damping < 100:
            move = np.linalg.solve(slopes @ slopes.T + damping * np.eye(len(point)), -slopes @ here)
            if np.sum(residuals(point + move) ** 2) < np.sum(here**2):
                point, damping = point + move, damping / 3
                break
            damping *= 4
        if np.sum(residuals(point) ** 2) > 0.998 * np.sum(here**2):
            break
    return point


def fit(
    forecaster: Forecaster, cases: list[Timing], families: set[str], *other_starts: Vector
) -> Vector:
    """Fits on `families`. Each weighs as the root of its size, and outliers count for less."""
    sizes = Counter(case.family for case in cases)
    weights = np.array([(case.family in families) / sizes[case.family] ** 0.5 for case in cases])
    plausible = np.log([PLAUSIBLE.get(name, 1.0) for name in forecaster.names])

    def residuals(point: Vector) -> Vector:
        errors = forecaster.errors(point)
        robust = errors / (1 + (errors / 0.2) ** 2) ** 0.25
        return np.concatenate([robust * weights**0.5, PULL**0.5 * (point - plausible)])

    ends = [least_squares(residuals, start) for start in (plausible, *other_starts)]
    return min(ends, key=lambda point: float(np.sum(residuals(point) ** 2)))


def summary(errors: Vector) -> str:
    """The median error and the worst factor."""
    median, worst = np.median(np.abs(np.expm1(errors))), np.exp(np.abs(errors).max())
    return f"median {median:4.0%}, worst {worst:.2f}x"


def report(forecaster: Forecaster, cases: list[Timing], options: argparse.Namespace) -> None:
    """Prints what was asked for."""
    point = np.log(forecaster.defaults)
    fitted = {case.family for case in cases} - NOT_FITTED
    if options.fit:
        # The defaults have seen every family, so only this fit may start from them.
        point = fit(forecaster, cases, fitted, point)
        for name, value in zip(forecaster.names, np.exp(point), strict=True):
            print(f"{name} = {value:.3g}")
    errors = forecaster.errors(point)
    if options.each:
        for case, error in zip(cases, errors, strict=True):
            forecast = case.ms * np.exp(error)
            print(f"{case.name}, {case.chip}: {forecast:.3g} ms, published {case.ms:.4g}")
    held_out = errors.copy()
    for family in dict.fromkeys(case.family for case in cases):
        chosen = np.array([case.family == family for case in cases])
        line = f"{family:18}{chosen.sum():3} timings, {summary(errors[chosen])}"
        if family in NOT_FITTED:
            line += ", not fitted on"
        elif options.hold_out:
            held_out[chosen] = forecaster.errors(fit(forecaster, cases, fitted - {family}))[chosen]
            line += f"; held out: {summary(held_out[chosen])}"
        print(line, flush=True)
    whole = np.array([case.family.startswith(WHOLE) for case in cases])
    for name, own in (("whole models", held_out[whole]), ("all", held_out)):
        within = np.sum(np.abs(own) <= np.log(1.5))
        print(f"{name}: {summary(own)}, {within} of {len(own)} within 1.5x")


def main() -> None:
    """Runs the command."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", type=Path, help="the folder of reference timings")
    parser.add_argument("--fit", action="store_true", help="fit, instead of using the defaults")
    parser.add_argument("--hold-out", action="store_true", help="also fit without each family")
    parser.add_argument("--each", action="store_true", help="print every timing")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        cases = list(timings(options.reference, Path(scratch)))
        command = [str(ROOT / "build/bin/forecast_times")]
        command += [word for case in cases for word in (case.chip, case.units, str(case.file))]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
            report(Forecaster(process, np.array([case.ms for case in cases])), cases, options)


if __name__ == "__main__":
    main()
