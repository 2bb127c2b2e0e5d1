"""What the tasks need of PyTorch itself. Imported only when they are given one of its objects."""

import contextlib
import copy
import inspect
import json
from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind
from torch.utils import _pytree as pytree

from aneroid import _arrays, _core, _decomposing, _graph_json

_MUTATIONS = {
    OutputKind.BUFFER_MUTATION: "buffer",
    OutputKind.PARAMETER_MUTATION: "parameter",
    OutputKind.USER_INPUT_MUTATION: "user_input",
}


def exported(model: Any, steps: list[Any], dynamic_shapes: Any) -> ExportedProgram:
    """Return `model` if it is a program, or export a module on the first step's arguments."""
    if isinstance(model, ExportedProgram):
        _require_separate_examples(model)
        return model
    if not isinstance(model, torch.nn.Module):
        raise _core.Error(f"a {type(model).__name__} is not a module, a program or a path")
    if not steps:
        raise _core.Error("a module needs example inputs to be exported with")
    if isinstance(steps[0], str | PathLike) and _arrays.has_photos(steps[0]):
        raise _core.Error(
            f"{steps[0]}: a module needs its first example at the size that it is to take; "
            "give a tensor or an image, and the photos after it"
        )
    # torch.export takes two arguments that are one tensor to be equal in every call.
    args, kwargs = pytree.tree_map_only(torch.Tensor, _own_copy, _split(steps[0]))
    _require_call(model, args, kwargs, len(steps))
    if any(type(weight.data) is not torch.Tensor for weight in model.parameters()):
        from torchao.utils import unwrap_tensor_subclass

        model = unwrap_tensor_subclass(copy.deepcopy(model))
    return torch.export.export(model, args, kwargs, dynamic_shapes=dynamic_shapes)


def _require_call(model: torch.nn.Module, args: Any, kwargs: Any, steps: int) -> None:
    try:
        inspect.signature(model.forward).bind(*args, **(kwargs or {}))
    except TypeError as error:
        hint = "; a list holds steps, so pass one call's arguments as a tuple" if steps > 1 else ""
        raise _core.Error(f"the example does not suit `forward`: {error}{hint}") from error


def _own_copy(tensor: torch.Tensor) -> torch.Tensor:
    """Return another tensor over the same values, with any marks such as `mark_dynamic`'s."""
    copied = tensor.detach().clone()
    vars(copied).update(vars(tensor))
    return copied


def _require_separate_examples(program: ExportedProgram) -> None:
    leaves = pytree.tree_leaves(program.example_inputs)
    examples = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
    seen: dict[int, torch.fx.Node] = {}
    for example, node in zip(examples, _tensor_inputs(program), strict=False):
        other = seen.setdefault(id(example), node)
        if other is not node and bool(other.users) != bool(node.users):
            raise _core.Error(
                f"`{other.name}` and `{node.name}` were exported with one example tensor, so the "
                "program reads only one of them; export it again with a clone for each"
            )


def _arrays_in(path: Any) -> dict[str, Any]:
    _arrays.step(path)  # For its errors, which name the file and the cause.
    loaded = np.load(path)
    return {"arr_0": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)


def _read(path: Any) -> Any:
    """Return a file's arrays by name, or in order if that is all that their keys give."""
    arrays = _arrays_in(path)
    for prefix in ("input", "arr"):
        keys = [f"{prefix}_{i}" for i in range(len(arrays))]
        if set(keys) == set(arrays):
            return tuple(arrays[key] for key in keys)
    return arrays if len(arrays) > 1 else tuple(arrays.values())


def _blank_like(image: Any) -> torch.Tensor:
    channels = 1 if image.mode in {"1", "L", "LA", "F", "I;16"} else 3
    return torch.zeros(1, channels, image.height, image.width)


def _split(arguments: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    arguments = _read(arguments) if isinstance(arguments, str | PathLike) else arguments
    arguments = pytree.tree_map_only(np.ndarray, torch.tensor, arguments)
    arguments = pytree.tree_map_only(_arrays.is_image, _blank_like, arguments)
    if isinstance(arguments, Mapping):
        return (), dict(arguments)
    return (arguments if isinstance(arguments, tuple) else (arguments,)), {}


def _as_pairs(value: Any) -> Any:
    """Return a complex tensor as real ones along a new last axis, and anything else as it is."""
    is_complex = isinstance(value, torch.Tensor) and value.is_complex()
    return torch.view_as_real(value.resolve_conj()) if is_complex else value


def _as_declared(given: Any, dtype: torch.dtype) -> torch.Tensor:
    tensor = torch.as_tensor(given)
    if dtype.is_complex and not tensor.is_complex():
        tensor = torch.complex(*tensor.to(dtype.to_real()).unbind(-1))
    return tensor.to(dtype, copy=True)


def attribute(name: str, tensor: torch.Tensor) -> tuple[str, Any]:
    """Return a weight in a form that the core can share without copying."""
    if type(tensor.data) is not torch.Tensor or tensor.is_meta:
        raise _core.Error(
            f"`{name}` is not a plain tensor with data; for a subclass, call "
            "torchao.utils.unwrap_tensor_subclass before exporting"
        )
    return name, tensor.detach().cpu().contiguous()


def _input_role(spec: Any, held: Mapping[str, Any]) -> _graph_json.Json:
    if spec.kind == InputKind.USER_INPUT:
        return {"user_input": {}}
    if spec.kind not in {InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR}:
        return {spec.kind.name: {}}
    kind = "parameter" if spec.kind == InputKind.PARAMETER else "buffer"
    role: _graph_json.Json = {f"{kind}_name": spec.target}
    tensor = held.get(spec.target)
    if isinstance(tensor, torch.Tensor) and type(tensor.data) is torch.Tensor:
        role["storage"] = {
            "address": str(tensor.untyped_storage().data_ptr()),
            "offset": tensor.storage_offset(),
            "strides": tensor.stride(),
        }
    return {kind: role}


def _output_role(spec: Any) -> _graph_json.Json:
    if kind := _MUTATIONS.get(spec.kind):
        return {f"{kind}_mutation": {f"{kind}_name": spec.target}}
    return {spec.kind.name.lower(): {}}


def load(program: Any, name: str = "the exported program") -> _core.Model:
    """Hand a program to the core, which shares its weights."""
    if not isinstance(program, ExportedProgram):
        raise _core.Error(f"a {type(program).__name__} is neither a path nor an ExportedProgram")
    guards, program = program._guards_code, _decomposing.decomposed(program)
    signature = program.graph_signature
    held = {k: _as_pairs(v) for k, v in {**program.state_dict, **program.constants}.items()}
    writer = _graph_json.GraphWriter()
    record = writer.program(
        writer.whole(program.graph_module),
        [_input_role(spec, held) for spec in signature.input_specs],
        [_output_role(spec) for spec in signature.output_specs],
    )
    record["guards_code"] = list(guards)
    if program.module_call_graph and program.call_spec.in_spec and program.call_spec.out_spec:
        record["graph_module"]["module_call_graph"] = _containers(program)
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
    names = {
        spec.arg.name
        for spec in program.graph_signature.input_specs
        if spec.kind == InputKind.USER_INPUT and not isinstance(spec.arg, ConstantArgument)
    }
    return [node for node in program.graph.nodes if node.op == "placeholder" and node.name in names]


def flat_inputs(program: ExportedProgram, given: Any) -> list[Any]:
    """Return each step's tensors as a flat tuple; the program's own example if none were given."""
    steps = [program.example_inputs] if given is None else _arrays.each_step(given)
    return [_flat_step(program, step) for step in steps]


def _is_wide(program: ExportedProgram) -> bool:
    values = pytree.tree_leaves([node.meta.get("val") for node in program.graph.nodes])
    return not any(
        getattr(value, "dtype", None) in {torch.half, torch.bfloat16} for value in values
    )


def add_examples(
    source: _core.Source, program: ExportedProgram, given: Any, options: _core.CompileOptions
) -> None:
    """Give `source` its inputs, and what PyTorch gives for them where PyTorch is a fit judge."""
    if _arrays.has_photos(given):
        source.inputs = _core.module_inputs(source, _arrays.steps(given), options)
    elif _arrays.each_step(given):
        source.inputs = _arrays.steps(flat_inputs(program, given))
    # In 16 bits, PyTorch's own rounding is as large as what is to be measured.
    if options.skips_run or not _is_wide(program):
        return
    # Whatever stops this, compiling meets it too, and either names it or judges without PyTorch.
    with contextlib.suppress(Exception):
        if not source.inputs:
            source.inputs = _core.generated_inputs(source, options)
            source.has_generated_inputs = True
        steps = [_arrays.in_order(step) for step in source.inputs]
        source.expect(_arrays.steps(run_steps(program, steps), "output"))


def _flat_step(program: ExportedProgram, step: Any) -> tuple[Any, ...]:
    names = [node.name for node in _tensor_inputs(program)]
    origin = step if isinstance(step, str | PathLike) else "the inputs"
    if isinstance(step, str | PathLike):
        arrays = _arrays_in(step)
        step = arrays if set(arrays) == set(names) else _read(step)
    if isinstance(step, Mapping):
        step = _in_order(program, names, step, origin)
    leaves = pytree.tree_leaves(step)
    specs = [s for s in program.graph_signature.input_specs if s.kind == InputKind.USER_INPUT]
    if len(leaves) != len(specs):
        return tuple(leaf for leaf in leaves if isinstance(leaf, torch.Tensor | np.ndarray))
    for spec, leaf in zip(specs, leaves, strict=True):
        fixed: Any = getattr(spec.arg, "value", None)
        if isinstance(spec.arg, ConstantArgument) and not np.array_equal(leaf, fixed):
            raise _core.Error(
                f"{origin}: `{spec.arg.name}` is {leaf!r}, but the export fixed it at "
                f"{fixed!r}; pass it as a tensor to let it vary"
            )
    pairs = zip(specs, leaves, strict=True)
    return tuple(leaf for spec, leaf in pairs if not isinstance(spec.arg, ConstantArgument))


def _in_order(
    program: ExportedProgram, names: list[str], step: Mapping[str, Any], origin: Any
) -> list[Any]:
    """Return the values in the program's order. Keys are its own names, or else positions."""
    positional, keywords = pytree.tree_unflatten(
        [None] * program.call_spec.in_spec.num_leaves, program.call_spec.in_spec
    )
    if not positional and set(keywords) == set(step):
        return [step[key] for key in keywords]
    lone = [*positional, *keywords.values()]
    if len(lone) == 1 and isinstance(lone[0], Mapping) and set(lone[0]) == set(step):
        return [step[key] for key in lone[0]]
    keys = [name if name in step else f"input_{i}" for i, name in enumerate(names)]
    if set(keys) != set(step):
        raise _core.Error(
            f"{origin}: the program takes {', '.join(names)}, but was given {', '.join(step)}"
        )
    return [step[key] for key in keys]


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
        node.name: _as_declared(tensor, node.meta["val"].dtype)
        for node, tensor in zip(nodes, tensors, strict=True)
    }
    specs = program.graph_signature.input_specs
    leaves = [
        given.get(spec.arg.name, getattr(spec.arg, "value", None))
        for spec in specs
        if spec.kind == InputKind.USER_INPUT
    ]
    args, kwargs = pytree.tree_unflatten(leaves, program.call_spec.in_spec)
    # A model that draws random numbers must leave the caller's sequence as it was.
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        results = pytree.tree_leaves(module(*args, **kwargs))
    kept = [result for result in results if not isinstance(result, str | None)]
    return tuple(torch.as_tensor(result).clone() for result in kept)
