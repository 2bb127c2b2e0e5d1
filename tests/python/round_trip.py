"""Reads, writes and reads every model under some folders, and has coremltools compare protobufs.

PYTHONPATH=build/python .venv/bin/python tests/python/round_trip.py FOLDER...
"""

import collections
import json
import re
import sys
import tempfile
from pathlib import Path

from coremltools.proto import MIL_pb2, Model_pb2

import aneroid
from aneroid import _core

FOLDERS = {".mlpackage", ".mlmodelc"}
FILES = {".pte", ".mlmodel", ".mil"}


def models_under(root):
    for path in sorted(Path(root).rglob("*")):
        if path.suffix in FOLDERS | FILES and not FOLDERS & {up.suffix for up in path.parents}:
            yield path


def _clear_offsets(message):
    if isinstance(message, MIL_pb2.Value.BlobFileValue):
        message.offset = 0
    for field, value in message.ListFields():
        if field.message_type is None:
            continue
        if field.message_type.GetOptions().map_entry:
            members = value.values()
        else:
            members = [value] if hasattr(value, "ListFields") else value
        for member in members:
            if hasattr(member, "ListFields"):
                _clear_offsets(member)


def protobufs_of(path):
    """Each Core ML model in a file as coremltools parses it, without the offsets of its blobs."""
    if path.suffix == ".pte":
        with tempfile.TemporaryDirectory() as scratch:
            has_models = aneroid.inspect(path).op_counts
            folders = aneroid.extract(path, Path(scratch, "models")) if has_models else []
            packages = [found for folder in folders for found in folder.rglob("*.mlpackage")]
            return [message for package in packages for message in protobufs_of(package)]
    if path.suffix == ".mlpackage":
        manifest = json.loads((path / "Manifest.json").read_text())
        path = path / "Data" / manifest["itemInfoEntries"][manifest["rootModelIdentifier"]]["path"]
    elif path.suffix != ".mlmodel":
        return []
    message = Model_pb2.Model.FromString(path.read_bytes())
    _clear_offsets(message)
    return [message]


def require_round_trip(path, folder):
    """Returns how many protobufs coremltools compared."""
    model = _core.open_model(path, [])
    written = folder / ("out.pte" if path.suffix == ".pte" else "out.mlpackage")
    _core.write_afresh(model, written)
    difference = _core.first_difference(model, _core.open_model(written, []))
    assert not difference, difference
    originals = protobufs_of(path)
    assert not originals or originals == protobufs_of(written), "coremltools sees a difference"
    return len(originals)


def statements_of(path):
    """The ops that compute, as MIL text, with their arguments in one order."""
    lines = re.findall(
        r"^\s*(.*? = (?!const\()\w+)\((.*?)\)\[", aneroid.mil_text(path), re.MULTILINE
    )
    return [(head, sorted(re.split(r", (?=\w+ = )", arguments))) for head, arguments in lines]


def main(roots):
    counts = collections.Counter()
    for path in (path for root in roots for path in models_under(root)):
        try:
            with tempfile.TemporaryDirectory() as scratch:
                counts["protobufs equal"] += require_round_trip(path, Path(scratch))
            counts["models equal"] += 1
            twin = path.with_suffix(".mlmodelc")
            if path.suffix == ".mlpackage" and twin.exists():
                assert statements_of(path) == statements_of(twin), "its compiled twin differs"
                counts["twins equal"] += 1
        except aneroid.Error as error:
            counts["refused"] += 1
            print(f"refused {error}")
        except AssertionError as error:
            counts["different"] += 1
            print(f"different {path}: {error}")
    print(dict(counts))
    return 1 if counts["different"] or not counts["models equal"] else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
