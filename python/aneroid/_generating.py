"""Generates text from an exported language model, calling it as ExecuTorch's runner does."""

from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aneroid._checking import PathName
from aneroid._core import Error
from aneroid._running import Numerics, Session, run


def tokens_of(tokenizer: Any, messages: Sequence[dict[str, str]], day: date) -> list[int]:
    """Return a conversation's tokens, ready for a reply if the user spoke last."""
    if not tokenizer.chat_template:
        return list(tokenizer("\n".join(message["content"] for message in messages)).input_ids)
    text = tokenizer.apply_chat_template(
        list(messages),
        tokenize=False,
        add_generation_prompt=messages[-1]["role"] == "user",
        strftime_now=day.strftime,
    )
    return list(tokenizer(text, add_special_tokens=False).input_ids)


class Generator:
    """A model, and the tokens that its caches have seen."""

    def __init__(self, model: PathName, numerics: Numerics = "declared", device: str = "") -> None:
        self.session = Session(model, numerics=numerics, device=device)
        try:
            self._width = int(run(model, (), method="get_max_seq_len")[0])
            self._ends = {int(token) for token in run(model, (), method="get_eos_ids")}
            is_dynamic = run(model, (), method="enable_dynamic_shape")[0]
        except Error:
            raise Error(f"{model}: it is not a language model from `aneroid export`") from None
        self._width = self._width if is_dynamic else 1
        self._seen: list[int] = []

    def _logits_after(self, tokens: list[int]) -> NDArray[Any]:
        # A ring cannot be wound back, so any other text starts afresh.
        if len(tokens) <= len(self._seen) or tokens[: len(self._seen)] != self._seen:
            self._seen = []
        for start in range(len(self._seen), len(tokens), self._width):
            chunk = tokens[start : start + self._width]
            logits = self.session(np.array([chunk]), np.array([start]))[0]
            self._seen += chunk
        return logits.reshape(-1).astype(np.float32)

    def reply(self, prompt: list[int], most: int, temperature: float = 0) -> Iterator[int]:
        """Yield the tokens that follow `prompt`, up to one that ends the turn."""
        tokens, random = list(prompt), np.random.default_rng()
        for _ in range(most):
            logits = self._logits_after(tokens)
            tokens.append(int(np.argmax(logits + temperature * random.gumbel(size=len(logits)))))
            if tokens[-1] in self._ends:
                return
            yield tokens[-1]
