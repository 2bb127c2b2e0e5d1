"""`aneroid export`, which is also `python -m aneroid.export`."""

import argparse
import json
import re
import sys

from aneroid import Error, Mismatch, _command
from aneroid.export import export


def _lengths(argument: str) -> list[int]:
    if not re.fullmatch(r"\s*\d+(\s*,\s*\d+)*\s*", argument):
        raise argparse.ArgumentTypeError(f"write numbers, as in 32,64,128, not `{argument}`")
    return [int(part) for part in argument.split(",")]


def _size(argument: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"(\d+)(?:x(\d+))?", argument.lower())):
        raise argparse.ArgumentTypeError(
            f"write a height and a width, as in 480x640, not `{argument}`"
        )
    return int(found[1]), int(found[2] or found[1])


def _parser() -> _command.Parser:
    parser = _command.Parser(
        "export",
        "Export a Hugging Face checkpoint as an app wants it, and judge it against PyTorch.",
        [
            "HuggingFaceTB/SmolLM2-135M-Instruct -o model.pte --context 1024 --bits 6",
            "microsoft/resnet-50 -o ResNet.mlpackage --bits 6 --inputs photos",
            "sentence-transformers/all-MiniLM-L6-v2 -o embedder.pte --lengths 32,128",
            "openai/whisper-tiny -o whisper.pte --inputs speech.wav",
        ],
    )
    add = parser.add_argument
    add("model", metavar="MODEL", help="a name on the hub, or a folder")
    add("-o", "--output", metavar="OUT", required=True, help="a .pte, .mlpackage or .aimodel")
    add("--inputs", metavar="FILE", nargs="+", help="text, photos or audio, or folders of them")
    add("--bits", metavar="B", type=float, help="compress the file to this for each parameter")
    add("--weights", metavar="SCHEME", help="or one scheme: int8, palette6 and the like")
    add("--layer", metavar="PATH=SCHEME", action="append", help="a module's own scheme")
    add("--precision", choices=["fp16", "fp32"], help="of floats (fp16)")
    add("--tolerance", metavar="T", type=float, help="judge by a share of the largest value")
    add("--device", metavar="NAME", help="to forecast for, such as iphone15pro (a17pro)")
    add("--os", metavar="NAME", help="the oldest to run on (ios18)")
    add("--revision", help="a branch, tag or commit on the hub")
    add("--trust-remote-code", action="store_true", help="run the checkpoint's own Python")
    add("--format", choices=["text", "json"], default="text", help="the form of the report")
    add = parser.add_argument_group("language models").add_argument
    add("--context", metavar="N", type=int, help="how many tokens it remembers (1024)")
    add("--tokens-per-call", metavar="N", type=int, help="of a prompt; 1 replies fastest (32)")
    add("--cache", choices=["buffers", "state"], help="the .pte's, or Core ML's own (buffers)")
    add = parser.add_argument_group("text encoders").add_argument
    add(
        "--lengths", metavar="N,N", type=_lengths, help="the numbers of tokens it takes (32,64,128)"
    )
    add = parser.add_argument_group("vision").add_argument
    add("--size", metavar="HxW", type=_size, help="the image's (the processor's, for a square)")
    return parser


def _layer(argument: str) -> tuple[str, str]:
    path, sign, scheme = argument.rpartition("=")
    if not sign:
        raise Error(f"--layer takes a module and a scheme, as in lm_head=fp16, not `{argument}`")
    return path, scheme


def _main() -> int:
    options = vars(_parser().parse_args())
    is_json = options.pop("format") == "json"
    options["layers"] = dict(map(_layer, options.pop("layer", [])))
    try:
        report = export(**options)
    except Mismatch as mismatch:
        sys.stdout.write(json.dumps(mismatch.report.data) + "\n" if is_json else str(mismatch))
        return 1
    sys.stdout.write(json.dumps(report.data, indent=2) + "\n" if is_json else str(report))
    return 0


if __name__ == "__main__":
    _command.run(_main)
