"""The files that an export reads its examples from, and those that it writes beside the model."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence, Set
from pathlib import Path
from typing import Any

from aneroid._checking import PathName
from aneroid._core import Error

_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json")


def files_in(inputs: Sequence[PathName], suffixes: Set[str]) -> list[Path]:
    """Return the files that were named, and those of these kinds in the folders that were."""
    files = []
    for path in map(Path, inputs):
        if path.is_dir():
            found = sorted(f for f in path.rglob("*") if _is_example(f.relative_to(path), suffixes))
            if not found:
                raise Error(f"{path}: it has no {' or '.join(sorted(suffixes))} file")
            files += found
        elif path.is_file():
            files.append(path)
        else:
            raise Error(f"{path}: there is no such file")
    return files


def _is_example(name: Path, suffixes: Set[str]) -> bool:
    # macOS leaves hidden files with the same endings beside the real ones.
    return name.suffix.lower() in suffixes and not any(part[0] == "." for part in name.parts)


def tokenizer_folder(model: Path) -> Path:
    """Return where the tokenizer of an exported model lies."""
    return model.with_suffix(".tokenizer")


def require_room_for_tokenizer(model: Path) -> None:
    """Raise `Error` if the tokenizer's files would replace anything but their like."""
    folder = tokenizer_folder(model)
    is_taken = folder.exists() and not folder.is_dir()
    if is_taken or any((folder / name).is_dir() for name in _TOKENIZER_FILES):
        raise Error(f"{folder}: it is in the way of the tokenizer's folder")


@contextlib.contextmanager
def writing_tokenizer(tokenizer: Any, model: Path) -> Iterator[list[Path]]:
    """Give the paths of the tokenizer's files, which are put there only if the block ends well."""
    folder = tokenizer_folder(model)
    with tempfile.TemporaryDirectory(prefix=".aneroid-", dir=model.parent) as staging:
        # React Native's runner looks for the chat template in the configuration.
        tokenizer.save_pretrained(staging, save_jinja_files=False)
        if not Path(staging, _TOKENIZER_FILES[0]).is_file():
            raise Error(
                f"{tokenizer.name_or_path}: its tokenizer cannot be saved as tokenizer.json"
            )
        yield [folder / name for name in _TOKENIZER_FILES]
        folder.mkdir(exist_ok=True)
        for name in _TOKENIZER_FILES:
            Path(staging, name).replace(folder / name)
