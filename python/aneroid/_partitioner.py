"""Chooses the nodes of an ExecuTorch program that Aneroid compiles."""

import json
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from executorch.exir.backend import partitioner, utils
from executorch.exir.backend.compile_spec_schema import CompileSpec
from torch.export import ExportedProgram
from torch.fx import Node
from torch.fx.passes.infra.partitioner import CapabilityBasedPartitioner
from torch.fx.passes.operator_support import create_op_support

from aneroid import _backend, _core, _graph_json

_PASSED_DTYPES = {torch.bool, torch.uint8, torch.int16, torch.int32, torch.int64}
_PASSED_DTYPES |= {torch.float16, torch.float32, torch.float64}
_TAG = "delegation_tag"


def _is_complex(node: Node) -> bool:
    value = node.meta.get("val")
    return isinstance(value, torch.Tensor) and value.is_complex()


def _can_pass(node: Node) -> bool:
    """Whether Core ML's delegate takes the node's value as an argument."""
    value = node.meta.get("val")
    if not isinstance(value, torch.Tensor):
        return False
    is_empty = any(isinstance(size, int) and size == 0 for size in value.shape)
    return value.dtype in _PASSED_DTYPES and value.dim() <= _core.MAX_RANK and not is_empty


def _is_number(node: Node) -> bool:
    return isinstance(node.meta.get("val"), torch.SymInt | torch.SymFloat | torch.SymBool | int)


def _data_for(weight: torch.Tensor) -> Any:
    """ExecuTorch partitions a program whose weights are fake, so zeros stand in for those."""
    if type(weight.data) is torch.Tensor:
        return weight.detach().contiguous()
    dtype = str(weight.dtype).removeprefix("torch.").replace("bfloat", "float")
    return np.zeros(tuple(weight.shape), dtype)


def _is_blank(buffer: torch.Tensor) -> bool:
    """Whether a buffer starts as Core ML's state does: as floats that are zero."""
    is_real = type(buffer) is torch.Tensor and buffer.is_floating_point()
    return is_real and not buffer.any() and not buffer.signbit().any()


class _Judge:
    """Tries each node on the compiler itself, so that nothing is claimed that would later fail."""

    def __init__(self, program: ExportedProgram, specs: _backend.Specs, constants: bool) -> None:
        self._options = specs.options()
        signature = program.graph_signature
        held = {**program.state_dict, **program.constants}
        mutated = set(signature.buffers_to_mutate.values())
        self.weights = {
            spec.arg.name: held[spec.target]
            for spec in signature.input_specs
            if constants and spec.target in held and spec.target not in mutated
        }

    def obstacle(self, node: Node) -> str:
        """Return why the node cannot be compiled, or nothing."""
        if node.target is operator.getitem:
            return self.obstacle(node.all_input_nodes[0])
        if isinstance(node.target, torch._ops.HigherOrderOperator):
            return "ExecuTorch runs control flow itself"
        if node.meta.get("val") is None:
            return "" if "_assert" in str(node.target) else "it has no result"
        if any(map(_is_complex, (node, *node.all_input_nodes))):
            return "the delegate takes no complex numbers"
        try:
            return _core.compile_obstacle(self._alone(node), self._options)
        except _core.Error as error:
            return str(error)

    def _alone(self, node: Node) -> _core.Model:
        """Return a program of the node, and of the arithmetic on sizes that it needs."""
        nodes: dict[Node, None] = {}

        def add(needed: Node) -> None:
            for given in needed.all_input_nodes:
                if _is_number(given) and given.op == "call_function" and given not in nodes:
                    add(given)
            nodes[needed] = None

        add(node)
        inputs = list(
            {given: None for n in nodes for given in n.all_input_nodes if given not in nodes}
        )
        outputs = list(node.users) if isinstance(node.meta["val"], list | tuple) else [node]
        writer = _graph_json.GraphWriter()
        roles: list[_graph_json.Json] = [
            {"buffer": {"buffer_name": n.name}} if n.name in self.weights else {"user_input": {}}
            for n in inputs
        ]
        record = writer.program(
            writer.part(inputs, nodes, outputs), roles, [{"user_output": {}}] * len(outputs)
        )
        weights = [
            (n.name, _data_for(self.weights[n.name])) for n in inputs if n.name in self.weights
        ]
        return _core.program_from_json(node.name, json.dumps(record), weights)


class Partitioner(partitioner.Partitioner):  # type: ignore[misc]
    """Takes the place of `CoreMLPartitioner`, with its options and compile specs.

    What Aneroid cannot compile is left to portable kernels; `refusals` says why, by node. Each
    partition is run on generated inputs, unless `run` is false.
    """

    def __init__(
        self,
        *,
        skip_ops_for_coreml_delegation: Sequence[str] | None = None,
        compile_specs: list[CompileSpec] | None = None,
        take_over_mutable_buffer: bool | None = True,
        lower_full_graph: bool = False,
        take_over_constant_data: bool = True,
        run: bool = True,
    ) -> None:
        super().__init__()
        specs = compile_specs or [CompileSpec("compute_units", b"cpu_and_ne")]
        specs = specs if run else [*specs, CompileSpec(_backend.SKIP_RUN, b"")]
        self.delegation_spec = partitioner.DelegationSpec(_backend.AneroidBackend.__name__, specs)
        self.skip_ops_for_coreml_delegation = list(skip_ops_for_coreml_delegation or [])
        self.take_over_mutable_buffer = take_over_mutable_buffer
        self.lower_full_graph = lower_full_graph
        self.take_over_constant_data = take_over_constant_data
        self.refusals: dict[str, str] = {}
        self._specs = _backend.Specs(specs)
        self._blank_buffers: dict[str, bool] = {}

    def _obstacle(self, judge: _Judge, node: Node) -> str:
        name = getattr(node.target, "__name__", "").lower()
        skipped = {op.lower().removeprefix("aten.") for op in self.skip_ops_for_coreml_delegation}
        return (
            "it was asked to be skipped"
            if name.removeprefix("aten.") in skipped
            else judge.obstacle(node)
        )

    def ops_to_not_decompose(self, ep: ExportedProgram) -> tuple[list[Any], None]:
        """Keep whole each op that will be delegated wherever it occurs, such as attention."""
        judge = _Judge(ep, self._specs, self.take_over_constant_data)
        # Only here are the first values real.
        for name, buffer in ep.named_buffers():
            self._blank_buffers[name] = self._blank_buffers.get(name, True) and _is_blank(buffer)
        verdicts: dict[Any, bool] = {}
        for node in ep.graph.nodes:
            if isinstance(node.target, torch._ops.OpOverload) and verdicts.get(node.target, True):
                results = node.users if isinstance(node.meta.get("val"), list | tuple) else [node]
                passed = [
                    n for n in (*node.all_input_nodes, *results) if n.name not in judge.weights
                ]
                is_functional = all(a.alias_info is None for a in node.target._schema.arguments)
                is_plain = is_functional and all(map(_can_pass, passed))
                verdicts[node.target] = is_plain and not self._obstacle(judge, node)
        return [op for op, is_kept in verdicts.items() if is_kept], None

    def partition(self, exported_program: ExportedProgram) -> partitioner.PartitionResult:
        """Tag the nodes of each partition."""
        judge = _Judge(exported_program, self._specs, self.take_over_constant_data)
        calls = [node for node in exported_program.graph.nodes if node.op == "call_function"]
        refused = {node: reason for node in calls if (reason := self._obstacle(judge, node))}
        groups = _group(exported_program, refused, judge.weights)
        self.refusals = {node.name: reason for node, reason in refused.items()}
        if self.lower_full_graph and refused:
            listed = "".join(f"\n  {name}: {why}" for name, why in self.refusals.items())
            raise _core.Error(f"lower_full_graph is set, but these cannot be delegated:{listed}")
        tags = {}
        for number, group in enumerate(groups):
            tags[f"tag{number}"] = self.delegation_spec
            for node in group:
                node.meta[_TAG] = f"tag{number}"
        if self.take_over_constant_data:
            utils.tag_constant_data(exported_program)
        self._place_buffers(exported_program)
        return partitioner.PartitionResult(exported_program, tags)

    def _place_buffers(self, program: ExportedProgram) -> None:
        """Make a buffer Core ML state where that is safe; ExecuTorch keeps any other."""
        signature = program.graph_signature
        nodes = {node.name: node for node in program.graph.nodes}
        updates = {target: nodes[name] for name, target in signature.buffers_to_mutate.items()}
        has_state = self.take_over_mutable_buffer and self._specs.is_half and self._specs.os >= 18
        for name, target in signature.inputs_to_buffers.items():
            if target not in updates:
                continue
            value = {**program.state_dict, **program.constants}[target]
            tags = {node.meta.get(_TAG) for node in (*nodes[name].users, updates[target])}
            is_wide = 0 < value.dim() <= _core.MAX_RANK and value.shape[-1] % _core.STATE_ROW == 0
            is_blank = self._blank_buffers.get(target, False)
            if has_state and is_wide and is_blank and len(tags) == 1 and None not in tags:
                nodes[name].meta[_TAG] = tags.pop()
            else:
                nodes[name].meta["et_init_buffer"] = True  # Or its first value would be lost.


def _group(
    program: ExportedProgram, refused: dict[Node, str], weights: Mapping[str, Any]
) -> list[list[Node]]:
    """Return the partitions, refusing more nodes until every argument is one that can pass."""
    support = create_op_support(lambda _, node: node.op == "call_function" and node not in refused)
    while True:
        proposer = CapabilityBasedPartitioner(
            program.graph_module, support, allows_single_node_partition=True
        )
        groups = [list(proposal.nodes) for proposal in proposer.propose_partitions()]
        stuck = {node for group in groups for node in _stuck(set(group), weights)}
        if not stuck:
            return groups
        for node in stuck:
            whole = node.all_input_nodes[0] if node.target is operator.getitem else node
            items = [user for user in whole.users if user.target is operator.getitem]
            refused.update(
                dict.fromkeys([whole, *items], "Core ML's delegate does not take its arguments")
            )


def _stuck(group: set[Node], weights: Mapping[str, Any]) -> Iterable[Node]:
    has_output = any(user not in group for node in group for user in node.users)
    for node in group:
        inputs = [n for n in node.all_input_nodes if n not in group and n.name not in weights]
        leaves = any(user not in group for user in node.users)
        if not has_output or not all(map(_can_pass, inputs)) or (leaves and not _can_pass(node)):
            yield node
