"""Makes the files that scaling.py times, each in any size."""

import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import coremltools as ct
import numpy as np
import torch
from command_timing import COMMAND, ROOT, linears, made

sys.path.insert(0, str(ROOT / "tests/python"))

import exporting

ROW = "tensor<fp16, [1, 64]>"
# Not a multiple of 32, so `fix` has to pass such a state as a buffer.
NARROW = "tensor<fp16, [1, 3]>"


def export_block(path: Path) -> None:
    """One transformer layer, whose result has its input's type, with a softplus to repair."""
    layer = torch.nn.TransformerEncoderLayer(64, 4, 128, 0, torch.nn.Softplus(), batch_first=True)
    exporting.export_package(path, layer, [torch.ones(1, 32, 64)])


def converted_blocks(count: int, path: Path) -> None:
    """Chains copies of the block's ops until there are `count`, without constants."""
    block = made(path.with_name("block.mlpackage"), export_block)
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


def exported_chain(count: int, path: Path) -> None:
    """A PyTorch program of `count` ops."""
    layer = [torch.nn.Linear(64, 64), torch.nn.GELU(), torch.nn.LayerNorm(64), torch.nn.Softplus()]
    model = torch.nn.Sequential(*layer * (count // len(layer)))
    exporting.export_pt2(path, model, [torch.ones(32, 64)])


def converted_weights(width: int, path: Path) -> None:
    """A stock .pte of layers of that width."""
    exporting.export_pte(path, *linears(width))


def exported_weights(width: int, path: Path) -> None:
    """The same as a PyTorch program."""
    exporting.export_pt2(path, *linears(width))


def partitions(count: int, path: Path) -> None:
    """A stock .pte that calls Core ML `count` times, with a softplus to repair in each."""

    def forward(x: torch.Tensor) -> torch.Tensor:
        for i in range(count):
            x = torch.sin(torch.nn.functional.softplus(x) * (1 + i / count))
        return x

    exporting.export_pte(
        path, forward, [torch.ones(1, 64)], skip_ops_for_coreml_delegation=["aten.sin.default"]
    )


def exported_sum(count: int, path: Path) -> None:
    """A PyTorch program that adds up `count` inputs."""
    inputs = [torch.ones(1, 64) for _ in range(count)]
    exporting.export_pt2(path, lambda *rows: sum(rows[1:], rows[0]), inputs)


def compiled_sum(count: int, path: Path) -> None:
    """The same as a .pte."""
    program = made(path.with_name(f"{path.stem}.pt2"), lambda path: exported_sum(count, path))
    subprocess.run([COMMAND, "compile", program, "-o", path], check=True, capture_output=True)


def rows(count: int, path: Path) -> None:
    """One step's arrays for a model of `count` inputs."""
    exporting.save_arrays(path, "input", [np.ones((1, 64), np.float32)] * count)


def steps(count: int, path: Path) -> None:
    """A folder of `count` steps for a model of one input."""
    path.mkdir()
    for step in range(count):
        rows(1, path / f"{step}.npz")


# The rest are written as MIL text, since the exporters would take minutes over them.


def op(name: str, call: str, result: str = ROW) -> str:
    """One line of MIL."""
    return f'{result} {name} = {call}[name = string("{name}")];\n'


def function(name: str, inputs: Iterable[str], ops: Iterable[str], outputs: Sequence[str]) -> str:
    """One function of MIL."""
    header = f"func {name}<ios18>({', '.join(inputs)})"
    return f"{header} {{\n{''.join(ops)}}} -> ({', '.join(outputs)});\n"


def write_mil(path: Path, functions: Iterable[str]) -> None:
    """A program of those functions."""
    path.write_text(f"program(1.3)\n{{\n{''.join(functions)}}}\n")


def constant(values: np.ndarray) -> str:
    """An fp16 tensor, written in place."""
    return f"tensor<fp16, {list(values.shape)}>({values.astype(np.float16).tolist()})"


def chain(count: int, path: Path, first: str = "add") -> None:
    """`count` ops whose values all differ, and all depend on the op `first`."""
    random = np.random.default_rng(0)
    ops = [op("v0", f"{first}(x = x, y = fp16(1.0))")]
    for i in range(1, count):
        ops.append(op(f"v{i}", f"add(x = v{i - 1}, y = {constant(random.normal(size=64) / 16)})"))
    write_mil(path, [function("main", [f"{ROW} x"], ops, [f"v{count - 1}"])])


def wrong_chain(count: int, path: Path) -> None:
    """The same with a fault in its first op."""
    chain(count, path, "sub")


def residual_blocks(count: int, path: Path, first: str = "add") -> None:
    """`count` blocks on 4096 elements, which all depend on the op `first`."""
    random = np.random.default_rng(0)
    square = "tensor<fp16, [64, 64]>"
    ops = [op("v0", f"{first}(x = x, y = fp16(1.0))", square)]
    for i in range(count):
        ops += [
            op(f"a{i}", f"mul(x = v{i}, y = {constant(random.normal(size=64))})", square),
            op(f"b{i}", f"tanh(x = a{i})", square),
            op(f"c{i}", f"mul(x = b{i}, y = {constant(random.normal(size=64) / 8)})", square),
            op(f"v{i + 1}", f"add(x = v{i}, y = c{i})", square),
        ]
    write_mil(path, [function("main", [f"{square} x"], ops, [f"v{count}"])])


def wrong_residual_blocks(count: int, path: Path) -> None:
    """The same with a fault in its first op."""
    residual_blocks(count, path, "sub")


def state_update(name: str, source: str) -> list[str]:
    """Ops that add `source` to the state `name`, and call the sum `name`_sum."""
    return [
        op(f"{name}_old", f"read_state(input = {name})", NARROW),
        op(f"{name}_sum", f"add(x = {name}_old, y = {source})", NARROW),
        f'write_state(data = {name}_sum, input = {name})[name = string("{name}_write")];\n',
    ]


def functions(count: int, path: Path) -> None:
    """`count` functions, each with a softplus and a state to repair."""
    inputs = [f"{NARROW} x", f"state<{NARROW}> s"]
    ops = [*state_update("s", "x"), op("y", "softplus(x = s_sum)", NARROW)]
    write_mil(path, [function(f"f{i}" if i else "main", inputs, ops, ["y"]) for i in range(count)])


def states(count: int, path: Path) -> None:
    """One function with `count` states to repair."""
    inputs = [f"{NARROW} x", *(f"state<{NARROW}> s{i}" for i in range(count))]
    ops = [line for i in range(count) for line in state_update(f"s{i}", "x")]
    write_mil(path, [function("main", inputs, ops, [f"s{count - 1}_sum"])])


def inputs(count: int, path: Path) -> None:
    """One function that adds up `count` inputs, with a softplus to repair."""
    ops = [op("v0", "softplus(x = x0)")]
    ops += [op(f"v{i}", f"add(x = v{i - 1}, y = x{i})") for i in range(1, count)]
    ports = [f"{ROW} x{i}" for i in range(count)]
    write_mil(path, [function("main", ports, ops, [f"v{count - 1}"])])
