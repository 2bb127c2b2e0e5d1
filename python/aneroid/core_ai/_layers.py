"""MIL's layers, pools, resizing and compressed weights, in Core AI's ops."""

import math
from collections.abc import Callable
from typing import Any

import coreai.authoring as ai
import numpy as np
from coreai.authoring import Value
from coreai.authoring.constant import constant

from aneroid.core_ai import _formulas as f
from aneroid.core_ai import _unversioned
from aneroid.core_ai._calls import Call, Emitter, as_constant, zeros


def _with_bias(c: Call, y: Value, axis: int) -> Value:
    has_bias = "bias" in c and (not c.declared("bias").is_constant or any(c.known("bias")))
    return f.add(y, f.along(c["bias"], axis, f.rank_of(y))) if has_bias else y


def by_weight(x: Value, weight: Value) -> Value:
    """Return `x @ weight.T`, as a 1x1 convolution over [1, channels, 1, rows].

    That is Apple's layout for the Neural Engine. It is also the one product that its CPU runtime
    sums in more than fp16.
    """
    outputs, inputs = f.shape_of(weight)
    columns = f.unsqueezed(f.permuted(f.reshaped(x, [-1, inputs]), [1, 0]), 0, 2)
    y = ai.conv2d(columns, f.unsqueezed(weight, 2, 3), [1, 1], [1, 1], 1)
    return f.reshaped(f.permuted(f.squeezed(y, 0, 2), [1, 0]), [*f.sizes_of(x)[:-1], outputs])


def _matmul(c: Call, is_wide: bool = False) -> Value:
    x, y = c.x, c["y"]
    x = f.moved(x, -1, -2) if c.known("transpose_x") and f.rank_of(x) > 1 else x
    is_turned = c.known("transpose_y") and f.rank_of(y) > 1
    if f.rank_of(y) == 2 and -1 not in f.shape_of(y) and c.result.dtype != "int32":
        return by_weight(x, y if is_turned else f.moved(y, -1, -2))
    y = f.moved(y, -1, -2) if is_turned else y
    rows, columns = ([0] * (f.rank_of(x) == 1), [1] * (f.rank_of(y) == 1))
    factors = [f.unsqueezed(x, *rows), f.unsqueezed(y, *columns)]
    if is_wide and c.result.dtype == "fp16":
        factors = [ai.cast(factor, np.float32) for factor in factors]
    product = ai.cast(ai.broadcasting_batch_matmul(*factors), x.type.dtype)
    return f.squeezed(product, *[-2] * len(rows), *[-1] * len(columns))


class _Windows:
    """The geometry of a convolution or a pool. Core AI has none for one axis, so that gets two."""

    def __init__(self, c: Call) -> None:
        self._call, self._count = c, f.rank_of(c.x) - 2
        self._added = [2] * (self._count == 1)
        self.is_volume = self._count == 3
        is_padded = c.known("pad_type") == "custom"
        self.pad = [0, 0] * len(self._added) + (
            c.known("pad") if is_padded else [0, 0] * self._count
        )

    def listed(self, name: str) -> list[int]:
        return [1] * len(self._added) + list(self._call.known(name, [1] * self._count))

    def of_pool(self) -> list[Any]:
        return [f.unsigned(self.listed(name)) for name in ("kernel_sizes", "strides", "dilations")]

    def lifted(self, x: Value) -> Value:
        return f.unsqueezed(x, *self._added)

    def lowered(self, y: Value) -> Value:
        return f.squeezed(y, *self._added)


def _conv(c: Call) -> Value:
    w = _Windows(c)
    convolve = ai.conv3d if w.is_volume else ai.conv2d
    x, weight = f.padded(w.lifted(c.x), w.pad), w.lifted(c["weight"])
    y = convolve(x, weight, w.listed("strides"), w.listed("dilations"), c.known("groups", 1))
    return _with_bias(c, w.lowered(y), 1)


def _conv_transpose(c: Call) -> Value:
    w = _Windows(c)
    convolve = ai.conv_transpose3d if w.is_volume else ai.conv_transpose2d
    none = [0] * len(w.listed("strides"))
    geometry = [f.unsigned(own) for own in (w.listed("strides"), none, w.listed("dilations"), none)]
    groups = constant(np.array(c.known("groups", 1), np.uint32))
    y = convolve(w.lifted(c.x), w.lifted(c["weight"]), *geometry, groups)
    for axis, (before, after) in enumerate(zip(w.pad[::2], w.pad[1::2], strict=True), 2):
        if before or after:
            y = f.narrowed(y, axis, before, f.plus(f.sizes_of(y)[axis], -after))
    return _with_bias(c, w.lowered(y), 1)


def _max_pool(c: Call) -> Value:
    w = _Windows(c)
    x = f.padded(w.lifted(c.x), w.pad, -math.inf)
    shape = list(c.result.shape)
    shape[2:2] = [1] * (f.rank_of(x) - len(shape))
    pool = ai.maxpool3d if w.is_volume else ai.maxpool2d
    return w.lowered(pool(ai.TensorType(shape, x.type.dtype), x, *w.of_pool(), np.array(False)))


def _avg_pool(c: Call) -> Value:
    w = _Windows(c)
    kernel, x = w.listed("kernel_sizes"), w.lifted(c.x)
    pool = ai.sumpool3d if w.is_volume else ai.sumpool2d
    # Scaled first by a power of two, so that the sum stays within fp16.
    shrink = 2.0 ** -math.ceil(math.log2(math.prod(kernel)) / 2)

    def summed(values: Value) -> Value:
        return pool(f.padded(values, w.pad), *w.of_pool())

    count: Any = math.prod(kernel) * shrink
    if c.known("exclude_padding_from_average") and any(w.pad):
        plane = f.unsigned([1, 1, *f.sizes_of(x)[2:]])
        count = summed(ai.broadcast_to(f.like(x, shrink), plane))
    return w.lowered(f.div(summed(f.mul(x, shrink)), count))


def _upsample(mode: str) -> Emitter:
    def emit(c: Call) -> Value:
        factors = [int(c.known(f"scale_factor_{name}", 1)) for name in ("height", "width")]
        *outer, height, width = f.sizes_of(c.x)
        grown = [f.times(height, factors[0]), f.times(width, factors[1])]
        scales = constant(np.array([1] * len(outer) + factors, np.float32))
        if c.known("align_corners"):
            # The gaps between pixels are scaled, not the pixels.
            gaps = [f.vector([2] * len(outer) + sizes) for sizes in (grown, [height, width])]
            after, before = (f.maximum(f.sub(ai.cast(own, np.float32), 1), 1) for own in gaps)
            scales = f.div(after, before)
        offsets = f.mul(f.sub(1, scales), 0.5 if c.known("align_corners") else 0)
        return ai.interpolate(c.x, f.vector([*outer, *grown]), scales, offsets, mode)

    return emit


def _resample(c: Call) -> Value:
    """Blend the four nearest pixels, from coordinates in [-1, 1], as the lowering gives them."""
    batch, channels, height, width = f.sizes_of(c.x)
    rows, columns = f.sizes_of(c["coordinates"])[1:3]
    points = ai.cast(f.reshaped(c["coordinates"], [batch, 1, -1, 2]), np.float32)
    corners = []
    for place, length in enumerate((width, height)):
        size = ai.cast(f.vector([length]), np.float32)
        share = f.mul(f.add(f.squeezed(f.narrowed(points, 3, place, place + 1), 3), 1), 0.5)
        at = (
            f.mul(share, f.sub(size, 1))
            if c.known("align_corners")
            else f.sub(f.mul(share, size), 0.5)
        )
        if c.known("padding_mode") in {"reflection", "symmetric"}:
            at = _reflected(at, size, c.known("align_corners"))
        if c.known("padding_mode") != "constant":
            at = f.minimum(f.maximum(at, 0), f.sub(size, 1))
        corners.append([_neighbour(at, size, step) for step in (0, 1)])
    flat, terms = f.reshaped(c.x, [batch, channels, -1]), []
    for column, across in corners[0]:
        for row, down in corners[1]:
            places = f.add(f.mul(row, f.vector([width])), column)
            places = ai.tile(places, f.unsigned([1, channels, 1]))
            weight = ai.cast(f.mul(across, down), c.x.type.dtype)
            terms.append(f.mul(ai.gather_along_axis(flat, places, 2), weight))
    total = f.add(f.add(terms[0], terms[1]), f.add(terms[2], terms[3]))
    return f.reshaped(total, [batch, channels, rows, columns])


def _reflected(at: Value, size: Value, aligns_corners: bool) -> Value:
    """Fold a position back at the outer pixels' centres, or else at their edges."""
    edge, span = (0, f.maximum(f.sub(size, 1), 1)) if aligns_corners else (-0.5, size)
    phase = ai.broadcasting_modulo(ai.abs_(f.sub(at, edge)), f.mul(span, 2))
    return f.add(f.sub(span, ai.abs_(f.sub(phase, span))), edge)


def _neighbour(at: Value, size: Value, step: int) -> tuple[Value, Value]:
    """Return the pixel before or after `at`, and its weight, which is 0 outside the image."""
    pixel = f.add(f.floor_div(at, 1), step)
    inside = f.minimum(f.maximum(pixel, 0), f.sub(size, 1))
    weight = f.mul(f.sub(1, ai.abs_(f.sub(at, pixel))), ai.cast(f.equal(inside, pixel), np.float32))
    return ai.cast(inside, np.int32), weight


def _lstm_cell(c: Call, given: Value, state: list[Value]) -> list[Value]:
    gates = f.add(given, by_weight(state[0], c["weight_hh"]))
    enters, stays, leaves, fresh = _parts(gates, 4)
    cell = f.add(f.mul(ai.sigmoid(stays), state[1]), f.mul(ai.sigmoid(enters), ai.tanh(fresh)))
    return [f.mul(ai.sigmoid(leaves), ai.tanh(cell)), cell]


def _gru_cell(c: Call, given: Value, state: list[Value]) -> list[Value]:
    own, earlier = (
        _parts(given, 3),
        _parts(f.add(by_weight(state[0], c["weight_hh"]), c["bias"]), 3),
    )
    resets, stays = (ai.sigmoid(f.add(own[gate], earlier[gate])) for gate in (0, 2))
    fresh = ai.tanh(f.add(own[1], f.mul(resets, earlier[1])))
    return [f.add(f.mul(f.sub(1, stays), fresh), f.mul(stays, state[0]))]


def _rnn_cell(c: Call, given: Value, state: list[Value]) -> list[Value]:
    activation = ai.relu if c.known("activation") == "relu" else ai.tanh
    return [activation(f.add(given, by_weight(state[0], c["weight_hh"])))]


def _parts(x: Value, count: int) -> list[Value]:
    width = f.shape_of(x)[-1] // count
    return [f.narrowed(x, -1, i * width, (i + 1) * width) for i in range(count)]


def _recurrent(cell: Callable[[Call, Value, list[Value]], list[Value]]) -> Emitter:
    """Core AI has no recurrent op, so each is a loop that fills in its outputs."""

    def emit(c: Call) -> list[Value]:
        given = f.add(
            by_weight(c.x, c["weight_ih"]), c["input_bias" if "input_bias" in c else "bias"]
        )
        first = [c[name] for name in ("initial_h", "initial_c") if name in c]
        steps = f.vector(f.sizes_of(c.x)[:1])

        def advance(values: list[Value]) -> list[Value]:
            step, outputs, *state = values
            after = f.add(step, 1)
            state = cell(
                c, f.reshaped(f.narrowed(given, 0, step, after), f.sizes_of(given)[1:]), state
            )
            # A loop's values must keep their types, and inference may have lost a size.
            state = [
                f.reshaped(new, f.sizes_of(old)) for new, old in zip(state, first, strict=True)
            ]
            bounds = [f.vector(own) for own in ([step, 0, 0], [after, f.END, f.END], [1, 1, 1])]
            return [after, ai.slice_update(outputs, *bounds, f.unsqueezed(state[0], 0)), *state]

        blank = f.narrowed(given, 2, 0, f.shape_of(first[0])[-1])
        return _unversioned.loop(
            [f.vector([0]), blank, *first],
            lambda values: [f.reshaped(f.greater(steps, values[0]), [])],
            advance,
        )[1:]

    return emit


def _offsets(c: Call, name: str, codes: str, shape: list[int]) -> list[Value]:
    """Return what Core AI takes from the codes before it scales them, and what it adds after."""
    real = c.declared("scale").dtype
    if name in c and c.declared(name).dtype == real != codes:
        return [zeros(codes, shape), f.mul(f.mul(c[name], c["scale"]), -1)]
    return [
        as_constant(c.declared(name), shape) if name in c else zeros(codes, shape),
        zeros(real, shape),
    ]


def _blockwise(c: Call) -> Value:
    offsets = _offsets(c, "offset", c.declared("data").dtype, c.declared("scale").shape)
    return ai.blockwise_shift_scale(c["data"], c["scale"], *offsets)


def _affine(op: Callable[..., Value], codes: Callable[[Call], str]) -> Emitter:
    def emit(c: Call) -> Value:
        offsets = _offsets(c, "zero_point", codes(c), c.declared("scale").shape)
        return op(
            c["input"],
            c["scale"],
            *offsets,
            np.array(c.axis("input") if "axis" in c else 0, np.int32),
        )

    return emit


EMITTERS: dict[str, Emitter] = {
    "linear": lambda c: _with_bias(c, by_weight(c.x, c["weight"]), -1),
    "matmul": _matmul,
    "conv": _conv,
    "conv_transpose": _conv_transpose,
    "max_pool": _max_pool,
    "avg_pool": _avg_pool,
    "upsample_bilinear": _upsample("linear"),
    "upsample_nearest_neighbor": _upsample("nearest_neighbor"),
    "resample": _resample,
    "lstm": _recurrent(_lstm_cell),
    "gru": _recurrent(_gru_cell),
    "rnn": _recurrent(_rnn_cell),
    "constexpr_lut_to_dense": lambda c: ai.lut_to_dense(
        c["indices"], c["lut"], np.array(c.known("vector_axis", 0), np.int16)
    ),
    "constexpr_blockwise_shift_scale": _blockwise,
    "quantize": _affine(ai.quantize, lambda c: c.result.dtype),
    "dequantize": _affine(ai.dequantize, lambda c: c.declared("input").dtype),
}

#: In place of the above, to tell whether sums in fp16 are what Apple's CPU runtime gets wrong.
WIDE_EMITTERS: dict[str, Emitter] = {"matmul": lambda c: _matmul(c, is_wide=True)}
