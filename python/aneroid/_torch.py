"""What the tasks need of PyTorch itself. Imported only when they are given one of its objects."""

import copy
import json
from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree as pytree

from aneroid import _arrays, _core, _graph_json

_MUTATIONS = {
    OutputKind.BUFFER_MUTATION: "buffer",
    OutputKind.PARAMETER_MUTATION: "parameter",
    OutputKind.USER_INPUT_MUTATION: "user_input",
}


def exported(model: Any, steps: list[Any], dynamic_shapes: Any) -> ExportedProgram:
    """Return `model` if it is a program, or export a module on the first step's arguments."""
    if isinstance(model, ExportedProgram):
        return model
    if not isinstance(model, torch.nn.Module):
        raise _core.Error(f"a {type(model).__name__} is not a module, a program or a path")
    if not steps:
        raise _core.Error("a module needs example inputs to be exported with")
    args, kwargs = _split(steps[0])
    if any(type(weight.data) is not torch.Tensor for weight in model.parameters()):
        from torchao.utils import unwrap_tensor_subclass

        model = unwrap_tensor_subclass(copy.deepcopy(model))
    return torch.export.export(model, args, kwargs, dynamic_shapes=dynamic_shapes)


def _split(arguments: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    arguments = pytree.tree_map_only(np.ndarray, torch.tensor, arguments)
    if isinstance(arguments, Mapping):
        return (), dict(arguments)
    return (arguments if isinstance(arguments, tuple) else (arguments,)), {}


def attribute(name: str, tensor: torch.Tensor) -> tuple[str, torch.Tensor]:
    """Return a weight in a form that the core can share without copying."""
    if type(tensor.data) is not torch.Tensor or tensor.is_meta:
        raise _core.Error(
            f"`{name}` is not a plain tensor with data; for a subclass, call "
            "torchao.utils.unwrap_tensor_subclass before exporting"
        )
    return name, tensor.detach().cpu().contiguous()


def _input_role(spec: Any) -> _graph_json.Json:
    if spec.kind == InputKind.USER_INPUT:
        return {"user_input": {}}
    is_tensor = spec.kind in {InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR}
    return {"buffer": {"buffer_name": spec.target}} if is_tensor else {spec.kind.name: {}}


def _output_role(spec: Any) -> _graph_json.Json:
    if kind := _MUTATIONS.get(spec.kind):
        return {f"{kind}_mutation": {f"{kind}_name": spec.target}}
    return {spec.kind.name.lower(): {}}


def load(program: Any, name: str = "the exported program") -> _core.Model:
    """Hand a program to the core, which shares its weights."""
    if not isinstance(program, ExportedProgram):
        raise _core.Error(f"a {type(program).__name__} is neither a path nor an ExportedProgram")
    signature = program.graph_signature
    writer = _graph_json.GraphWriter()
    record = writer.program(
        writer.whole(program.graph_module),
        [_input_role(spec) for spec in signature.input_specs],
        [_output_role(spec) for spec in signature.output_specs],
    )
    if program.module_call_graph and program.call_spec.in_spec and program.call_spec.out_spec:
        record["graph_module"]["module_call_graph"] = _containers(program)
    held = {**program.state_dict, **program.constants}
    used = [spec.target for spec in signature.input_specs if spec.target in held]
    weights = [attribute(str(k), held[k]) for k in used if isinstance(held[k], torch.Tensor)]
    return _core.program_from_json(name, json.dumps(record), weights)


def _containers(program: ExportedProgram) -> list[_graph_json.Json]:
    try:
        specs = [pytree.treespec_dumps(spec) for spec in program.call_spec]
    except NotImplementedError:  # A container that was registered without a name.
        return []
    return [{"fqn": "", "signature": {"in_spec": specs[0], "out_spec": specs[1]}}]


def try_lowering(program: Any) -> _core.Model | None:
    """Return the program as a model, or None if it has ops that only PyTorch can run."""
    if not isinstance(program, ExportedProgram):
        raise _core.Error(f"a {type(program).__name__} is neither a path nor an ExportedProgram")
    try:
        return _core.source_model(load(program))
    except _core.Error:
        return None


def _tensor_inputs(program: ExportedProgram) -> list[torch.fx.Node]:
    names = set(program.graph_signature.user_inputs)
    return [node for node in program.graph.nodes if node.op == "placeholder" and node.name in names]


def flat_inputs(program: ExportedProgram, given: Any, model: _core.Model | None) -> list[Any]:
    """Return each step's tensors as a flat tuple; generated ones if none were given."""
    if given is None and model is not None:
        return [tuple(arrays) for arrays in _core.generate_inputs(model)]
    names = [node.name for node in _tensor_inputs(program)]
    steps = []
    for step in [program.example_inputs] if given is None else _arrays.each_step(given):
        arrays = dict(np.load(step)) if isinstance(step, str | PathLike) else step
        if isinstance(arrays, Mapping) and set(arrays) == set(names):
            arrays = [arrays[name] for name in names]
        leaves = pytree.tree_leaves(arrays)
        steps.append(tuple(leaf for leaf in leaves if isinstance(leaf, torch.Tensor | np.ndarray)))
    return steps


def run_steps(program: ExportedProgram, steps: list[Any]) -> list[Any]:
    """Return PyTorch's own outputs for successive steps, and leave the program's buffers alone."""
    module = program.module()
    saved = {name: buffer.clone() for name, buffer in module.named_buffers()}
    try:
        return [_run_step(program, module, step) for step in steps]
    finally:
        for name, buffer in module.named_buffers():
            buffer.detach().copy_(saved[name])


def _run_step(program: ExportedProgram, module: torch.nn.Module, tensors: Any) -> tuple[Any, ...]:
    nodes = _tensor_inputs(program)
    if len(tensors) != len(nodes):
        raise _core.Error(f"the program takes {len(nodes)} tensors, but was given {len(tensors)}")
    given = {
        node.name: torch.as_tensor(tensor).to(node.meta["val"].dtype, copy=True)
        for node, tensor in zip(nodes, tensors, strict=True)
    }
    specs = program.graph_signature.input_specs
    leaves = [
        given.get(spec.arg.name, getattr(spec.arg, "value", None))
        for spec in specs
        if spec.kind == InputKind.USER_INPUT
    ]
    args, kwargs = pytree.tree_unflatten(leaves, program.call_spec.in_spec)
    with torch.no_grad():
        results = pytree.tree_leaves(module(*args, **kwargs))
    return tuple(torch.as_tensor(result).clone() for result in results if result is not None)
