"""Answers the requests of src/host/core_ai.cpp: a line of JSON each way, on standard input."""

import importlib.metadata
import json
import signal
import socket
import sys
import tempfile
from pathlib import Path
from typing import Any

from aneroid._core import Error

TESTED_VERSION = "1.0.0b3"


def _require_wheel() -> None:
    try:
        import coreai.authoring  # noqa: F401
    except ImportError as error:
        raise Error(
            f"a .aimodel needs Apple's Core AI wheel, which {sys.executable} cannot import "
            f"({error}); run: pip install coreai-core=={TESTED_VERSION}"
        ) from error


class _Server:
    def answer(self, request: dict[str, Any]) -> dict[str, Any]:
        _require_wheel()
        from aneroid.core_ai import _runtime, _writer

        match request["do"]:
            case "start":
                # Apple's runtime keeps a compiled copy there, which a killed process would leave.
                tempfile.tempdir = request["folder"]
            case "write":
                paths = (Path(request[key]) for key in ("package", "folder", "asset"))
                _writer.write(*paths, has_wide_sums=request["has_wide_sums"])
            case "open":
                self._model = _runtime.Model(Path(request["asset"]), request["function"])
                return self._model.described()
            case "run":
                folder = Path(request["folder"])
                self._model.run(folder / "inputs.npz", folder / "outputs.npz")
        return {}


def _message(error: Exception) -> str:
    if isinstance(error, Error):
        return str(error)
    version = importlib.metadata.version("coreai-core")
    note = "" if version == TESTED_VERSION else f" (Aneroid is tested with {TESTED_VERSION})"
    # Apple's compiler starts with a page on the place of the op, and ends with the cause.
    cause = " ".join(str(error).rpartition(">: ")[2].split())[:400]
    return f"Core AI {version}{note} refuses it: {cause}"


def main() -> None:
    """Serve until the other end closes."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    server = _Server()
    with socket.socket(fileno=0).makefile("rw", encoding="utf-8") as channel:
        for line in channel:
            try:
                reply = server.answer(json.loads(line))
            except Exception as error:
                reply = {"error": _message(error)}
            print(json.dumps(reply), file=channel, flush=True)


main()
