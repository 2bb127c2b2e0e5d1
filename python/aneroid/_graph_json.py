"""Describes an FX graph in the JSON of `torch.export`, as far as Aneroid reads that.

PyTorch's own serialiser refuses ExecuTorch's edge ops and copies every weight; this does neither.
"""

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, cast

import sympy
import torch
from torch.fx import GraphModule, Node

from aneroid._core import Error

Json = dict[str, Any]

_DTYPE_CODES = {
    torch.uint8: 1,
    torch.int8: 2,
    torch.int16: 3,
    torch.int32: 4,
    torch.int64: 5,
    torch.float16: 6,
    torch.float32: 7,
    torch.float64: 8,
    torch.complex32: 9,
    torch.complex64: 10,
    torch.complex128: 11,
    torch.bool: 12,
    torch.bfloat16: 13,
    torch.uint16: 28,
    torch.uint32: 34,
    torch.uint64: 35,
}
_SCALAR_TABLES = (
    ((bool, torch.SymBool), "sym_bool_values"),
    ((int, torch.SymInt), "sym_int_values"),
    ((float, torch.SymFloat), "sym_float_values"),
)


def _size(size: int | torch.SymInt) -> Json:
    if isinstance(size, int):
        return {"as_int": size}
    return {
        "as_expr": {"expr_str": sympy.srepr(size.node.expr), "hint": {"as_int": size.node.hint}}
    }


def _ranges(size: Any) -> Json:
    """Return the range of each symbol in a size."""
    ranges = {}
    for symbol in size.node.expr.free_symbols:
        limits = size.node.shape_env.bound_sympy(symbol)
        lower, upper = (
            int(end) if math.isfinite(end) else None for end in (limits.lower, limits.upper)
        )
        ranges[str(symbol)] = {"min_val": lower, "max_val": upper}
    return ranges


def _dtype(dtype: torch.dtype) -> int:
    if dtype not in _DTYPE_CODES:
        raise Error(f"Core ML has no {dtype}")
    return _DTYPE_CODES[dtype]


def _tensor_meta(tensor: torch.Tensor) -> Json:
    if tensor.layout != torch.strided:
        raise Error(f"Core ML has no {tensor.layout} tensors")
    return {
        "dtype": _dtype(tensor.dtype),
        "sizes": [_size(size) for size in tensor.shape],
        "strides": [_size(stride) for stride in tensor.stride()],
        "storage_offset": _size(tensor.storage_offset()),
    }


def _constant(value: Any) -> Json:
    if isinstance(value, bool | int | str):
        return {f"as_{type(value).__name__.replace('str', 'string')}": value}
    if isinstance(value, float):
        special = {math.inf: "Infinity", -math.inf: "-Infinity"}
        return {"as_float": "NaN" if math.isnan(value) else special.get(value, value)}
    if isinstance(value, complex):
        return {"as_complex": {"real": value.real, "imag": value.imag}}
    if isinstance(value, torch.dtype):
        return {"as_scalar_type": _dtype(value)}
    return {"as_none": True} if value is None else {"as_string": str(value)}


def _target(target: Any) -> tuple[str, list[str]]:
    """Return an op's name, and those of its parameters."""
    if isinstance(target, torch._ops.HigherOrderOperator):
        return f"torch.ops.higher_order.{target.__name__}", []
    if schema := getattr(target, "_schema", None):
        names = [argument.name for argument in schema.arguments]
        return "torch.ops." + schema.name.replace("::", "."), names
    name = getattr(target, "__name__", str(target))
    return name, ["b", "t", "f"] if name == "sym_ite" else ["a", "b"]


class GraphWriter:
    """Writes a whole graph, or some of its nodes as a graph of their own."""

    def __init__(self) -> None:
        self._tables: Json = {"tensor_values": {}} | {name: {} for _, name in _SCALAR_TABLES}
        self._ranges: Json = {}

    def whole(self, module: GraphModule) -> Json:
        """Return the graph of `module`."""
        nodes = list(module.graph.nodes)
        inputs = [node for node in nodes if node.op == "placeholder"]
        outputs = torch.utils._pytree.tree_leaves(nodes[-1].args[0], lambda leaf: leaf is None)
        return self.part(inputs, nodes, outputs)

    def part(self, inputs: Sequence[Node], nodes: Iterable[Node], outputs: Sequence[Any]) -> Json:
        """Return the graph that `nodes` make."""
        calls = [n for n in nodes if n.op == "call_function" and n.target is not operator.getitem]
        return {
            "inputs": [self._input(node) for node in inputs],
            "nodes": [self._node(node) for node in calls],
            "outputs": [self._argument(output) for output in outputs],
        } | self._tables

    def program(self, graph: Json, inputs: list[Json], outputs: list[Json]) -> Json:
        """Return a program from its graph and the roles of its inputs and outputs."""
        signature = {"input_specs": inputs, "output_specs": outputs}
        return {
            "schema_version": {"major": 8},
            "graph_module": {"graph": graph, "signature": signature},
            "range_constraints": self._ranges,
        }

    def _input(self, node: Node) -> Json:
        value = node.meta.get("val")
        is_fixed = not isinstance(value, torch.Tensor | torch.SymInt | torch.SymFloat)
        return _constant(value) if is_fixed else self._declare(_name_of(node), value)

    def _declare(self, name: str, value: Any) -> Json:
        if isinstance(value, torch.Tensor):
            self._tables["tensor_values"][name] = _tensor_meta(value)
            for size in value.shape:
                self._ranges |= {} if isinstance(size, int) else _ranges(size)
            return {"as_name": name}
        for kinds, table in _SCALAR_TABLES:
            if isinstance(value, kinds):
                self._tables[table][name] = {}
                return {"as_name": name}
        return {"as_none": True}

    def _argument(self, value: Any) -> Json:
        if isinstance(value, list | tuple):
            return {"as_sym_ints": [self._argument(item) for item in value]}
        if not isinstance(value, Node):
            return _constant(value)
        if value.op == "get_attr":
            inner = operator.attrgetter(str(value.target))(value.graph.owning_module)
            if not isinstance(inner, GraphModule):
                raise Error(f"`{value.target}` is not lifted; pass what torch.export.export gives")
            return {"as_graph": {"graph": GraphWriter().whole(inner)}}
        return self._input(value) if value.op == "placeholder" else {"as_name": _name_of(value)}

    def _results(self, name: str, value: Any) -> list[Json]:
        if not isinstance(value, list | tuple):
            return [self._declare(name, value)]
        return [one for i, item in enumerate(value) for one in self._results(f"{name}.{i}", item)]

    def _node(self, node: Node) -> Json:
        target, names = _target(node.target)
        given = [*zip(names or [""] * len(node.args), node.args, strict=False)]
        return {
            "target": target,
            "inputs": [
                {"name": name, "arg": self._argument(argument)}
                for name, argument in [*given, *node.kwargs.items()]
            ],
            "outputs": self._results(node.name, node.meta.get("val")),
            "metadata": {
                "stack_trace": node.meta.get("stack_trace"),
                "nn_module_stack": _module_stack(node),
            },
        }


def _module_stack(node: Node) -> str:
    stack = node.meta.get("nn_module_stack") or {}
    return ";".join(f"{key},{path}," for key, (path, _) in stack.items())


def _name_of(node: Node) -> str:
    if node.target is operator.getitem:
        whole, index = node.args
        return f"{_name_of(cast(Node, whole))}.{index}"
    return node.name
