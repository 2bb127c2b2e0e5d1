"""Small models that, between them, hold the ops and forms that the compiler emits.

A test fails if the compiler's sources name an op that none of them has. Random draws cannot be
compared, and only torchvision can ask for non-maximum suppression.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import Dim
from torch.nn import functional

from aneroid import _compiling

# Core ML keeps a program on the CPU unless it has about this much work.
_CHANNELS = 64
_DEPTH = 12
_IMAGE = (1, _CHANNELS, 32, 32)

Results = Sequence[Tensor]


class _Network(nn.Module):
    """`function` of what some convolutions make of the input, so that the Neural Engine is used."""

    total: Tensor

    def __init__(self, function: Callable[[Tensor, Any], Results]) -> None:
        super().__init__()
        self.function = function
        self.stem = nn.Sequential(
            *(nn.Conv2d(_CHANNELS, _CHANNELS, 3, padding=1) for _ in range(_DEPTH))
        )
        for layer in self.stem:
            nn.init.normal_(layer.get_parameter("weight"), std=(9 * _CHANNELS) ** -0.5)
        self.linear = nn.Linear(32, 128)
        self.grouped = nn.Conv2d(_CHANNELS, _CHANNELS, 3, stride=2, groups=4)
        self.up = nn.ConvTranspose2d(_CHANNELS, 8, 2, stride=2)
        self.table = nn.Embedding(100, 32)
        kinds = (nn.LSTM, nn.GRU, nn.RNN)
        self.recurrent = nn.ModuleList(kind(32, 8, bidirectional=True) for kind in kinds)
        self.register_buffer("total", torch.zeros(_IMAGE))

    def forward(self, x: Tensor) -> Results:
        return self.function(self.stem(x), self)


def _each(names: str, space: Any, *arguments: Any) -> list[Tensor]:
    return [getattr(space, name)(*arguments) for name in names.split()]


def _unary(x: Tensor, _: Any) -> Results:
    return [
        *_each("abs exp exp2 sin cos sinh cosh tanh atan erf square", torch, x),
        *_each("asin acos atanh tan", torch, x.tanh() * 0.9),
        *_each("log sqrt rsqrt reciprocal", torch, x.abs() + 0.5),
        *_each("floor ceil round sign trunc", torch, x),
    ]


def _activations(x: Tensor, _: Any) -> Results:
    names = "relu relu6 gelu silu sigmoid elu selu leaky_relu softplus hardswish hardsigmoid mish"
    return [
        *_each(names, functional, x),
        functional.gelu(x, approximate="tanh"),
        functional.prelu(x, torch.linspace(0.1, 0.5, _CHANNELS)),
        x.softmax(1),
        x.log_softmax(-1),
    ]


def _binary(x: Tensor, _: Any) -> Results:
    y, whole = x.flip(1).abs() + 0.5, torch.arange(32) + (x[0, 0, 0] * 0).long()
    return [
        *_each("add sub mul div maximum minimum", torch, x, y),
        y**x,
        *_each("lt le gt ge", torch, x, y),
        *_each("eq ne floor_divide remainder", torch, whole, whole.flip(0) // 3 + 1),
        *_each("logical_and logical_or logical_xor", torch, x > 0, y > 1),
        torch.where(~(x > 0), x, y),
    ]


def _reductions(x: Tensor, _: Any) -> Results:
    return [
        *_each("sum mean amax amin argmax argmin logsumexp cumsum", torch, x, 1),
        (x[..., :4].abs() + 0.5).prod(-1),
        *x.topk(3),
        *x.sort(),
        torch.linalg.vector_norm(x, dim=1),
        functional.layer_norm(x, (32,)),
        functional.rms_norm(x, (32,)),
        functional.group_norm(x, 4),
        functional.instance_norm(x),
    ]


def _layers(x: Tensor, parts: Any) -> Results:
    return [
        parts.linear(x),
        parts.grouped(x),
        parts.up(x),
        x @ x.mT,
        functional.scaled_dot_product_attention(x, x, x, is_causal=True),
        functional.max_pool2d(x, 3, 2, 1),
        functional.avg_pool2d(x, 2),
        functional.interpolate(x, scale_factor=2),
        functional.interpolate(x, scale_factor=2, mode="bilinear"),
        functional.interpolate(x, (20, 20), mode="bilinear", align_corners=True),
        functional.pixel_shuffle(x, 2),
        functional.pixel_unshuffle(x, 2),
    ]


def _movement(x: Tensor, _: Any) -> Results:
    changed = x.clone()
    changed[:, 8:16] = x[:, :8] * 2
    return [
        x.permute(0, 3, 1, 2).reshape(32, -1),
        torch.cat(torch.split(x, 24, 1)[::-1], 1),
        torch.stack([x[0, 1], x[0, 2]])[:, 1::2],
        x.repeat(1, 1, 2, 1).roll(3, -1),
        *(functional.pad(x, (1, 2, 1, 2), mode) for mode in ("constant", "reflect", "replicate")),
        x.triu(),
        changed,
    ]


def _indexing(x: Tensor, parts: Any) -> Results:
    order = (torch.arange(32) * 7 + (x[0, 0, 0] * 0).long()) % 32
    plane, grid = x[0, 0], order.expand(32, 32)
    return [
        parts.table(order),
        plane.gather(1, grid),
        plane[order, order.flip(0)],
        plane.index_add(0, order, x[0, 1]),
        plane.scatter(1, grid, x[0, 1]),
        plane.index_put((order, order.flip(0)), x[0, 1, 0]),
        (order % 2).nonzero(),
    ]


def _signals(x: Tensor, parts: Any) -> Results:
    line, places = x[0, :4].reshape(128, 1, 32), torch.linspace(-1.2, 1.2, 128).view(1, 8, 8, 2)
    return [
        *(layer(line)[0] for layer in parts.recurrent),
        *(
            functional.grid_sample(x, places, padding_mode=mode, align_corners=False)
            for mode in ("zeros", "border", "reflection")
        ),
        torch.fft.rfft2(x).abs(),
        torch.stft(line.flatten(), 64, window=torch.hann_window(64), return_complex=True).abs(),
    ]


def _quantized(x: Tensor, parts: Any) -> Results:
    return [parts.linear(torch.fake_quantize_per_tensor_affine(x, 0.04, 3, -128, 127))]


def _state(x: Tensor, parts: Any) -> Results:
    parts.total[:, :, ::2] = x[:, :, ::2] + parts.total[:, :, ::2] * 0.5
    return [parts.total * 2]


def _flexible(x: Tensor, _: Any) -> Results:
    rows = x.shape[2]
    steps = torch.arange(rows)[:, None] / 8
    return [
        x.flatten(2).mean(-1),
        x[:, :, 1:] + 1,
        x.narrow(2, rows - 4, 4),
        x.sort(2).values,
        functional.pad(x, (0, 0, 0, 65 - rows)),
        x + steps + torch.full((rows, 1), 0.5),
    ]


def _compressed(x: Tensor, parts: Any) -> Results:
    return [parts.linear(x)]


@dataclass(frozen=True)
class _Form:
    function: Callable[[Tensor, Any], Results]
    options: dict[str, Any] = field(default_factory=dict)
    heights: Sequence[int] = (32,)


_SIZES = {"dynamic_shapes": ({2: Dim("rows", min=8, max=64)},)}
_LISTED = {"enumerated_shapes": {"x": [_IMAGE, (1, _CHANNELS, 16, 32)]}}
_FAMILIES = (_unary, _activations, _binary, _reductions, _layers, _movement, _indexing)

FORMS = {
    **{function.__name__[1:]: _Form(function) for function in _FAMILIES},
    **{
        f"{function.__name__[1:]}-ios16": _Form(function, {"os": "ios16"}) for function in _FAMILIES
    },
    "fp32": _Form(_layers, {"precision": "fp32"}),
    # In fp16, logic on masks may become arithmetic.
    "binary-fp32": _Form(_binary, {"precision": "fp32"}),
    "signals": _Form(_signals),
    "activations-int8": _Form(_quantized),
    "state": _Form(_state, heights=(32, 32, 32)),
    "ranges": _Form(_flexible, _SIZES, (32, 20)),
    "enumerated": _Form(_flexible, _SIZES | _LISTED, (32, 16)),
    "int8-ios16": _Form(_compressed, {"weights": "int8", "os": "ios16"}),
    **{name: _Form(_compressed, {"weights": name}) for name in ("int8", "palette6")},
    # So many layers of 4 bits lose more than the default allows, which is no fault of the form.
    "int4-g32": _Form(_compressed, {"weights": "int4-g32", "tolerance": 1}),
}


def compile_form(name: str, path: Path) -> list[tuple[Tensor]]:
    """Write the form's model, with PyTorch as its judge, and return the inputs of its steps."""
    form = FORMS[name]
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = _Network(form.function).eval().requires_grad_(False)
        steps = [(torch.randn(1, _CHANNELS, height, 32),) for height in form.heights]
    _compiling.compile(model, steps, path, **form.options)
    return steps
