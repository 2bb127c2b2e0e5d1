"""Other people's code, as the judge of what Aneroid writes."""

import sys
import tempfile
from pathlib import Path

import coremltools as ct
import numpy as np
import pytest
import torch
from coremltools.converters.mil.frontend.milproto.helper import proto_to_types
from coremltools.converters.mil.frontend.milproto.load import load
from coremltools.converters.mil.mil import types
from coremltools.converters.mil.mil.types.symbolic import is_symbolic
from executorch.runtime import Runtime

import aneroid
import aneroid.executorch


def _require_same_type(name, declared, inferred):
    if types.is_state(declared) or not (types.is_tensor(declared) or types.is_scalar(declared)):
        return
    dtype = declared.get_primitive() if types.is_tensor(declared) else declared
    shape = declared.get_shape() if types.is_tensor(declared) else ()
    where = f"{name} is declared as {types.builtin_to_string(dtype)}{shape}: {inferred}"
    assert (dtype, len(shape)) == (inferred.dtype, inferred.rank), where
    for ours, theirs in zip(shape, inferred.shape, strict=True):
        assert is_symbolic(ours) or is_symbolic(theirs) or ours == theirs, where


def _require_types_agree(spec, weights):
    for stage in spec.pipeline.models:
        _require_types_agree(stage, weights)
    if spec.pipeline.models:
        return
    program = load(spec, spec.specificationVersion, weights)
    for name, function in spec.mlProgram.functions.items():
        inferred = {v.name: v for op in program.functions[name].operations for v in op.outputs}
        for op in function.block_specializations[function.opset].operations:
            # The loader merges a read of a state with the write before it, under another name.
            for output in op.outputs if op.type not in {"const", "read_state"} else ():
                _require_same_type(output.name, proto_to_types(output.type), inferred[output.name])


def load_with_coremltools(path):
    """Has coremltools load each program, and requires its inference to give the declared types."""
    with tempfile.TemporaryDirectory() as scratch:
        packages = [Path(path)]
        if Path(path).suffix == ".pte":
            aneroid.extract(path, Path(scratch, "models"))
            packages = sorted(Path(scratch).rglob("*.mlpackage"))
        assert packages
        for package in packages:
            model = ct.models.MLModel(str(package), skip_model_load=True)
            _require_types_agree(model.get_spec(), model.weights_dir)


def run_with_executorch(path, steps, method="forward"):
    """The outputs of successive calls in ExecuTorch's own runtime, with the Linux delegate."""
    if sys.platform != "linux":
        pytest.skip("Aneroid's delegate is for Linux; on a Mac, ExecuTorch has Apple's")
    aneroid.executorch.enable()
    loaded = Runtime.get().load_program(str(path)).load_method(method)
    return [[torch.as_tensor(y).clone() for y in loaded.execute(list(step))] for step in steps]


def run_with_torch(model, steps):
    """The flattened outputs of successive calls. A module's buffers are changed."""
    with torch.no_grad():
        calls = (model(*(x.clone() if torch.is_tensor(x) else x for x in step)) for step in steps)
        return [
            [torch.as_tensor(y).clone() for y in torch.utils._pytree.tree_leaves(c)] for c in calls
        ]


def _numpy(value):
    if torch.is_tensor(value):
        return (value.float() if value.dtype == torch.bfloat16 else value).detach().numpy()
    return np.asarray(value)


def assert_agree(given, expected, tolerance=0.01):
    """One step's outputs agree as the manual defines it."""
    assert len(given) == len(expected)
    for got, want in zip(map(_numpy, given), map(_numpy, expected), strict=True):
        assert got.shape == want.shape
        assert got.dtype.kind.replace("u", "i") == want.dtype.kind.replace("u", "i")
        if want.dtype.kind == "f":
            scale = float(np.abs(want[np.isfinite(want)]).max(initial=0))
            np.testing.assert_allclose(got.astype(float), want, rtol=0, atol=tolerance * scale)
        else:
            np.testing.assert_array_equal(got, want)


def assert_steps_agree(given, expected, tolerance=0.01):
    for got, want in zip(given, expected, strict=True):
        assert_agree(got, want, tolerance)
