"""Exports Llama 3.2 1B and LFM2.5 1.2B at full size, with random weights."""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import torch
import transformers
from command_timing import ROOT
from reported_decoder import published_config

FOLDER = ROOT / "build-benchmarks/export"
TEXT = FOLDER / "text.txt"
# Random weights have nothing that 4 bits could keep, so that case only has to be written, and is
# calibrated on little.
FOUR_BITS = ["--weights", "int4+tables", "--tolerance", "2", "--inputs", str(TEXT)]
CASES = {"llama": FOUR_BITS, "llama-fp16": [], "lfm2": []}
MOST_GB = 12
#: What full_size.py forecasts for the stock export of the Llama, once it is repaired.
REPAIRED_MS = 23


def save(name: str, folder: Path) -> None:
    """Write a checkpoint, with a tokenizer that is too small for it but needs no licence."""
    torch.manual_seed(0)
    config = published_config(name)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    tokenizer.save_pretrained(folder)


def checkpoint(name: str) -> Path:
    """Return its folder. It is made in a process of its own, so that its memory is given back."""
    folder = FOLDER / name
    if not (folder / "tokenizer.json").exists():
        maker = multiprocessing.get_context("spawn").Process(target=save, args=(name, folder))
        maker.start()
        maker.join()
    return folder


def export(folder: Path, options: list[str]) -> tuple[dict[str, Any], float]:
    """Return the command's report, and its peak of memory in GB with mapped files."""
    words = ["-m", "aneroid.export", folder, "-o", FOLDER / "model.pte", "--format", "json"]
    with subprocess.Popen([sys.executable, *words, *options], stdout=subprocess.PIPE) as process:
        report = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    return report, usage.ru_maxrss * (1e-9 if sys.platform == "darwin" else 1024e-9)


def measure(case: str) -> bool:
    """Print a row, and return whether the targets hold."""
    folder, start = checkpoint(case.partition("-")[0]), time.perf_counter()
    TEXT.write_text((ROOT / "docs/language-models.md").read_text()[:2500])
    report, gb = export(folder, CASES[case])
    after, minutes = report["after"], (time.perf_counter() - start) / 60
    warnings = [own["rule"] for own in after["findings"] if own["severity"] != "note"]
    runs = [sum(s["unit"] == "ane" for s in program["segments"]) for program in after["programs"]]
    forecasts = report.get("export", {}).get("tokens_per_second", [])
    print(
        f"{case}: {report['verdict']}, {minutes:.1f} minutes, {gb:.1f} GB, warnings {warnings}, "
        f"Neural Engine segments in each piece {runs}, forecast",
        ", ".join(f"{row['ms']:.1f} ms {row['option']}".strip() for row in forecasts),
        flush=True,
    )
    is_quick = case != "llama" or after["ms"] <= 1.2 * REPAIRED_MS
    return report["written"] and gb < MOST_GB and not warnings and max(runs) == 1 and is_quick


def main() -> int:
    """Run the cases that were asked for."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=list(CASES), choices=list(CASES))
    results = [measure(case) for case in parser.parse_args().only]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
