"""What each kind of text encoder gives, and how that is judged."""

import json
from pathlib import PurePosixPath
from typing import Any, ClassVar

import torch
import transformers
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional as F

from aneroid.export._checkpoint import Checkpoint
from aneroid.export._measures import Measured, compare_choices
from aneroid.export._sources import Around


class TextHead(Around):
    """Takes tokens and their mask."""

    task: ClassVar[str]
    loader: ClassVar[Any]

    def __init__(self, checkpoint: Checkpoint, tokenizer: Any) -> None:
        super().__init__(checkpoint.model(self.loader, attn_implementation="eager"))
        self.labels = checkpoint.labels()
        self._separator = _pair_separator(tokenizer)

    def _encode(self, tokens: Tensor, mask: Tensor) -> Any:
        if self._separator is None:
            return self.whole(input_ids=tokens, attention_mask=mask)
        types = _second_text(tokens, self._separator) * mask
        return self.whole(input_ids=tokens, attention_mask=mask, token_type_ids=types)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Any:
        """Run the model."""
        return {"logits": self._encode(input_ids, attention_mask).logits}

    def compare(self, ours: list[Tensor], right: list[Tensor], masks: list[Tensor]) -> Measured:
        """Say how near the file's results are to PyTorch's."""
        raise NotImplementedError

    def metadata(self) -> dict[str, str]:
        """Return what an app needs to read the output."""
        return {"labels": json.dumps(self.labels)}


def _second_text(tokens: Tensor, separator: int) -> Tensor:
    is_separator = (tokens == separator).long()
    return (is_separator.cumsum(1) - is_separator).clamp(max=1)


def _pair_separator(tokenizer: Any) -> int | None:
    """Return the token after which a pair's second text starts, if the model is told that."""
    pair = tokenizer("one text", "and another", return_tensors="pt")
    types, separator = pair.get("token_type_ids"), tokenizer.sep_token_id
    if types is None or separator is None or not types.any():
        return None
    return separator if torch.equal(types, _second_text(pair.input_ids, separator)) else None


class TextClassifier(TextHead):
    """Gives a logit for each label."""

    task = "text classification"
    loader = transformers.AutoModelForSequenceClassification

    def compare(self, ours: list[Tensor], right: list[Tensor], masks: list[Tensor]) -> Measured:
        """Compare the probabilities, or a reranker's lone score."""
        given, wanted = torch.cat(ours), torch.cat(right)
        if len(self.labels) > 1:
            return compare_choices(given.softmax(-1), wanted.softmax(-1), "texts")
        change, extent = float((given - wanted).abs().max()), float(wanted.max() - wanted.min())
        text = f"Scores that span {extent:.3g} move by {change:.2g} at most"
        return {"largest_score_change": change}, text


class TokenClassifier(TextHead):
    """Gives a logit for each token and label."""

    task = "token classification"
    loader = transformers.AutoModelForTokenClassification

    def compare(self, ours: list[Tensor], right: list[Tensor], masks: list[Tensor]) -> Measured:
        """Compare the probabilities of the real tokens."""
        given, wanted = (
            torch.cat([own[mask.bool()] for own, mask in zip(side, masks, strict=True)])
            for side in (ours, right)
        )
        return compare_choices(given.softmax(-1), wanted.softmax(-1), "tokens")


#: sentence-transformers' poolings in the order in which it joins them, each with its older flag.
_POOLINGS = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}


def _pooled(mode: str, rows: Tensor, mask: Tensor) -> Tensor:
    if mode == "cls":
        return rows[:, 0]
    if mode == "max":
        return (rows - 1e4 * (1 - mask[..., None])).amax(1)
    weights = mask.cumsum(1) * mask if mode == "weightedmean" else mask
    if mode == "lasttoken":
        weights = mask * (mask.cumsum(1) == mask.sum(1, keepdim=True))
    total = weights.sum(1, keepdim=True).clamp(min=1)
    # Dividing first keeps the sum within fp16.
    shares = weights / (total.sqrt() if mode == "mean_sqrt_len_tokens" else total)
    return (shares[:, None] @ rows)[:, 0]


class _Normalize(torch.nn.Module):
    def forward(self, vectors: Tensor) -> Tensor:
        return F.normalize(vectors, dim=-1)


def _dense(checkpoint: Checkpoint, folder: PurePosixPath) -> torch.nn.Module:
    settings = checkpoint.settings(str(folder / "config.json")) or {}
    file = checkpoint.file(str(folder / "model.safetensors"))
    activation = settings.get("activation_function", "Tanh").rpartition(".")[2]
    if file is None or activation not in {"Identity", "Tanh", "ReLU", "GELU", "Sigmoid"}:
        raise checkpoint.error(
            f"its layer {folder} has no model.safetensors, or no known activation"
        )
    weights = {key.removeprefix("linear."): own for key, own in load_file(file).items()}
    outputs, inputs = weights["weight"].shape
    layer = torch.nn.Linear(inputs, outputs, bias="bias" in weights)
    layer.load_state_dict(weights)
    return torch.nn.Sequential(layer, getattr(torch.nn, activation)())


class Embedder(TextHead):
    """Gives one vector, by the steps that the checkpoint's modules.json lists."""

    task = "sentence embeddings"
    loader = transformers.AutoModel

    def __init__(self, checkpoint: Checkpoint, tokenizer: Any) -> None:
        modes, steps = [], []
        for entry in checkpoint.settings("modules.json"):
            kind, folder = entry["type"].rpartition(".")[2], PurePosixPath(entry["path"])
            if kind == "Pooling":
                modes = _pooling_modes(checkpoint.settings(str(folder / "config.json")) or {})
            elif kind in {"Dense", "Normalize"}:
                steps.append(_dense(checkpoint, folder) if kind == "Dense" else _Normalize())
            elif kind != "Transformer":
                raise checkpoint.error(
                    f"its modules.json has a {kind}, for which there is no recipe"
                )
        if not modes or not set(modes) <= set(_POOLINGS):
            raise checkpoint.error("its modules.json leads to no known way of pooling")
        super().__init__(checkpoint, tokenizer)
        self._modes, self._separator = modes, None
        self.after_pooling = torch.nn.Sequential(*steps)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Any:
        """Run the model."""
        rows = self._encode(input_ids, attention_mask).last_hidden_state
        pooled = [_pooled(mode, rows, attention_mask.float()) for mode in self._modes]
        return {"embedding": self.after_pooling(torch.cat(pooled, -1))}

    def compare(self, ours: list[Tensor], right: list[Tensor], masks: list[Tensor]) -> Measured:
        """Compare the vectors, and the similarities between texts that they give."""
        given, wanted = F.normalize(torch.cat(ours)), F.normalize(torch.cat(right))
        cosine = float((given * wanted).sum(1).min())
        change = float((given @ given.T - wanted @ wanted.T).abs().max())
        return (
            {"least_cosine": cosine, "largest_similarity_change": change},
            f"A cosine with PyTorch's vector of at least {cosine:.5f}; the similarity of two texts "
            f"moves by {change:.2g} at most",
        )

    def metadata(self) -> dict[str, str]:
        """Return nothing, since a vector has no labels."""
        return {}


def _pooling_modes(settings: dict[str, Any]) -> list[str]:
    named = settings.get("pooling_mode") or [
        m for m, flag in _POOLINGS.items() if settings.get(flag)
    ]
    return [named] if isinstance(named, str) else list(named)


def text_head_for(checkpoint: Checkpoint) -> type[TextHead] | None:
    """Return the kind of text encoder that the checkpoint is, if any."""
    if checkpoint.architecture.endswith("ForSequenceClassification"):
        hears = type(checkpoint.config) in transformers.FEATURE_EXTRACTOR_MAPPING
        return None if hears else TextClassifier
    if checkpoint.architecture.endswith("ForTokenClassification"):
        return TokenClassifier
    return Embedder if checkpoint.settings("modules.json") else None
