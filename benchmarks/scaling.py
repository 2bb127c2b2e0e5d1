"""Times `check`, `fix` and `compile` as models grow. docs/performance.md gives the method."""

import argparse
import shutil
import sys
from pathlib import Path
from typing import Any

import coremltools as ct
import torch
from command_timing import ROOT, linears, made, measure

sys.path.insert(0, str(ROOT / "tests/python"))

import exporting

OP_COUNTS = (2500, 25000)
WIDTHS = (1265, 4000)  # 77 MB and 768 MB.
MOST_GROWTH = 12
MOST_CHECK_MS, MOST_CHECK_MB = 100, 64


def export_block(path: Path) -> None:
    """One transformer layer, whose result has its input's type, with a softplus to repair."""
    layer = torch.nn.TransformerEncoderLayer(64, 4, 128, 0, torch.nn.Softplus(), batch_first=True)
    exporting.export_package(path, layer, [torch.ones(1, 32, 64)])


def repeat_block(block: Path, count: int, path: Path) -> None:
    """Chains copies of the block's ops until there are `count`, without constants."""
    spec = ct.utils.load_spec(str(block))
    function = spec.mlProgram.functions["main"]
    body = function.block_specializations[function.opset]
    template: list[Any] = list(body.operations)
    del body.operations[:]
    source = function.inputs[0].name
    latest, copy, ops = source, 0, 0
    while ops < count:
        names = {source: latest}
        for original in template:
            op = body.operations.add()
            op.CopyFrom(original)
            for binding in (b for given in op.inputs.values() for b in given.arguments if b.name):
                binding.name = names[binding.name]
            for output in op.outputs:
                output.name = names.setdefault(output.name, f"{output.name}_copy{copy}")
            ops += op.type != "const"
        latest, copy = op.outputs[0].name, copy + 1
    body.outputs[0] = spec.description.output[0].name = latest
    next(shutil.copytree(block, path).rglob("*.mlmodel")).write_bytes(spec.SerializeToString())


def export_chain(count: int, path: Path) -> None:
    """A PyTorch program of `count` ops."""
    layer = [torch.nn.Linear(64, 64), torch.nn.GELU(), torch.nn.LayerNorm(64), torch.nn.Softplus()]
    model = torch.nn.Sequential(*layer * (count // len(layer)))
    exporting.export_pt2(path, model, [torch.ones(32, 64)])


def with_ops(folder: Path, count: int) -> tuple[Path, Path]:
    """A converted model and a PyTorch program of that many ops."""
    block = made(folder / "block.mlpackage", export_block)
    return (
        made(folder / f"{count}-ops.mlpackage", lambda path: repeat_block(block, count, path)),
        made(folder / f"{count}-ops.pt2", lambda path: export_chain(count, path)),
    )


def with_weights(folder: Path, width: int) -> tuple[Path, Path]:
    """The same for layers of that width."""
    return (
        made(folder / f"{width}.pte", lambda path: exporting.export_pte(path, *linears(width))),
        made(folder / f"{width}.pt2", lambda path: exporting.export_pt2(path, *linears(width))),
    )


def grows_in_step(what: str, sizes: list[tuple[Path, Path]]) -> bool:
    """Prints a row for each command, and returns whether all meet their targets."""
    folder = sizes[0][0].parent
    commands = {
        "check": [["check", model] for model, _ in sizes],
        "fix": [["fix", model, "-o", folder / f"out{model.suffix}"] for model, _ in sizes],
        "compile": [["compile", program, "-o", folder / "out.pte"] for _, program in sizes],
    }
    met = True
    for name, pair in commands.items():
        small, large = measure(pair, 15 if name == "check" else 3)
        time, memory = large.ms / small.ms, large.mb / small.mb
        print(
            f"| `{name}` | {what} | {large.ms:.0f} ms | {time:.1f}x "
            f"| {large.mb:.0f} MB | {memory:.1f}x |",
            flush=True,
        )
        met &= max(time, memory) <= MOST_GROWTH
        if (name, what) == ("check", "weights"):
            met &= large.ms < MOST_CHECK_MS and large.mb < MOST_CHECK_MB
    return met


def main() -> int:
    """Returns 1 if a target is missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=ROOT / "build-benchmarks/scaling")
    folder = parser.parse_args().folder
    by_ops = [with_ops(folder, count) for count in OP_COUNTS]
    by_weights = [with_weights(folder, width) for width in WIDTHS]
    print(
        "| Command | Ten times the | Time | Growth | Memory | Growth |\n|---|---|--:|--:|--:|--:|"
    )
    results = [grows_in_step("ops", by_ops), grows_in_step("weights", by_weights)]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
