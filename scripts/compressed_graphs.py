"""Rewrites the MIL text of a convolutional network into the compressed forms that Apple timed."""

import re
from math import ceil, prod

from scripts.latency_graphs import Graph, Value

RESULT = re.compile(r"\s*tensor<fp16, \[([\d, ]+)\]> (\w+) = (\w+)\(")
# coremltools leaves smaller weights as they are.
SMALLEST_COMPRESSED = 2048


def sparse_weight(graph: Graph, shape: tuple[int, ...], density: float) -> Value:
    """A mask and the values that it keeps."""
    mask = graph.const(*shape, dtype="uint1")
    kept = graph.const(ceil(density * prod(shape)))
    return graph.op("constexpr_sparse_to_dense", shape, mask=mask, nonzero_data=kept)


def through_int8(graph: Graph, x: Value) -> Value:
    """The pair of ops that marks an activation as held in 8 bits."""
    narrow = graph.op("quantize", x.shape, "int8", input=x, scale=0.5, output_dtype="int8")
    return graph.op("dequantize", x.shape, input=narrow, scale=0.5)


def compress(text: str, form: str) -> str:
    """`form` is a format of weights as for Graph, `W8A8`, or `sparse` for three zeros in four."""
    graph = Graph("int8" if form == "W8A8" else form)
    shapes: dict[str, tuple[int, ...]] = {}
    quantized: dict[str, Value] = {}

    def quantize(argument: re.Match[str]) -> str:
        parameter, name = argument.groups()
        if name in shapes and name not in quantized:
            quantized[name] = through_int8(graph, Value(name, shapes[name]))
        return f"{parameter} = {quantized[name].name if name in quantized else name}"

    def compressed(argument: re.Match[str]) -> str:
        shape = shapes[argument[1]]
        if prod(shape) < SMALLEST_COMPRESSED:
            return argument[0]
        weight = sparse_weight(graph, shape, 0.25) if form == "sparse" else graph.weight(*shape)
        replaced.add(argument[1])
        return f"weight = {weight.name}"

    replaced: set[str] = set()
    for line in text.replace("<ios16>", "<ios18>").splitlines():
        if result := RESULT.match(line):
            shapes[result[2]] = tuple(map(int, result[1].split(",")))
            line = re.sub(r"\bweight = (\w+)", compressed, line)
            if form == "W8A8" and result[3] in ("conv", "linear", "add", "max_pool"):
                line = re.sub(r"\b([xy]) = (\w+)", quantize, line)
        graph.lines.append(line)
    defined = ((RESULT.match(line), line) for line in graph.lines)
    return "\n".join(line for result, line in defined if not result or result[2] not in replaced)
