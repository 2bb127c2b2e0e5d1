"""Has PyTorch spell out the ops that Aneroid has no lowering for."""

import contextlib
import warnings
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch.export import ExportedProgram

from aneroid import _core


def _is_lacking(op: Any) -> bool:
    return isinstance(op, torch._ops.OpOverload) and not _core.has_lowering(op._schema.name)


def _lacking_ops(program: ExportedProgram) -> set[Any]:
    modules = program.graph_module.modules()
    graphs = [module.graph for module in modules if isinstance(module, torch.fx.GraphModule)]
    return {node.target for graph in graphs for node in graph.nodes if _is_lacking(node.target)}


def _has_tokens(program: ExportedProgram) -> bool:
    """Whether it has inputs that only put its side effects in order, and that no app could pass."""
    return bool(program.graph_signature.input_tokens)


def decomposed(program: ExportedProgram) -> ExportedProgram:
    """Return a program without those ops if PyTorch can make one, and else the one given.

    All other ops stay whole, since Aneroid's own forms of them are the safer ones in fp16.
    """
    if not (lacking := _lacking_ops(program)):
        return program
    known = {**decomposition_table, **torch.export.default_decompositions().materialize()}
    table = {op: way for op, way in known.items() if _is_lacking(op)}
    # If this fails, compiling names the ops as the user wrote them.
    with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
        result: ExportedProgram = program.run_decompositions(table)
        if _lacking_ops(result) < lacking and not _has_tokens(result):
            return result
    return program
