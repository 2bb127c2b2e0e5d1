"""`aneroid chat`: talk to an exported language model, as Aneroid runs it on this machine."""

import sys
from collections.abc import Iterator
from datetime import date
from pathlib import Path

from aneroid import _command
from aneroid._checking import PathName
from aneroid._core import Error
from aneroid._generating import Generator, tokens_of
from aneroid._libraries import export_libraries, failing_as
from aneroid.export._files import tokenizer_folder
from aneroid.export._report import printable


class Chat:
    """A conversation with a .pte, whose tokenizer lies beside it as `export` left it."""

    def __init__(self, model: PathName, *, system: str = "", temperature: float = 0) -> None:
        if not temperature >= 0:
            raise Error(f"--temperature must be 0 or more, not {temperature}")
        self._generator = Generator(model)
        folder = tokenizer_folder(Path(model))
        if not (folder / "tokenizer.json").is_file():
            raise Error(f"{folder}: it has no tokenizer.json; keep that folder beside the model")
        with export_libraries(), failing_as(folder, "it cannot be loaded"):
            import transformers

            self._tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
        self._temperature = temperature
        #: The conversation so far.
        self.messages = [{"role": "system", "content": system}] if system else []

    def reply(self, text: str, max_tokens: int = 256) -> Iterator[str]:
        """Yield the answer to `text` piece by piece."""
        self.messages.append({"role": "user", "content": text})
        prompt = tokens_of(self._tokenizer, self.messages, date.today())
        answer = {"role": "assistant", "content": ""}
        self.messages.append(answer)
        tokens = []
        for token in self._generator.reply(prompt, max_tokens, self._temperature):
            tokens.append(token)
            # A character may take several tokens, and shows as this one until it is whole.
            whole = self._tokenizer.decode(tokens, skip_special_tokens=True).rstrip("\ufffd")
            piece, answer["content"] = whole[len(answer["content"]) :], whole
            yield piece


def _prompts() -> Iterator[str]:
    while True:
        try:
            line = input("> " if sys.stdin.isatty() else "")
        except EOFError:
            return
        if line.strip():
            yield line


def _main() -> int:
    parser = _command.Parser(
        "chat",
        "Talk to a language model from `aneroid export`. Each line is a turn; Ctrl-D ends.",
        ["model.pte", 'model.pte --system "Answer in French." --temperature 0.7'],
    )
    parser.add_argument("model", metavar="MODEL", help="the .pte")
    parser.add_argument("--system", metavar="TEXT", default="", help="the system prompt")
    parser.add_argument("--temperature", metavar="T", type=float, default=0, help="0 is greedy (0)")
    parser.add_argument("--max-tokens", metavar="N", type=int, default=256, help="a reply's (256)")
    given = parser.parse_args()
    chat = Chat(given.model, system=given.system, temperature=given.temperature)
    for prompt in _prompts():
        for piece in chat.reply(prompt, given.max_tokens):
            print(printable(piece), end="", flush=True)
        print()
    return 0


if __name__ == "__main__":
    _command.run(_main)
