"""MobileNetV3-Large, from table 1 of "Searching for MobileNetV3" (Howard and others, 2019)."""

from torch import Tensor, nn

# Kernel, expanded width, outputs, whether it has squeeze-and-excite, and stride.
BLOCKS = [(3, 16, 16, 0, 1), (3, 64, 24, 0, 2), (3, 72, 24, 0, 1), (5, 72, 40, 1, 2)]
BLOCKS += [(5, 120, 40, 1, 1)] * 2 + [(3, 240, 80, 0, 2), (3, 200, 80, 0, 1)]
BLOCKS += [(3, 184, 80, 0, 1)] * 2 + [(3, 480, 112, 1, 1), (3, 672, 112, 1, 1)]
BLOCKS += [(5, 672, 160, 1, 2)] + [(5, 960, 160, 1, 1)] * 2
BLOCKS_WITH_RELU = 6


def _conv(
    inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1
) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs, momentum=1.0))


class Block(nn.Module):
    """An inverted residual block."""

    def __init__(self, inputs: int, shape: tuple[int, ...], activation: nn.Module) -> None:
        super().__init__()
        kernel, width, outputs, is_gated, stride = shape
        widen = [_conv(inputs, width), activation] if width != inputs else []
        self.mix = nn.Sequential(*widen, _conv(width, width, kernel, stride, width), activation)
        squeeze = [nn.AdaptiveAvgPool2d(1), nn.Conv2d(width, width // 4, 1), nn.ReLU()]
        excite = [nn.Conv2d(width // 4, width, 1), nn.Hardsigmoid()]
        self.gate = nn.Sequential(*squeeze, *excite) if is_gated else None
        self.project = _conv(width, outputs)

    def forward(self, x: Tensor) -> Tensor:
        """Add the input back where the shape stays."""
        y = self.mix(x)
        y = self.project(y * self.gate(y) if self.gate else y)
        return x + y if x.shape == y.shape else y


def large() -> nn.Module:
    """Return the network, with random weights."""
    layers, width = [_conv(3, 16, 3, 2), nn.Hardswish()], 16
    for index, shape in enumerate(BLOCKS):
        layers.append(
            Block(width, shape, nn.ReLU() if index < BLOCKS_WITH_RELU else nn.Hardswish())
        )
        width = shape[2]
    layers += [_conv(width, 960), nn.Hardswish(), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(960, 1280), nn.Hardswish(), nn.Linear(1280, 1000))
