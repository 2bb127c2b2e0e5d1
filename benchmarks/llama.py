"""A decoder with the geometry of Llama 3.2 1B and random int4 weights, in groups of 32.

It is written once, over a few ops, and each engine supplies those. A call attends over 128 cached
tokens and its own, and gives the logits of its last.
"""

import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

LAYERS, WIDTH, HIDDEN, VOCABULARY = 16, 2048, 8192, 128256
HEADS, KEY_HEADS, HEAD, CACHED, GROUP = 32, 8, 64, 128, 32
EPSILON = 1e-5
LAYER_WEIGHTS = LAYERS * WIDTH * (2 * WIDTH + 2 * KEY_HEADS * HEAD + 3 * HIDDEN)


def input_shapes(tokens: Any, sources: Any) -> dict[str, tuple[Any, ...]]:
    """The inputs, for a number of tokens, and of those and the cached ones together."""
    cache = (LAYERS, KEY_HEADS, CACHED, HEAD)
    rotation = (tokens, HEAD // 2)
    shapes = {"x": (tokens, WIDTH), "cos": rotation, "sin": rotation, "mask": (tokens, sources)}
    return {**shapes, "keys": cache, "values": cache}


def example(tokens: int) -> dict[str, NDArray[Any]]:
    """Inputs that fp16 holds exactly."""
    random = np.random.default_rng(0)
    shapes = input_shapes(tokens, CACHED + tokens)
    inputs = {name: random.standard_normal(shape) for name, shape in shapes.items()}
    angles = np.outer(np.arange(CACHED, CACHED + tokens), 5e5 ** (-np.arange(0, HEAD, 2) / HEAD))
    mask = np.triu(np.full(shapes["mask"], -1e4), CACHED + 1)
    inputs |= {"cos": np.cos(angles), "sin": np.sin(angles), "mask": mask}
    return {name: x.astype(np.float16).astype(np.float32) for name, x in inputs.items()}


def flops(tokens: int) -> float:
    """Of the products with weights."""
    return 2.0 * (tokens * LAYER_WEIGHTS + WIDTH * VOCABULARY)


def weights(name: str, n: int, k: int) -> tuple[NDArray[np.uint8], NDArray[np.float16]]:
    """Pairs of values from 0 to 15, which stand for -8 to 7, and their scales."""
    random = np.random.default_rng(zlib.crc32(name.encode()))
    pairs = random.integers(0, 256, (n, k // 2), dtype=np.uint8)
    scales = random.standard_normal((n, k // GROUP), dtype=np.float32) * 0.15 / k**0.5
    return pairs, scales.astype(np.float16)


def unpacked(pairs: NDArray[np.uint8]) -> NDArray[np.int8]:
    """The integers from -8 to 7."""
    return np.stack([pairs & 15, pairs >> 4], -1).reshape(len(pairs), -1).view(np.int8) - 8


def decoder(ops: Any, x: Any, cos: Any, sin: Any, mask: Any, keys: Any, values: Any) -> Any:
    """The model, in terms of an engine's ops."""

    def heads(x: Any, name: str, count: int) -> Any:
        projected = ops.linear(x, name, count * HEAD, WIDTH)
        return ops.transpose(ops.reshape(projected, [1, -1, count, HEAD]), [0, 2, 1, 3])

    def rotated(x: Any) -> Any:
        low, high = ops.slice(x, 3, 0, HEAD // 2), ops.slice(x, 3, HEAD // 2, HEAD)
        first = ops.sub(ops.mul(low, cos), ops.mul(high, sin))
        return ops.concat([first, ops.add(ops.mul(high, cos), ops.mul(low, sin))], 3)

    for i in range(LAYERS):
        h = ops.norm(x)
        k = ops.concat([ops.slice(keys, 0, i, i + 1), rotated(heads(h, f"k{i}", KEY_HEADS))], 2)
        v = ops.concat([ops.slice(values, 0, i, i + 1), heads(h, f"v{i}", KEY_HEADS)], 2)
        mixed = ops.attention(rotated(heads(h, f"q{i}", HEADS)), k, v, mask)
        joined = ops.reshape(ops.transpose(mixed, [0, 2, 1, 3]), [-1, WIDTH])
        x = ops.add(x, ops.linear(joined, f"o{i}", WIDTH, WIDTH))
        h = ops.norm(x)
        gate = ops.silu(ops.linear(h, f"gate{i}", HIDDEN, WIDTH))
        h = ops.mul(gate, ops.linear(h, f"up{i}", HIDDEN, WIDTH))
        x = ops.add(x, ops.linear(h, f"down{i}", WIDTH, HIDDEN))
    return ops.linear(ops.norm(ops.slice(x, 0, -1, 2**31 - 1)), "head", VOCABULARY, WIDTH)


def torch_ops() -> Any:
    """PyTorch's ops, on the weights expanded to fp32."""
    import functools
    from types import SimpleNamespace

    import torch
    from torch.nn import functional as F

    @functools.cache
    def expanded(name: str, n: int, k: int) -> torch.Tensor:
        pairs, scales = weights(name, n, k)
        groups = torch.from_numpy(unpacked(pairs)).view(n, -1, GROUP).float()
        return groups.mul_(torch.from_numpy(scales)[..., None]).view(n, k)

    return SimpleNamespace(
        **{name: getattr(torch, name) for name in ("add", "sub", "mul", "concat", "reshape")},
        transpose=torch.permute,
        silu=F.silu,
        slice=torch.ops.aten.slice,
        norm=lambda x: F.rms_norm(x, [WIDTH], eps=EPSILON),
        linear=lambda x, *weight: F.linear(x, expanded(*weight)),
        attention=functools.partial(F.scaled_dot_product_attention, enable_gqa=True),
    )


def mil_ops() -> Any:
    """MIL's ops in fp16, in the forms that ExecuTorch's export of Llama has."""
    from types import SimpleNamespace

    from coremltools.converters.mil import Builder, mil

    mb: Any = Builder

    def linear(x: Any, name: str, n: int, k: int) -> Any:
        pairs, scales = weights(name, n, k)
        data = unpacked(pairs).view(mil.types.np_int4_dtype)
        return mb.linear(x=x, weight=mb.constexpr_blockwise_shift_scale(data=data, scale=scales))

    def sliced(x: Any, axis: int, begin: int, end: int) -> Any:
        chosen = np.arange(x.rank) == axis
        masks = {"begin_mask": ~chosen, "end_mask": ~chosen | (end == 2**31 - 1)}
        return mb.slice_by_index(x=x, begin=chosen * begin, end=chosen * end, **masks)

    def norm(x: Any) -> Any:
        squares = mb.reduce_mean(x=mb.mul(x=x, y=x), axes=[-1], keep_dims=True)
        return mb.mul(x=x, y=mb.rsqrt(x=squares, epsilon=np.float16(EPSILON)))

    def repeated(x: Any) -> Any:
        copies = mb.tile(x=mb.expand_dims(x=x, axes=[2]), reps=[1, 1, HEADS // KEY_HEADS, 1, 1])
        return mb.reshape(x=copies, shape=[1, HEADS, -1, HEAD])

    return SimpleNamespace(
        add=lambda x, y: mb.add(x=x, y=y),
        sub=lambda x, y: mb.sub(x=x, y=y),
        mul=lambda x, y: mb.mul(x=x, y=y),
        concat=lambda values, axis: mb.concat(values=values, axis=axis),
        reshape=lambda x, shape: mb.reshape(x=x, shape=shape),
        transpose=lambda x, order: mb.transpose(x=x, perm=order),
        silu=lambda x: mb.silu(x=x),
        slice=sliced,
        norm=norm,
        linear=linear,
        attention=lambda q, k, v, mask: mb.scaled_dot_product_attention(
            query=q, key=repeated(k), value=repeated(v), attn_mask=mask
        ),
    )


def onnx_ops(graph: Any) -> Any:
    """ONNX Runtime's ops, which add to `graph`. Its int4 product keeps activations in fp32."""
    from types import SimpleNamespace

    from onnx import helper, numpy_helper

    def constant(value: Any) -> str:
        name = f"constant{len(graph.initializer)}"
        graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def node(kind: str, *inputs: Any, **attributes: Any) -> str:
        names = [x if isinstance(x, str) else constant(x) for x in inputs]
        name = f"value{len(graph.node)}"
        graph.node.append(helper.make_node(kind, names, [name], **attributes))
        return name

    def linear(x: str, name: str, n: int, k: int) -> str:
        pairs, scales = weights(name, n, k)
        stored = (pairs.reshape(n, -1, GROUP // 2), scales.astype(np.float32))
        sizes = {"K": k, "N": n, "bits": 4, "block_size": GROUP, "accuracy_level": 1}
        return node("MatMulNBits", x, *stored, domain="com.microsoft", **sizes)

    return SimpleNamespace(
        add=lambda x, y: node("Add", x, y),
        sub=lambda x, y: node("Sub", x, y),
        mul=lambda x, y: node("Mul", x, y),
        concat=lambda values, axis: node("Concat", *values, axis=axis),
        reshape=lambda x, shape: node("Reshape", x, shape),
        transpose=lambda x, order: node("Transpose", x, perm=order),
        silu=lambda x: node("Mul", x, node("Sigmoid", x)),
        slice=lambda x, axis, begin, end: node("Slice", x, [begin], [end], [axis]),
        norm=lambda x: node("RMSNormalization", x, np.ones(WIDTH, np.float32), epsilon=EPSILON),
        linear=linear,
        attention=lambda *inputs: node("Attention", *inputs),
    )


def export_onnx(path: Path) -> None:
    """Writes the model for ONNX Runtime."""
    import onnx
    from onnx import helper

    opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
    shapes = input_shapes("tokens", "sources")
    single = onnx.TensorProto.FLOAT
    inputs = [helper.make_tensor_value_info(name, single, shape) for name, shape in shapes.items()]
    model = helper.make_model(
        helper.make_graph([], "llama", inputs, []), opset_imports=opsets, ir_version=11
    )
    logits = decoder(onnx_ops(model.graph), *shapes)
    model.graph.output.append(helper.make_tensor_value_info(logits, single, None))
    onnx.save(model, path)


def export_package(path: Path) -> None:
    """Writes the model as an ML Program for 1 to 128 tokens."""
    import coremltools as ct
    from coremltools.converters.mil import Builder, mil

    shapes = input_shapes(mil.get_new_symbol(), mil.get_new_symbol())
    specs = [Builder.TensorSpec(shape, mil.types.fp16) for shape in shapes.values()]

    @Builder.program(input_specs=specs, opset_version=ct.target.iOS18)
    def program(x: Any, cos: Any, sin: Any, mask: Any, keys: Any, values: Any) -> Any:
        return decoder(mil_ops(), x, cos, sin, mask, keys, values)

    ranges = input_shapes(ct.RangeDim(1, 128), ct.RangeDim(CACHED + 1, CACHED + 128))
    ct.convert(
        program,
        inputs=[ct.TensorType(name, shape, np.float16) for name, shape in ranges.items()],
        minimum_deployment_target=ct.target.iOS18,
        pass_pipeline=ct.PassPipeline.EMPTY,
        skip_model_load=True,
    ).save(str(path))


def export(folder: Path) -> None:
    """Writes model.mlpackage and model.onnx."""
    export_onnx(folder / "model.onnx")
    export_package(folder / "model.mlpackage")
