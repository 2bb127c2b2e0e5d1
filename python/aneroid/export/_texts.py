"""Text to calibrate on and to judge on: the user's, or the package's own."""

import json
import re
import tomllib
from collections.abc import Iterator, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from aneroid._checking import PathName
from aneroid._core import Error
from aneroid.export._files import files_in

#: Messages by turns, each with a `role` and a `content`.
Conversation = list[dict[str, str]]

_SUFFIXES = frozenset({".txt", ".md", ".jsonl"})
_PASSAGE_CHARACTERS = 900
#: More than is ever used is read, so that the examples come from all over a text.
_MOST_BYTES = 1 << 28
_HELD_OUT_EVERY = 8


def conversations(inputs: Sequence[PathName]) -> list[Conversation]:
    """Return those in .jsonl files, and passages of other text as a prompt and its continuation."""
    if not inputs:
        text = resources.files(__package__).joinpath("conversations.toml").read_text("utf-8")
        return [_by_turns(*entry["turns"]) for entry in tomllib.loads(text)["conversation"]]
    found: list[Conversation] = []
    for file in files_in(inputs, _SUFFIXES):
        text = read_text(file)
        found += _records(file, text) if file.suffix.lower() == ".jsonl" else _passages(text)
    return found


def lines(inputs: Sequence[PathName]) -> list[str]:
    """Return each line of a text, and each record of a .jsonl, as an example of its own."""
    if not inputs:
        turns = [message["content"] for messages in conversations([]) for message in messages]
        return [part for turn in turns for part in turn.split("\n\n")]
    found: list[str] = []
    for file in files_in(inputs, _SUFFIXES):
        if file.suffix.lower() == ".jsonl":
            records = _records(file, read_text(file))
            found += [" ".join(message["content"] for message in own) for own in records]
        else:
            found += [line.strip() for line in read_text(file).split("\n") if line.strip()]
    return found


def split_off(examples: list[Any]) -> tuple[list[Any], list[Any]]:
    """Return the examples to calibrate on, and one in eight of them to judge on."""
    if len(examples) < 2:
        raise Error("--inputs: there is too little to calibrate on some and judge on the rest")
    held = set(range(len(examples) - 1, 0, -_HELD_OUT_EVERY))
    rest = [example for i, example in enumerate(examples) if i not in held]
    return rest, [examples[i] for i in sorted(held)]


def read_text(file: Path) -> str:
    """Return a file's text. Raises `Error` unless it is UTF-8, and has some."""
    try:
        if file.stat().st_size > _MOST_BYTES:
            raise Error(f"{file}: it is over {_MOST_BYTES >> 20} MiB; a sample of it is enough")
        text = file.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Error(f"{file}: it is not UTF-8 text, at byte {error.start}") from None
    except OSError as error:
        raise Error(f"{file}: {error.strerror}") from None
    if not text.strip() or "\0" in text:
        raise Error(f"{file}: it is not UTF-8 text" if text.strip() else f"{file}: it has no text")
    return text


def _by_turns(*turns: str) -> Conversation:
    roles = ("user", "assistant")
    return [{"role": roles[i % 2], "content": turn} for i, turn in enumerate(turns)]


def _passages(text: str) -> Iterator[Conversation]:
    # Whole words, where the script has spaces.
    for passage in re.findall(rf"\S.{{0,{_PASSAGE_CHARACTERS}}}\S{{0,30}}", text, re.DOTALL):
        cut = re.compile(r"\S{0,30}").match(passage, len(passage) // 4)
        at = cut.end() if cut else 0
        yield _by_turns(passage[:at], passage[at:].strip())


def _records(file: Path, text: str) -> Iterator[Conversation]:
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except json.JSONDecodeError as error:
            raise Error(f"{file}:{number}: it is not JSON: {error.msg}") from None
        match record:
            case {"text": str(passage)}:
                yield from _passages(passage)
            case {"messages": [_, *_] as messages} if all(map(_is_message, messages)):
                yield messages
            case _:
                raise Error(
                    f"{file}:{number}: it has no `text`, nor `messages` that each have a `role` "
                    "and a `content`"
                )


def _is_message(message: object) -> bool:
    keys = ("role", "content")
    return isinstance(message, dict) and all(isinstance(message.get(key), str) for key in keys)
