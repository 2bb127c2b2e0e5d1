"""Compile a language model to a .pte with prefill and decode methods, and generate text from it.

    pip install transformers
    python examples/language_model/generate.py --prompt "Why is the sky blue?"

The text is computed by Aneroid's runtime on this machine, in the model's own fp16.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import torch
import transformers
from decoder import MASKED, Decoder
from torch import Tensor

import aneroid

LEAST_AGREEMENT = 0.98


class Conversation:
    """Feeds tokens to a compiled model, and keeps its caches."""

    def __init__(self, decoder: Decoder, context: int) -> None:
        self.cos, self.sin = (table.half() for table in decoder.rotations(context))
        self.caches = [cache.half() for cache in decoder.empty_caches(context)]
        self.context, self.position = context, 0

    def arguments(self, tokens: list[int]) -> tuple[Tensor, ...]:
        """Return what a method takes for the next tokens."""
        count, start = len(tokens), self.position
        if start + count > self.context:
            raise ValueError(f"the context of {self.context} tokens is full")
        mask = torch.full((count, self.context + count), MASKED, dtype=torch.half)
        mask[:, :start] = 0
        mask[:, self.context :] = mask[:, self.context :].triu(1)
        rows = slice(start, start + count)
        return (
            torch.tensor([tokens], dtype=torch.int32),
            self.cos[rows],
            self.sin[rows],
            mask,
            *self.caches,
        )

    def feed(self, method: aneroid.Session, tokens: list[int]) -> Any:
        """Return the logits after each token."""
        logits, *updates = method(*self.arguments(tokens))
        for cache, update in zip(self.caches, updates, strict=True):
            rows = slice(self.position, self.position + len(tokens))
            (cache[:, :, rows] if cache.dim() == 4 else cache).copy_(torch.from_numpy(update))
        self.position += len(tokens)
        return logits[0]


def compile_model(decoder: Decoder, options: argparse.Namespace) -> None:
    """Write the .pte, whose inputs and outputs are fp16 so that nothing is converted on a call."""
    blank = Conversation(decoder, options.context)
    lengths = {"prefill": options.tokens_per_call, "decode": 1}
    with torch.no_grad():
        programs = {
            name: torch.export.export(decoder, blank.arguments([0] * length))
            for name, length in lengths.items()
        }
    print(aneroid.compile(programs, None, options.output, weights=options.weights))


def generate(decoder: Decoder, tokenizer: Any, options: argparse.Namespace) -> list[int]:
    """Print the greedy continuation of the prompt, and return the prompt with it."""
    text = options.prompt
    if tokenizer.chat_template:
        turn = [{"role": "user", "content": text}]
        text = tokenizer.apply_chat_template(turn, tokenize=False, add_generation_prompt=True)
    tokens = list(tokenizer(text, add_special_tokens=not tokenizer.chat_template)["input_ids"])
    prefill, decode = (aneroid.Session(options.output, method=m) for m in ("prefill", "decode"))
    conversation, chunk, start = (
        Conversation(decoder, options.context),
        options.tokens_per_call,
        len(tokens),
    )
    while len(tokens) < min(start + options.new_tokens, options.context):
        waiting = tokens[conversation.position :]
        is_chunk = len(waiting) >= chunk
        logits = conversation.feed(
            prefill if is_chunk else decode, waiting[: chunk if is_chunk else 1]
        )
        if conversation.position == len(tokens):
            tokens.append(int(logits[-1].argmax()))
            if tokens[-1] == tokenizer.eos_token_id:
                break
    print(tokenizer.decode(tokens[start:], skip_special_tokens=True))
    return tokens


def agreement(
    model: Any, decoder: Decoder, tokens: list[int], options: argparse.Namespace
) -> float:
    """Return the share of steps at which the top token is PyTorch's, both being fed one text."""
    count = options.compare
    with torch.no_grad():
        text = torch.tensor([tokens[:count]])
        if (missing := count - text.shape[1]) > 0:
            torch.manual_seed(0)
            text = model.generate(
                text, min_new_tokens=missing, max_new_tokens=missing, do_sample=True
            )
        expected = model(text).logits[0].argmax(-1).tolist()
    conversation, decode = (
        Conversation(decoder, options.context),
        aneroid.Session(options.output, method="decode"),
    )
    given = [int(conversation.feed(decode, [token])[0].argmax()) for token in text[0].tolist()]
    matches = sum(a == b for a, b in zip(given, expected, strict=True))
    print(f"The top token is PyTorch's (fp32) at {matches} of {count} teacher-forced steps.")
    return float(matches / count)


def main() -> int:
    """Compile, check, generate, and compare if asked."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a name or a folder"
    )
    parser.add_argument("--tokens-per-call", type=int, default=32)
    parser.add_argument("--context", type=int, default=256)
    parser.add_argument("--weights", default="", help="as for `aneroid compile`; fp16 by default")
    parser.add_argument("--output", type=Path, default=Path("language_model.pte"))
    parser.add_argument("--prompt", default="Why is the sky blue?")
    parser.add_argument("--new-tokens", type=int, default=64)
    parser.add_argument("--compare", type=int, default=0, metavar="STEPS", help="with PyTorch")
    options = parser.parse_args()

    def load(dtype: torch.dtype) -> Any:
        return transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=dtype).eval()

    decoder = Decoder(load(torch.half))
    compile_model(decoder, options)
    tokens = generate(decoder, transformers.AutoTokenizer.from_pretrained(options.model), options)
    is_close = (
        not options.compare
        or agreement(load(torch.float), decoder, tokens, options) >= LEAST_AGREEMENT
    )
    return 0 if is_close and aneroid.check(options.output, fail_on="warning").ok else 1


if __name__ == "__main__":
    sys.exit(main())
