"""Goes through a folder of reference cases with the judges that the scorer does not use.

    PYTHONPATH=build/python .venv/bin/python tests/python/reference_cases.py FOLDER

A case that is right, and what `fix` makes of it, must give PyTorch's outputs in ExecuTorch's own
runtime. For one that is wrong, `verify` must name where it parts from its source.
"""

import collections
import json
import sys
import tempfile
from pathlib import Path

import executorch.kernels.quantized  # noqa: F401 - Registers the quantised embedding.
import numpy as np
import torch
from judges import assert_steps_agree, load_with_coremltools, run_with_executorch

import aneroid


def files_of(case, stem):
    return [case / f"{stem}.npz", *sorted(case.glob(f"{stem}_step*.npz"))]


def tensors_in(file, prefix):
    arrays = np.load(file)
    return [torch.tensor(arrays[f"{prefix}_{i}"]) for i in range(len(arrays))]


def require_right_in_executorch(case, path, tolerance):
    steps = [tensors_in(file, "input") for file in files_of(case, "inputs")]
    expected = [tensors_in(file, "output") for file in files_of(case, "expected")]
    outputs = [step[-len(expected[0]) :] for step in run_with_executorch(path, steps)]
    assert_steps_agree(outputs, expected, tolerance)


def judge(case, folder):
    """Yields what holds of one case."""
    spec = json.loads((case / "case.json").read_text())
    stock, inputs = case / "model.pte", files_of(case, "inputs")
    tolerance = spec.get("stock_tolerance", 0.01)
    if spec["stock"] == "right":
        require_right_in_executorch(case, stock, tolerance)
        yield "right in ExecuTorch"
    if spec["stock"] == "right" or spec.get("fixable"):
        fixed = aneroid.fix(stock, folder / "fixed.pte", inputs).path
        if aneroid.inspect(fixed).op_counts:
            load_with_coremltools(fixed)
        require_right_in_executorch(case, fixed, tolerance)
        yield "right in ExecuTorch once fixed"
    if spec["stock"] == "wrong" and not readable(case):
        return
    if spec["stock"] == "wrong":
        cause = aneroid.verify(stock, inputs, against=case / "model.pt2").cause
        place = cause["reference"]
        print(f"{case.name}: {cause['kind']} at the {place['what']} {place['name']}")
        yield "traced to the source"


def readable(case):
    try:
        aneroid.inspect(case / "model.pt2")
    except aneroid.Error as error:
        print(f"{case.name}: not traced, since {error}")
        return False
    return True


def main(root):
    counts = collections.Counter()
    for case in sorted(path.parent for path in root.glob("*/case.json")):
        try:
            with tempfile.TemporaryDirectory() as scratch:
                counts.update(judge(case, Path(scratch)))
        except Exception as error:
            print(f"{case.name} FAILED: {' '.join(str(error).split())[:300]}")
            counts["failed"] += 1
    print(dict(counts))
    return 1 if counts["failed"] or not counts else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
