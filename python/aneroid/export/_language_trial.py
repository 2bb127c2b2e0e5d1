"""The tokens that a language model is calibrated on, and the calls that it is judged on."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import numpy as np
import torch
from torch import Tensor

from aneroid._generating import tokens_of
from aneroid._running import Session
from aneroid.export._sources import spread
from aneroid.export._step import Layout
from aneroid.export._texts import Conversation

#: Some chat templates state the date, and equal commands are to give equal files.
DAY = date(2026, 1, 1)
_WINDOW = 256
_MOST_WINDOWS = 32
#: The verdict makes each call several times, so a larger model gets fewer.
_FEWEST_CALLS, _MOST_CALLS, _PARAMETERS_OF_ALL_CALLS = 24, 96, 3e10


def _joined(tokenizer: Any, conversations: list[Conversation]) -> list[int]:
    # Tokenising all of a large corpus would only waste time.
    some = spread(conversations, 8 * _MOST_WINDOWS)
    return [token for messages in some for token in tokens_of(tokenizer, messages, DAY)]


def windows(tokenizer: Any, conversations: list[Conversation], context: int) -> list[Tensor]:
    """Return runs of tokens of one length. Each opens as a conversation does."""
    first, *rest = _joined(tokenizer, conversations)
    length = min(_WINDOW - 1, context - 1, len(rest))
    starts = spread(range(0, len(rest) - length + 1, max(length, 1)), _MOST_WINDOWS)
    return [torch.tensor([[first, *rest[start : start + length]]]) for start in starts]


def _spans(sizes: Iterable[int], length: int) -> Iterator[tuple[int, int]]:
    ends = itertools.accumulate(sizes)
    return itertools.pairwise([0, *itertools.takewhile(lambda end: end <= length, ends)])


@dataclass
class Calls:
    """Successive calls of `forward`, with PyTorch's logits and the token that really came next."""

    inputs: list[tuple[Tensor, Tensor]] = field(default_factory=list)
    logits: list[Tensor] = field(default_factory=list)
    following: list[int] = field(default_factory=list)

    def add_text(self, model: Any, tokens: list[int], sizes: Iterable[int]) -> None:
        """Add a text from position 0, in calls of these sizes, as far as it goes."""
        spans = list(_spans(sizes, len(tokens) - 1))
        if spans:
            text = torch.tensor([tokens[: spans[-1][1]]])
            logits = model(input_ids=text, use_cache=False).logits[0]
            self.inputs += [(text[:, start:end], torch.tensor([start])) for start, end in spans]
            self.logits += [logits[None, end - 1].clone() for _, end in spans]
            self.following += [tokens[end] for _, end in spans]

    def measure(self, session: Session) -> dict[str, float]:
        """Return how far the predictions of `session` are from PyTorch's."""
        right = torch.cat(self.logits).log_softmax(-1)
        given = np.concatenate([session(*call)[0] for call in self.inputs])
        ours = torch.from_numpy(given).float()[:, : right.shape[1]].log_softmax(-1)
        following = torch.tensor(self.following)
        return {
            "predictions": len(right),
            "kl": float((right.exp() * (right - ours)).sum(-1).mean()),
            "same_top_token": float((ours.argmax(-1) == right.argmax(-1)).float().mean()),
            "perplexity": float(torch.nn.functional.nll_loss(ours, following).exp()),
            "pytorch_perplexity": float(torch.nn.functional.nll_loss(right, following).exp()),
        }


def calls(model: Any, tokenizer: Any, conversations: list[Conversation], layout: Layout) -> Calls:
    """Return long texts in whole calls and lone tokens, and then a short one in padded calls."""
    result = Calls()
    affordable = int(_PARAMETERS_OF_ALL_CALLS / model.num_parameters())
    total = min(max(affordable, _FEWEST_CALLS), _MOST_CALLS)

    def add(texts: list[Conversation], first: int, count: int) -> None:
        tokens = _joined(tokenizer, texts)[: layout.context + 1]
        sizes = itertools.cycle([min(first, max(len(tokens) - 1, 1)), 1, 1])
        result.add_text(model, tokens, itertools.islice(sizes, count))

    for start in spread(range(len(conversations)), 4):
        if missing := total - total // 8 - len(result.inputs):
            add(conversations[start:], layout.width, missing)
    add(conversations[::-1], layout.width // 3 + 1, total // 8)
    return result
