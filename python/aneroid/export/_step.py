"""One call of a language model with fixed shapes, around `transformers`' own modelling code."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from aneroid import _core
from aneroid.export import _attention
from aneroid.export._rings import RingCache
from aneroid.export._sources import Around


@dataclass(frozen=True)
class Layout:
    """How many tokens a call takes and the model remembers, and who keeps those."""

    context: int
    width: int
    uses_state: bool


class Step(Around):
    """Takes tokens, padded with -1, and the first one's position. Gives the last one's logits.

    The caches are buffers of this module if they are to be Core ML's state. Otherwise they are
    further inputs; further outputs give each one's new rows, and then the slots for each ring.
    """

    def __init__(self, model: Any, layout: Layout) -> None:
        super().__init__(model)
        self.layout = layout
        self._first = self._first_arguments()
        updates = self._run(self._first, None)[1].updates
        if not updates:
            raise RuntimeError("its layers do not use the cache that they are given")
        self._rings = [ring for ring, _ in updates]
        self._blanks = [
            rows.new_zeros(*rows.shape[:2], ring.size, rows.shape[3], dtype=torch.half)
            for ring, rows in updates
        ]
        for i, blank in enumerate(self._blanks if layout.uses_state else []):
            self.register_buffer(f"cache_{i}", blank)

    def _first_arguments(self) -> tuple[Tensor, ...]:
        """Return those before the caches. The tokens come first, and the position last."""
        tokens = torch.zeros(1, self.layout.width, dtype=torch.long, device=self.whole.device)
        return tokens, tokens.new_zeros(1)

    def example(self) -> tuple[Tensor, ...]:
        """Return arguments to export with."""
        return (*self._first, *([] if self.layout.uses_state else self._blanks))

    def stepping(self, extra_logits: int = 0) -> _core.Stepping:
        """Return what the .pte is to do around each call."""
        rings = [] if self.layout.uses_state else self._rings
        distinct = list(dict.fromkeys(rings))
        caches = [
            _core.Cache(len(self._first) + i, 1 + i, 1 + len(rings) + distinct.index(ring))
            for i, ring in enumerate(rings)
        ]
        return _core.Stepping(caches, self.layout.width > 1, extra_logits)

    def forward(self, tokens: Tensor, position: Tensor, *cache: Tensor) -> Any:
        """Run the model once."""
        return self._advance((tokens, position), cache)

    def _advance(self, given: tuple[Tensor, ...], cache: tuple[Tensor, ...]) -> Any:
        if self.layout.uses_state:
            cache = tuple(self.get_buffer(f"cache_{i}") for i in range(len(self._rings)))
        logits, seen = self._run(given, list(cache))
        slots = {ring: ring.slots(seen.positions) for ring in self._rings}
        if not self.layout.uses_state:
            updates = [rows.half() for _, rows in seen.updates]
            return logits.half(), *updates, *(own.int() for own in slots.values())
        # A product puts the rows in their places, since a scatter would leave the Neural Engine.
        places = {
            ring: ((torch.arange(ring.size)[:, None] == own) & (given[0] >= 0)).float()
            for ring, own in slots.items()
        }
        for buffer, (ring, rows) in zip(cache, seen.updates, strict=True):
            buffer.copy_(buffer * (1 - places[ring].sum(1, keepdim=True)) + places[ring] @ rows)
        return logits.half()

    def _run(
        self, given: tuple[Tensor, ...], past: list[Tensor] | None
    ) -> tuple[Tensor, RingCache]:
        tokens, *others, position = given
        offsets = torch.arange(self.layout.width, device=tokens.device)
        cache = RingCache(self.whole.config, self.layout.context, position + offsets, past)
        is_last = offsets == (tokens >= 0).sum(1, keepdim=True) - 1
        known = tokens.clamp(0, self.whole.get_input_embeddings().num_embeddings - 1)
        with _stepping(self.whole, is_last):
            return self._logits(known, cache, others), cache

    def _logits(self, tokens: Tensor, cache: RingCache, others: list[Tensor]) -> Any:
        positions = _known_positions(self.whole.config, cache.positions)[None]
        result = self.whole(input_ids=tokens, position_ids=positions, cache=cache, use_cache=True)
        return result.logits[:, 0]


def _known_positions(config: Any, positions: Tensor) -> Tensor:
    """Keep to the model's table of positions. Rotations go on without end."""
    config = config.get_text_config(decoder=True)
    limit = getattr(config, "max_position_embeddings", None)
    has_table = limit is not None and not getattr(config, "rope_parameters", None)
    return positions.clamp(max=limit - 1) if limit and has_table else positions


@contextlib.contextmanager
def _stepping(model: Any, is_last: Tensor) -> Iterator[None]:
    """Have the model attend to rings, and give its head the last real row alone."""

    def last_row(_: torch.nn.Module, inputs: tuple[Tensor]) -> Tensor:
        (rows,) = inputs
        return rows if rows.shape[1] == 1 else is_last[None].to(rows.dtype) @ rows

    before = model.config._attn_implementation
    model.config._attn_implementation = _attention.NAME
    try:
        with model.get_output_embeddings().register_forward_pre_hook(last_row):
            yield
    finally:
        model.config._attn_implementation = before


class Window(Around):
    """Gives the logits after every token of a text, which calibration learns most from."""

    def forward(self, tokens: Tensor) -> Any:
        """Run the model without a cache."""
        return self.whole(input_ids=tokens, use_cache=False).logits
