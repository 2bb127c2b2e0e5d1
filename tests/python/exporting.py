"""Small models made with the real exporters, and the built command, for the tests."""

import contextlib
import json
import os
import subprocess
from pathlib import Path
from unittest import mock

import coremltools as ct
import numpy as np
import torch
from executorch.backends.apple.coreml.compiler import CoreMLBackend
from executorch.backends.apple.coreml.partition import CoreMLPartitioner, coreml_partitioner
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower

ROOT = Path(__file__).resolve().parents[2]
DEMO = ROOT / "examples/demo/model.pte"
COMMAND = os.environ.get("ANEROID", str(ROOT / "build/bin/aneroid"))


class Function(torch.nn.Module):
    """A module without parameters, from a function of tensors."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def exported(model, inputs, **options):
    """The `torch.export` program of a module or a function."""
    module = model if isinstance(model, torch.nn.Module) else Function(model)
    return torch.export.export(module.eval(), tuple(inputs), **options)


def partitioner(
    *, target=ct.target.iOS18, precision=ct.precision.FLOAT16, units="CPU_AND_NE", **options
):
    """ExecuTorch's Core ML partitioner, which is given `options`."""
    specs = CoreMLBackend.generate_compile_specs(
        compute_unit=ct.ComputeUnit[units],
        minimum_deployment_target=target,
        compute_precision=precision,
    )
    return CoreMLPartitioner(compile_specs=specs, **options)


def lower(path, programs, *, delegate=True, known_faults=False, non_core_ops=(), **options):
    """Writes one exported program, or a dictionary of them by method, as a .pte.

    Since the faults were reported, ExecuTorch keeps ops such as `diagonal` away from Core ML. With
    `known_faults` it delegates them, as earlier releases did.
    """
    with contextlib.ExitStack() as stack:
        if known_faults:
            unlisted = mock.patch.object(coreml_partitioner, "_UNSUPPORTED_OP_TARGETS", frozenset())
            stack.enter_context(unlisted)
        partitioners = [partitioner(**options)] if delegate else []
        config = EdgeCompileConfig(_core_aten_ops_exception_list=list(non_core_ops))
        lowered = to_edge_transform_and_lower(
            programs, partitioner=partitioners, compile_config=config
        )
    path.write_bytes(bytes(lowered.to_executorch().buffer))
    return path


def export_pte(path, model, inputs, **options):
    """Exports a module or a function to a .pte, with the options of `lower`."""
    return lower(path, exported(model, inputs), **options)


def export_pt2(path, model, inputs, **options):
    """Saves a module or a function as `torch.export` does."""
    torch.export.save(exported(model, inputs, **options), path)
    return path


def convert(path, program, **options):
    """Converts whatever coremltools takes, such as a MIL program, to a .mlpackage."""
    options.setdefault("minimum_deployment_target", ct.target.iOS18)
    ct.convert(program, skip_model_load=True, **options).save(str(path))
    return path


def export_package(path, model, inputs, **options):
    """Exports a module or a function to a .mlpackage with coremltools alone."""
    return convert(path, exported(model, inputs).run_decompositions({}), **options)


def write_mil(path, inputs, outputs, shape=(4,)):
    """Writes MIL text whose values are all fp16 of one shape. `outputs` maps names to calls."""
    kind = f"tensor<fp16, {list(shape)}>"
    arguments = ", ".join(f"{kind} {name}" for name in inputs)
    body = "".join(f"{kind} {name} = {call};\n" for name, call in outputs.items())
    function = f"func main<ios18>({arguments}) {{\n{body}}} -> ({', '.join(outputs)});"
    Path(path).write_text(f"program(1.3)\n{{\n{function}\n}}\n")


def save_arrays(path, prefix, tensors):
    """Writes tensors to a .npz under the keys `prefix`_0, `prefix`_1 and so on."""
    arrays = {
        f"{prefix}_{i}": np.asarray(torch.as_tensor(t).detach()) for i, t in enumerate(tensors)
    }
    np.savez(path, **arrays)
    return path


def command(*arguments, exits=0, **options):
    """Runs `aneroid`, and requires the exit status `exits` unless that is None."""
    words = [COMMAND, *map(str, arguments)]
    done = subprocess.run(words, capture_output=True, text=True, check=False, **options)
    assert exits in (None, done.returncode), done.stdout + done.stderr
    return done


def command_json(*arguments, exits=0, **options):
    """What `aneroid` prints with `--format json`."""
    return json.loads(command(*arguments, "--format", "json", exits=exits, **options).stdout)


def file_names():
    """What the current folder holds, hidden files too."""
    return sorted(file.name for file in Path().iterdir())
