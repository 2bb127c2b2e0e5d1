"""Llama 3.2 1B and LFM2.5 1.2B, ported by hand as in the reports of the four failures."""

from typing import Any

import torch
import transformers
from torch import Tensor
from torch.nn import functional as F


def published_config(name: str, layers: int = 16) -> Any:
    """Return the configuration of "llama", or else of the other."""
    shared = {"hidden_size": 2048, "num_attention_heads": 32, "num_key_value_heads": 8}
    shared |= {"num_hidden_layers": layers, "tie_word_embeddings": True}
    if name == "llama":
        return transformers.LlamaConfig(vocab_size=128256, intermediate_size=8192, **shared)
    attending = [i for i in (2, 5, 8, 10, 12, 14) if i < layers]
    return transformers.Lfm2Config(
        vocab_size=65536, intermediate_size=12288, full_attn_idxs=attending, **shared
    )


def _rotated(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, dim=-1)
    return x * cos + torch.cat([-second, first], dim=-1) * sin


def _first_of(module: Any, *names: str) -> Any:
    """Return the submodule that the two families call by different names, or a no-op."""
    return next((getattr(module, n) for n in names if hasattr(module, n)), torch.nn.Identity())


class Decoder(torch.nn.Module):
    """Wraps the layers of a Hugging Face model.

    An attention layer takes its keys and values so far and returns those of the new tokens. A
    convolution takes and returns its last columns. The caller keeps both.
    """

    def __init__(self, model: Any) -> None:
        super().__init__()
        config = model.config
        self.body, self.head = model.model, model.lm_head
        self.head_size = (
            getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        )
        self.shared_heads = config.num_key_value_heads

    def empty_caches(self, length: int) -> list[Tensor]:
        """Return zeros for each cache, in the order in which `step` takes them."""
        caches = []
        for layer in self.body.layers:
            if hasattr(layer, "self_attn"):
                caches += [torch.zeros(1, self.shared_heads, length, self.head_size) for _ in "kv"]
            else:
                channels, _, width = layer.conv.conv.weight.shape
                caches.append(torch.zeros(1, channels, width - 1))
        return caches

    def rotations(self, count: int) -> tuple[Tensor, Tensor]:
        """Return the cosines and sines of the first `count` positions."""
        cos, sin = self.body.rotary_emb(torch.zeros(1), torch.arange(count)[None])
        return cos[0], sin[0]

    def _attend(self, block: Any, x: Tensor, tables: tuple[Tensor, ...], past: list[Tensor]) -> Any:
        cos, sin, mask = tables

        def heads(projection: Any, norm: str) -> Tensor:
            split = projection(x).view(1, x.shape[1], -1, self.head_size)
            return torch.transpose(_first_of(block, norm)(split), 1, 2)

        query = _rotated(heads(block.q_proj, "q_layernorm"), cos, sin)
        new = [_rotated(heads(block.k_proj, "k_layernorm"), cos, sin), heads(block.v_proj, "")]
        keys, values = (torch.cat(pair, dim=2) for pair in zip(past, new, strict=True))
        # The heads of a group are stacked as rows, so that no keys are repeated.
        rows = query.reshape(1, self.shared_heads, -1, self.head_size) * self.head_size**-0.5
        scores = (rows @ keys.mT).view(*query.shape[:3], -1) + mask
        mixed = scores.softmax(-1).view(*rows.shape[:3], -1) @ values
        merged = mixed.view(query.shape).transpose(1, 2).flatten(2)
        return _first_of(block, "o_proj", "out_proj")(merged), new

    def _convolve(self, block: Any, x: Tensor, past: Tensor) -> Any:
        before, after, signal = block.in_proj(x).mT.chunk(3, dim=1)
        window = torch.cat([past, before * signal], dim=-1)
        mixed = F.conv1d(window, block.conv.weight, block.conv.bias, groups=window.shape[1])
        return block.out_proj((after * mixed).mT), [window[..., -past.shape[-1] :]]

    def step(self, x: Tensor, tables: tuple[Tensor, ...], caches: list[Tensor]) -> list[Tensor]:
        """Return the logits for embedded tokens, and then an update for each cache."""
        updates: list[Tensor] = []
        for layer in self.body.layers:
            normed = _first_of(layer, "input_layernorm", "operator_norm")(x)
            past = caches[len(updates) :]
            if hasattr(layer, "self_attn"):
                y, new = self._attend(layer.self_attn, normed, tables, past[:2])
            else:
                y, new = self._convolve(layer.conv, normed, past[0])
            x = x + y
            normed = _first_of(layer, "post_attention_layernorm", "ffn_norm")(x)
            x = x + _first_of(layer, "mlp", "feed_forward")(normed)
            updates += new
        return [self.head(_first_of(self.body, "norm", "embedding_norm")(x)), *updates]
