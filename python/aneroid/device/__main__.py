"""Run a model under this Mac's Core ML; or with --record, every form that the compiler emits."""

import argparse
import sys
from collections.abc import Sequence

from aneroid import Error, device
from aneroid.device._mac import UNITS


def _progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def main(words: Sequence[str] | None = None) -> int:
    """Return 0 if all agree, 1 if not, and 2 for bad input."""
    parser = argparse.ArgumentParser("python -m aneroid.device", description=__doc__)
    task = parser.add_mutually_exclusive_group(required=True)
    task.add_argument("model", nargs="?", help="a .pte or a Core ML model")
    task.add_argument("--record", metavar="FILE.jsonl", help="where to write the forms' results")
    parser.add_argument("--inputs", nargs="+", metavar="IN.npz", help="steps (generated ones)")
    parser.add_argument("--method", default="", help="the method that the inputs are for")
    parser.add_argument("--units", default=",".join(UNITS), help="(%(default)s)")
    parser.add_argument("--only", nargs="+", default=(), metavar="FORM", help="(all forms)")
    given = parser.parse_args(words)
    common = {"units": given.units, "progress": _progress}
    try:
        if given.record:
            reports = device.record_forms(given.record, only=given.only, **common)
        else:
            reports = [device.verify(given.model, given.inputs, method=given.method, **common)]
    except Error as error:
        print(f"aneroid: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    print(*reports, sep="\n")
    return 0 if all(reports) else 1


if __name__ == "__main__":
    sys.exit(main())
