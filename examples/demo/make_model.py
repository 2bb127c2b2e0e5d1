"""Export the model that ./demo repairs, and record what PyTorch computes for it.

Run `.venv/bin/python examples/demo/make_model.py` after `scripts/setup`. The model is one step of
a toy decoder, written in the four ways that export cleanly and go wrong on a device.
"""

from pathlib import Path
from unittest import mock

import coremltools as ct
import numpy as np
import torch
from executorch.backends.apple.coreml.compiler import CoreMLBackend
from executorch.backends.apple.coreml.partition import CoreMLPartitioner, coreml_partitioner
from executorch.exir import to_edge_transform_and_lower
from torchao.quantization import IntxWeightOnlyConfig, PerAxis, quantize_

FOLDER = Path(__file__).resolve().parent
STEPS = 3
LAYERS = 2
HEADS = 2
HEAD_DIM = 16
DIM = HEADS * HEAD_DIM
CONTEXT = 8
VOCABULARY = 66000
# The projection's input is narrow and its rows repeat, so that the files stay small. The period is
# prime, so pieces of a split that were joined in the wrong order would still show.
VOCABULARY_RANK = 2
VOCABULARY_PERIOD = 251

Tensors = tuple[torch.Tensor, ...]


class ShortConvolution(torch.nn.Module):
    """A causal convolution whose two past columns become a narrow Core ML state."""

    past: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.convolution = torch.nn.Conv1d(DIM, DIM, kernel_size=3, groups=DIM, bias=False)
        self.register_buffer("past", torch.zeros(1, DIM, 2))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        window = torch.cat([self.past, x.unsqueeze(-1)], dim=-1)
        self.past.copy_(window[:, :, 1:])
        return x + torch.squeeze(self.convolution(window), -1)


class Attention(torch.nn.Module):
    """One token's attention over a layer's cached keys and values."""

    def __init__(self) -> None:
        super().__init__()
        self.query = torch.nn.Linear(DIM, DIM, bias=False)
        self.output = torch.nn.Linear(DIM, DIM, bias=False)

    def forward(self, x: torch.Tensor, keys: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
        query = self.query(x).view(1, HEADS, 1, HEAD_DIM)
        weights = torch.softmax(query @ keys.transpose(-1, -2) * HEAD_DIM**-0.5, dim=-1)
        return x + torch.reshape(self.output((weights @ values).view(1, DIM)), x.shape)


class Decoder(torch.nn.Module):
    """Returns the next token's logits, and the diagonal of the hidden state's Gram matrix."""

    positions: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.embed = torch.nn.Linear(DIM, DIM, bias=False)
        self.short_convolution = ShortConvolution()
        self.register_buffer("positions", torch.randn(CONTEXT, HEADS, HEAD_DIM))
        self.layers = torch.nn.ModuleList(Attention() for _ in range(LAYERS))
        self.bottleneck = torch.nn.Linear(DIM, VOCABULARY_RANK, bias=False)
        self.lm_head = torch.nn.Linear(VOCABULARY_RANK, VOCABULARY, bias=False)
        rows = torch.randn(VOCABULARY_PERIOD, VOCABULARY_RANK)
        self.lm_head.weight.data = rows[torch.arange(VOCABULARY) % VOCABULARY_PERIOD]

    def forward(
        self, x: torch.Tensor, position: torch.Tensor, k_cache: torch.Tensor, v_cache: torch.Tensor
    ) -> Tensors:
        x = self.short_convolution(self.embed(x))
        # A slice at a position known only at run time, between ops that suit the Neural Engine.
        start = position[0].item()
        torch._check(start >= 0)  # type: ignore[no-untyped-call]
        torch._check(start < CONTEXT)  # type: ignore[no-untyped-call]
        x = x + self.positions.narrow(0, start, 1).view(1, DIM)  # type: ignore[arg-type]
        for index, layer in enumerate(self.layers):
            x = layer(x, k_cache[index], v_cache[index])
        rows = x.view(4, DIM // 4)
        return self.lm_head(self.bottleneck(x)), torch.diagonal(rows @ rows.T)


def make_inputs(step: int) -> Tensors:
    """Return random arguments for one call, with the caches of all layers stacked."""
    cache_shape = (LAYERS, 1, HEADS, CONTEXT, HEAD_DIM)
    position = torch.tensor([step])
    return torch.randn(1, DIM), position, torch.randn(cache_shape), torch.randn(cache_shape)


def export(model: Decoder, inputs: Tensors) -> bytes:
    """Lower the whole model to one Core ML program for iOS 18, and return the .pte."""
    program = torch.export.export(model, inputs)
    for node in program.graph.nodes:
        # Stack traces would put the exporting machine's paths into the file.
        node.meta.pop("stack_trace", None)
    specs = CoreMLBackend.generate_compile_specs(
        compute_unit=ct.ComputeUnit.CPU_AND_NE, minimum_deployment_target=ct.target.iOS18
    )
    partitioner = CoreMLPartitioner(compile_specs=specs, lower_full_graph=True)
    # Since the fault was reported, ExecuTorch keeps `diagonal` away from Core ML by this list.
    # Without the list, it exports what the earlier releases did.
    with mock.patch.object(coreml_partitioner, "_UNSUPPORTED_OP_TARGETS", frozenset()):
        lowered = to_edge_transform_and_lower(program, partitioner=[partitioner])
    return bytes(lowered.to_executorch().buffer)


def save(name: str, prefix: str, tensors: Tensors) -> None:
    """Write `tensors` to `name`, under the keys `prefix`_0, `prefix`_1 and so on."""
    arrays = {f"{prefix}_{index}": tensor.numpy() for index, tensor in enumerate(tensors)}
    np.savez_compressed(FOLDER / name, allow_pickle=False, **arrays)


def main() -> None:
    """Write model.pte, and the inputs and expected outputs of successive steps."""
    torch.manual_seed(0)
    model = Decoder().eval().requires_grad_(False)
    int4 = torch.int4  # type: ignore[attr-defined]
    quantize_(model.lm_head, IntxWeightOnlyConfig(weight_dtype=int4, granularity=PerAxis(0)))
    steps = [make_inputs(step) for step in range(STEPS)]
    (FOLDER / "model.pte").write_bytes(export(model, steps[0]))
    model.short_convolution.past.zero_()
    for step, inputs in enumerate(steps):
        save(f"inputs_step{step}.npz", "input", inputs)
        save(f"expected_step{step}.npz", "output", model(*inputs))


if __name__ == "__main__":
    main()
