"""Sets the forecast for Aneroid's .pte beside that for ExecuTorch's stock export of one program.

Nothing is run, and nothing is timed on a device. The stock exports are kept in build-benchmarks.
"""

import argparse
import logging
import multiprocessing
import statistics
import sys
from pathlib import Path

import architectures
import torch
from command_timing import ROOT, made

sys.path.insert(0, str(ROOT / "tests/python"))

import exporting

import aneroid

FOLDER = ROOT / "build-benchmarks/architectures"
LEAST_MEAN_GAIN = 1.3
MOST_STOCK_SECONDS = 600


def export_stock(name: str, path: Path) -> None:
    """Write the stock export, in fp16 for iOS 18."""
    logging.disable()
    exporting.lower(path, architectures.exported(name))


def stock_file(name: str) -> Path | None:
    """Return the stock export, or None if it fails. It may abort, so it has its own process."""
    path, failed = FOLDER / f"{name}.stock.pte", FOLDER / f"{name}.failed"
    if not path.exists() and not failed.exists():
        child = multiprocessing.get_context("fork").Process(target=export_stock, args=(name, path))
        child.start()
        child.join(MOST_STOCK_SECONDS)
        child.kill()
        if child.exitcode != 0:
            path.unlink(missing_ok=True)
            failed.touch()
    return path if path.exists() else None


def forecast(path: Path) -> tuple[float, int]:
    """Return the forecast time of a call, and how many times that starts the Neural Engine."""
    report = aneroid.check(path)
    units = [segment["unit"] for program in report.programs for segment in program["segments"]]
    return report.ms, units.count("ane")


def gain_of(name: str) -> float | None:
    """Print one row, and return how many times faster Aneroid's file is forecast to be."""
    source = made(
        FOLDER / f"{name}.pt2", lambda path: torch.export.save(architectures.exported(name), path)
    )
    ms, pieces = forecast(aneroid.compile(source, None, FOLDER / "ours.pte", run=False).path)
    row = f"| {name} | {ms:.2f} | {pieces} |"
    if (stock := stock_file(name)) is None:
        print(f"{row} fails | | |", flush=True)
        return None
    stock_ms, stock_pieces = forecast(stock)
    print(f"{row} {stock_ms:.2f} | {stock_pieces} | {stock_ms / ms:.2f} |", flush=True)
    return stock_ms / ms


def main() -> int:
    """Measure the architectures that were asked for."""
    names = list(architectures.ARCHITECTURES)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=names, choices=names, metavar="NAME")
    # The forked exports would inherit a pool of threads that no longer exist.
    torch.set_num_threads(1)
    print("| Architecture | Aneroid, ms | Pieces | Stock, ms | Pieces | Gain |")
    gains = [gain for name in parser.parse_args().only if (gain := gain_of(name)) is not None]
    mean = statistics.geometric_mean(gains)
    print(f"Of {len(gains)}, the geometric mean is {mean:.2f} and the least {min(gains):.2f}")
    return 0 if mean >= LEAST_MEAN_GAIN and min(gains) >= 1 else 1


if __name__ == "__main__":
    sys.exit(main())
