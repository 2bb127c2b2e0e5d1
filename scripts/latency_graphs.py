"""Rebuilds, as MIL text without weights, the graphs whose times others have published."""

from dataclasses import dataclass
from itertools import pairwise
from math import prod

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Value:
    """A tensor in a graph."""

    name: str
    shape: Shape
    dtype: str = "fp16"

    @property
    def type(self) -> str:
        """Its type in MIL text."""
        return f"tensor<{self.dtype}, {list(self.shape)}>".replace("-1", "?")


def literal(value: object) -> str:
    """An argument in MIL text."""
    match value:
        case Value():
            return value.name
        case [Value(), *_]:
            return f"({', '.join(map(literal, value))})"
        case bool():
            return f"bool({str(value).lower()})"
        case int():
            return f"int32({value})"
        case float():
            return f"fp16({value})"
        case list():
            return f"tensor<int32, [{len(value)}]>({value})"
    return f'string("{value}")'


class Graph:
    """Builds one function. `weights` is fp16, int8, int4, or lutB/G: B bits in groups of G."""

    def __init__(self, weights: str = "fp16") -> None:
        self.weights = weights
        self.inputs: list[Value] = []
        self.lines: list[str] = []

    def input(self, *shape: int, dtype: str = "fp16") -> Value:
        """Adds an input."""
        self.inputs.append(Value(f"in{len(self.inputs)}", shape, dtype))
        return self.inputs[-1]

    def op(self, kind: str, result: Shape, dtype: str = "fp16", /, **arguments: object) -> Value:
        """Adds an op with one result."""
        value = Value(f"v{len(self.lines)}", result, dtype)
        listed = ", ".join(f"{name} = {literal(given)}" for name, given in arguments.items())
        self.lines.append(f"{value.type} {value.name} = {kind}({listed});")
        return value

    def const(self, *shape: int, dtype: str = "fp16") -> Value:
        """Adds a constant that lies in a weight file which does not exist."""
        value = Value(f"v{len(self.lines)}", shape, dtype)
        path = 'string("@model_path/weights/weight.bin")'
        blob = f"BLOBFILE(path = {path}, offset = uint64({64 * (len(self.lines) + 1)}))"
        self.lines.append(f"{value.type} {value.name} = const()[val = {value.type}({blob})];")
        return value

    def weight(self, *shape: int) -> Value:
        """Adds a layer's weights in the graph's format."""
        ones = (1,) * (len(shape) - 1)
        if self.weights.startswith("int"):
            data, scale = self.const(*shape, dtype=self.weights), self.const(shape[0], *ones)
            return self.op("constexpr_blockwise_shift_scale", shape, data=data, scale=scale)
        if self.weights.startswith("lut"):
            bits, _, group = self.weights[3:].partition("/")
            indices = self.const(*shape, dtype=f"uint{bits}")
            lut = self.const(shape[0] // int(group or shape[0]), *ones, 2 ** int(bits), 1)
            return self.op("constexpr_lut_to_dense", shape, indices=indices, lut=lut)
        return self.const(*shape)

    def linear(self, x: Value, outputs: int) -> Value:
        """Projects the last axis."""
        weight = self.weight(outputs, x.shape[-1])
        return self.op("linear", (*x.shape[:-1], outputs), x=x, weight=weight)

    def conv(self, x: Value, outputs: int, kernel: int = 1, pad: str = "same") -> Value:
        """A square convolution of stride 1."""
        sizes = (size if pad == "same" else size - kernel + 1 for size in x.shape[2:])
        weight = self.weight(outputs, x.shape[1], kernel, kernel)
        return self.op("conv", (1, outputs, *sizes), x=x, weight=weight, pad_type=pad)

    def each(self, kind: str, x: Value, **arguments: object) -> Value:
        """An op whose result has the shape of `x`."""
        return self.op(kind, x.shape, x=x, **arguments)

    def reshape(self, x: Value, *shape: int) -> Value:
        """One size may be -1."""
        sizes = tuple(prod(x.shape) // -prod(shape) if size < 0 else size for size in shape)
        return self.op("reshape", sizes, x=x, shape=list(sizes))

    def swap_heads(self, x: Value) -> Value:
        """Exchanges the axes of tokens and heads."""
        batch, first, second, width = x.shape
        return self.op("transpose", (batch, second, first, width), x=x, perm=[0, 2, 1, 3])

    def take(self, x: Value, axis: int, index: int) -> Value:
        """One index of an axis, which is dropped."""
        begin = [index if i == axis else 0 for i in range(len(x.shape))]
        size = [1 if i == axis else n for i, n in enumerate(x.shape)]
        piece = self.op("slice_by_size", tuple(size), x=x, begin=begin, size=size)
        return self.reshape(piece, *size[:axis], *size[axis + 1 :])

    def concat(self, values: list[Value], axis: int) -> Value:
        """Joins along an axis."""
        shape = list(values[0].shape)
        shape[axis] = sum(value.shape[axis] for value in values)
        return self.op("concat", tuple(shape), values[0].dtype, values=values, axis=axis)

    def rms_norm(self, x: Value) -> Value:
        """As ExecuTorch's Llama spells it."""
        squares = self.each("mul", x, y=x)
        mean = self.op("reduce_mean", (*x.shape[:-1], 1), x=squares, axes=[-1], keep_dims=True)
        scale = self.each("rsqrt", self.each("add", mean, y=0.00001))
        return self.each("mul", self.each("mul", x, y=scale), y=self.const(x.shape[-1]))

    def gated_mlp(self, x: Value, hidden: int) -> Value:
        """SwiGLU."""
        gate = self.each("silu", self.linear(x, hidden))
        return self.linear(self.each("mul", gate, y=self.linear(x, hidden)), x.shape[-1])

    def head(self, x: Value, vocabulary: int, pieces: int) -> list[Value]:
        """A vocabulary projection in pieces."""
        edges = [vocabulary * i // pieces for i in range(pieces + 1)]
        return [self.linear(x, end - begin) for begin, end in pairwise(edges)]

    def text(self, *outputs: Value) -> str:
        """The program."""
        inputs = ", ".join(f"{value.type} {value.name}" for value in self.inputs)
        results = ", ".join(value.name for value in outputs)
        body = "\n".join(self.lines)
        return f"program(1.3) {{ func main<ios18>({inputs}) {{\n{body}\n}} -> ({results}); }}\n"


def rotate(g: Graph, x: Value, cos: Value, sin: Value) -> Value:
    """Rotary embedding over interleaved pairs."""
    pairs = g.reshape(x, *x.shape[:3], -1, 2)
    even, odd = g.take(pairs, 4, 0), g.take(pairs, 4, 1)
    halves = [
        g.each("sub", g.each("mul", even, y=cos), y=g.each("mul", odd, y=sin)),
        g.each("add", g.each("mul", even, y=sin), y=g.each("mul", odd, y=cos)),
    ]
    return g.reshape(g.concat([g.reshape(half, *half.shape, 1) for half in halves], 4), *x.shape)


def static_llama(tokens: int, context: int) -> str:
    """ExecuTorch's Llama 3.2 1B of February 2025: int4, stacked caches, last-token logits."""
    g = Graph("int4")
    position = g.input(2, dtype="int32")
    stacks = [g.input(16, 1, 8, context - tokens, 64) for _ in "kv"]
    x, mask = g.input(1, tokens, 2048), g.input(tokens, context)
    begin = g.op("identity", (2,), "int32", x=position)
    caches = [[g.take(stack, 0, layer) for stack in stacks] for layer in range(16)]
    size = [tokens, 32]
    tables = [
        g.op("slice_by_size", (tokens, 32), x=g.const(context, 32), begin=begin, size=size)
        for _ in range(2)
    ]
    cos, sin = (g.reshape(table, 1, tokens, 1, 32) for table in tables)
    rows: tuple[list[Value], list[Value]] = ([], [])
    for cache in caches:
        normed = g.rms_norm(x)
        q, k, v = (g.reshape(g.linear(normed, n * 64), 1, tokens, n, 64) for n in (32, 8, 8))
        histories = []
        for old, new, kept in zip(cache, (rotate(g, k, cos, sin), v), rows, strict=True):
            kept.append(g.swap_heads(new))
            history = g.reshape(g.concat([old, kept[-1]], 2), 1, 8, 1, context, 64)
            tiled = g.op("tile", (1, 8, 4, context, 64), x=history, reps=[1, 1, 4, 1, 1])
            histories.append(g.reshape(tiled, 1, 32, context, 64))
        q = g.swap_heads(rotate(g, q, cos, sin))
        key, value = histories
        attended = g.op(
            "scaled_dot_product_attention", q.shape, query=q, key=key, value=value, attn_mask=mask
        )
        x = g.each("add", x, y=g.linear(g.reshape(g.swap_heads(attended), *x.shape), 2048))
        x = g.each("add", x, y=g.gated_mlp(g.rms_norm(x), 8192))
    updates = [g.concat(kept, 0) for kept in rows]
    return g.text(g.linear(g.rms_norm(g.take(x, 1, tokens - 1)), 128256), *updates)


def decoder(layers: int, width: int, tokens: int, context: int, weights: str = "fp16") -> str:
    """A GPT-2 or OPT with heads of 64, whose caches are inputs, and last-token logits."""
    g = Graph(weights)
    heads = width // 64
    x, mask = g.input(1, tokens, width), g.input(tokens, context)
    outputs = []
    for _ in range(layers):
        normed = g.each("layer_norm", x, axes=[-1])
        q, k, v = (
            g.swap_heads(g.reshape(g.linear(normed, width), 1, tokens, heads, 64)) for _ in "qkv"
        )
        if context > tokens:
            outputs += [k, v]
            k, v = (g.concat([g.input(1, heads, context - tokens, 64), new], 2) for new in (k, v))
        scores = g.op("matmul", (1, heads, tokens, context), x=q, y=k, transpose_y=True)
        shares = g.each("softmax", g.each("add", scores, y=mask))
        attended = g.swap_heads(g.op("matmul", q.shape, x=shares, y=v))
        x = g.each("add", x, y=g.linear(g.reshape(attended, *x.shape), width))
        hidden = g.each("gelu", g.linear(g.each("layer_norm", x, axes=[-1]), 4 * width))
        x = g.each("add", x, y=g.linear(hidden, width))
    return g.text(*g.head(g.take(x, 1, tokens - 1), 50304, 4), *outputs)


def projections(tokens: int, widths: list[int], weights: str = "fp16") -> str:
    """Projections through `widths` in turn, as 1x1 convolutions."""
    g = Graph(weights)
    x = g.input(1, widths[0], 1, tokens)
    for width in widths[1:]:
        x = g.conv(x, width)
    return g.text(x)


def gated_mlp(tokens: int, width: int, hidden: int, weights: str) -> str:
    """One feed-forward block."""
    g = Graph(weights)
    return g.text(g.gated_mlp(g.input(tokens, width), hidden))


def vocabulary_head(weights: str) -> str:
    """Llama 3 8B's projection to its vocabulary, in 8 pieces."""
    g = Graph(weights)
    return g.text(*g.head(g.input(1, 4096), 128256, 8))


def convolutions(count: int, kernel: int, shape: Shape, pad: str = "same") -> str:
    """A chain that keeps its number of channels. `shape` is channels, height, width."""
    g = Graph()
    x = g.input(1, *shape)
    for _ in range(count):
        x = g.conv(x, shape[0], kernel, pad)
    return g.text(x)
