"""A cache for `transformers` whose layers keep their past in rings of a fixed size."""

from dataclasses import dataclass
from typing import Any

import torch
import transformers
from torch import Tensor
from transformers.cache_utils import get_layer_types_and_kwargs

#: Attention leans on a text's first tokens, and falls apart without them (Xiao et al., "Efficient
#: Streaming Language Models with Attention Sinks"). So they outlast a full context.
KEPT_TOKENS = 4


@dataclass(frozen=True)
class Ring:
    """A slot for each of `size` tokens. A new one replaces the oldest, but for the first `kept`."""

    size: int
    kept: int = 0

    def slots(self, positions: Tensor) -> Tensor:
        """Return where the tokens at `positions` go."""
        lapped = self.kept + (positions - self.kept).clamp(min=0) % (self.size - self.kept)
        return torch.minimum(positions, lapped)

    def held(self, position: Tensor) -> Tensor:
        """Return the position of the token in each slot before `position` is stored, or -1."""
        slots = torch.arange(self.size, device=position.device)
        last = position - 1
        latest = last - (last - slots).clamp(min=0) % (self.size - self.kept)
        return torch.where(slots > last, -1, torch.where(slots < self.kept, slots, latest))


def layer_kinds(config: Any) -> list[tuple[str, int | None]]:
    """Return each layer's kind as `transformers` names it, and its window if it has one."""
    kinds, settings = get_layer_types_and_kwargs(config.get_text_config(decoder=True))
    return [(kind, own.get("sliding_window")) for kind, own in zip(kinds, settings, strict=True)]


class RingCache(transformers.Cache):  # type: ignore[misc]
    """What one call sees of the past, and what it adds.

    Each tensor that a layer asks for is the next of `past`. Without `past` it is zeros, which is
    how their shapes are first learnt.
    """

    def __init__(
        self, config: Any, context: int, positions: Tensor, past: list[Tensor] | None
    ) -> None:
        super().__init__(layers=[])
        self.positions = positions
        #: The ring of each tensor that was asked for, and its new rows: [1, heads, tokens, size].
        self.updates: list[tuple[Ring, Tensor]] = []
        self._kinds = layer_kinds(config)
        self._context = context
        self._past = past

    def _ring(self, layer: int) -> Ring:
        window = self._kinds[layer][1]
        if window is None or window >= self._context:
            return Ring(self._context, KEPT_TOKENS)
        # No two tokens of one call may share a slot.
        return Ring(max(window, len(self.positions)))

    def _exchange(self, ring: Ring, rows: Tensor) -> Tensor:
        self.updates.append((ring, rows))
        if self._past is None:
            return rows.new_zeros(*rows.shape[:2], ring.size, rows.shape[3])
        return self._past[len(self.updates) - 1].to(rows.dtype)

    def update(self, keys: Tensor, values: Tensor, layer: int, *_: Any, **__: Any) -> Any:
        """Return the keys and values of every slot, and then the new ones."""
        ring = self._ring(layer)
        return tuple(torch.cat([self._exchange(ring, new), new], 2) for new in (keys, values))

    def update_conv_state(self, columns: Tensor, *_: Any, conv_kernel_size: int, **__: Any) -> Any:
        """Return a convolution's inputs after those just before them, which start as zeros."""
        reach = conv_kernel_size - 1
        ring = Ring(max(reach, len(self.positions)))
        past = self._exchange(ring, columns.mT[None])[0]
        wanted = self.positions[:1] + torch.arange(-reach, 0, device=columns.device)
        held = ring.held(self.positions[:1])
        # A product picks them, since a gather would leave the Neural Engine.
        picks = ((wanted[:, None] == held) & (held >= 0)).to(past.dtype)
        return torch.cat([(picks @ past).mT, columns], -1)

    def get_conv_state(self, *_: Any, **__: Any) -> None:
        """Return nothing, so that a lone token takes the way of several."""

    def get_mask_sizes(self, query_length: int, layer_idx: int) -> tuple[int, Tensor]:
        """Return how many keys there are, and in place of the first one's position, each one's."""
        if self._kinds[layer_idx][0] == "conv":
            layer_idx = next(i for i, (kind, _) in enumerate(self._kinds) if kind != "conv")
        ring = self._ring(layer_idx)
        return ring.size + query_length, torch.cat([ring.held(self.positions[:1]), self.positions])

    def get_seq_length(self, layer_idx: int = 0) -> Tensor:
        """Return how many tokens came before this call."""
        return self.positions[0]

    @property
    def is_sliding(self) -> list[bool]:
        """Whether each layer has a window."""
        return [window is not None for _, window in self._kinds]

    @property
    def is_linear(self) -> list[bool]:
        """Whether each layer has no keys."""
        return [kind == "conv" for kind, _ in self._kinds]

    @property
    def is_dummy(self) -> list[bool]:
        """Whether each layer keeps nothing of its own."""
        return [kind == "dummy" for kind, _ in self._kinds]
