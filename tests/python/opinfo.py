"""Compiles PyTorch's own OpInfo samples, runs them, and compares with PyTorch.

    PYTHONPATH=build/python .venv/bin/python tests/python/opinfo.py [--samples N] [OP...]

A sample is right, refused with an error, or wrong. Exits 1 if any is wrong.
"""

import argparse
import collections
import logging
import re
import sys
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from exporting import Function
from judges import load_with_coremltools
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

import aneroid

DTYPES = (torch.float32, torch.int64, torch.bool)
# Their results are random or uninitialised, so no two runs need agree.
UNREPEATABLE = (
    "empty|rand|dropout|rrelu|normal|uniform|bernoulli|cauchy|exponential|geometric|multinomial"
)
# PyTorch leaves open which of equal elements these pick, or which write to one place wins.
TIE_BREAKERS = {"topk", "sort", "argsort", "kthvalue", "median", "nanmedian", "mode"}
# OpInfo reads the source of every frame on the stack, of which a thread of its own has few.
SAMPLER = ThreadPoolExecutor(1)


def full_name(op):
    return ".".join(filter(None, (op.name, op.variant_test_name)))


def program_of(op, sample):
    """The sample as an exported program, with its tensors."""
    leaves, layout = pytree.tree_flatten((sample.input, sample.args, sample.kwargs))
    places = [i for i, leaf in enumerate(leaves) if torch.is_tensor(leaf)]

    def call(*tensors):
        given = list(leaves)
        for place, tensor in zip(places, tensors, strict=True):
            given[place] = tensor
        first, args, kwargs = pytree.tree_unflatten(given, layout)
        return op.op(first, *args, **kwargs)

    tensors = tuple(leaves[i].detach().clone().contiguous() for i in places)
    expected = pytree.tree_leaves(call(*(tensor.clone() for tensor in tensors)))
    program = torch.export.export(Function(call), tuple(tensor.clone() for tensor in tensors))
    return program, tensors, [torch.as_tensor(y) for y in expected if y is not None]


def require_close(given, expected):
    """Element by element, as PyTorch's own tests compare, and not relative to the largest."""
    assert len(given) == len(expected), "the number of outputs differs"
    for got, want in zip(given, expected, strict=True):
        want = torch.view_as_real(want.resolve_conj()) if want.is_complex() else want
        want = (want.float() if want.dtype == torch.bfloat16 else want).detach().numpy()
        assert got.shape == want.shape, f"the shape is {got.shape}, not {want.shape}"
        if want.dtype.kind == "f":
            loose = want.dtype == np.float16
            np.testing.assert_allclose(got, want, rtol=2e-3 if loose else 1e-4, atol=1e-4)
        else:
            np.testing.assert_array_equal(got, want)


def has_ties(op, tensors):
    return op.name in TIE_BREAKERS and tensors[0].unique().numel() < tensors[0].numel()


def in_core_ai(program, tensors, expected, folder):
    """The results of Apple's runtime, in the forms of `expected`."""
    path = aneroid.compile(
        program, None, Path(folder, "model.aimodel"), precision="fp32", run=False
    ).path
    results = aneroid.run(path, tensors)
    return [
        got.reshape(want.shape) if got.size == want.numel() else got
        for got, want in zip(results, expected, strict=True)
    ]


def judge(op, sample, folder, *, decompose=False, load=False, core_ai=False):
    """Returns "right", "refused", "wrong" or "skipped", and the reason."""
    try:
        program, tensors, expected = program_of(op, sample)
        program = program.run_decompositions() if decompose else program
    except Exception:
        return "skipped", "PyTorch cannot export it"
    if has_ties(op, tensors):
        return "skipped", "it has ties"
    if any(x.dtype == torch.int64 and not x.equal(x.int().long()) for x in tensors):
        return "skipped", "Core ML cannot be given integers past int32"
    path = Path(folder, "model.pte")
    try:
        require_close(aneroid.run(program, tensors, threads=1), expected)
        # The sample is the judge. Generated inputs may be ones that the op does not take.
        aneroid.compile(program, None, path, precision="fp32", run=False)
        require_close(aneroid.run(path, tensors, threads=1), expected)
        if core_ai and all(x.numel() and x.ndim <= 5 for x in (*tensors, *expected)):
            require_close(in_core_ai(program, tensors, expected, folder), expected)
        if load:
            load_with_coremltools(path)
    except aneroid.Error as error:
        return "refused", " ".join(str(error).split())
    except Exception as error:
        return "wrong", f"{sample.summary()}: {' '.join(str(error).split())[:300]}"
    return "right", ""


def all_samples(op, dtype):
    return list(op.sample_inputs("cpu", dtype, requires_grad=False))


def samples_of(op, most):
    """Up to `most` samples for each dtype, evenly chosen and the same on every run."""
    for dtype in (dtype for dtype in DTYPES if dtype in op.supported_dtypes("cpu")):
        torch.manual_seed(0)
        samples = SAMPLER.submit(all_samples, op, dtype).result()
        count = min(most if dtype == torch.float32 else (most + 1) // 2, len(samples))
        yield from (samples[(2 * i + 1) * len(samples) // (2 * count)] for i in range(count))


def ops(names=()):
    """The OpInfos called `names`, or all whose results can be compared."""
    repeatable = (op for op in op_db if not re.search(UNREPEATABLE, op.name))
    return [op for op in repeatable if not names or full_name(op) in names or op.name in names]


def sweep(op, options, folder):
    """Counts the verdicts for one op, and stops early if Aneroid has no lowering for it."""
    verdicts = collections.Counter()
    for sample in samples_of(op, options.samples):
        verdict, reason = judge(
            op,
            sample,
            folder,
            decompose=options.decompose,
            load=options.load,
            core_ai=options.core_ai,
        )
        verdicts[verdict] += 1
        is_unsupported = "no lowering" in reason or "Core ML has no" in reason
        if verdict == "wrong" or (verdict == "refused" and options.verbose and not is_unsupported):
            print(f"{verdict} {full_name(op)}: {reason}", flush=True)
        if not verdicts["right"] and (is_unsupported or verdicts["skipped"] > 2):
            break
    return verdicts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="OP")
    parser.add_argument("--samples", type=int, default=1000, help="the most for each dtype")
    parser.add_argument("--decompose", action="store_true", help="to core ATen first")
    parser.add_argument("--load", action="store_true", help="have coremltools load each result")
    parser.add_argument("--core-ai", action="store_true", help="also run each in Apple's runtime")
    parser.add_argument("--verbose", action="store_true", help="also show why samples are refused")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        results = [sweep(op, options, folder) for op in ops(options.names)]
    total = sum(results, collections.Counter())
    compiled = sum(1 for verdicts in results if verdicts["right"])
    print(f"{compiled} of {len(results)} OpInfos compile; samples: {dict(total)}")
    return 1 if total["wrong"] else 0


if __name__ == "__main__":
    sys.exit(main())
