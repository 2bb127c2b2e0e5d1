"""Attention and its mask, as `transformers` calls them, for keys that lie in a ring."""

from collections.abc import Callable
from typing import Any

import torch
import transformers
from torch import Tensor

#: What a model's `attn_implementation` is set to.
NAME = "aneroid"


def _mask(
    *,
    q_length: int,
    q_offset: Tensor,
    kv_offset: Tensor,
    mask_function: Callable[..., Tensor],
    **_: Any,
) -> Tensor:
    """Ask the model's own rule, be it causal or a window, about the tokens that the slots hold."""
    queries = q_offset + torch.arange(q_length, device=kv_offset.device)
    first = kv_offset.new_zeros(())
    is_seen = mask_function(first, first, queries[:, None], kv_offset[None]) & (kv_offset >= 0)
    return torch.where(is_seen, 0.0, -torch.inf)[None, None]


def _attend(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    scaling: float | None = None,
    softcap: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    batch, heads, tokens, size = query.shape
    # Scaling first keeps the scores within fp16. The heads of a group are stacked as rows.
    rows = (query * (scaling or size**-0.5)).reshape(batch, key.shape[1], -1, size)
    scores = (rows @ key.mT).view(batch, heads, tokens, -1)
    if softcap:
        scores = torch.tanh(scores / softcap) * softcap
    if attention_mask is not None:
        scores = scores + attention_mask
    mixed = scores.softmax(-1).view(*rows.shape[:3], -1) @ value
    return mixed.view(batch, heads, tokens, -1).transpose(1, 2).contiguous(), None


transformers.AttentionInterface.register(NAME, _attend)
transformers.AttentionMaskInterface.register(NAME, _mask)
