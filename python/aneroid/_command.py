"""What the commands that are written in Python share: errors, exit codes and progress."""

import argparse
import contextlib
import signal
import sys
from collections.abc import Callable, Iterator
from typing import NoReturn

from aneroid import _core


class Parser(argparse.ArgumentParser):
    """Reports bad usage as any other bad input."""

    def __init__(self, command: str, summary: str, examples: list[str]) -> None:
        super().__init__(
            prog=f"aneroid {command}",
            description=summary,
            epilog="\n".join(["Examples:", *(f"  aneroid {command} {line}" for line in examples)]),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )

    def error(self, message: str) -> NoReturn:
        """Raise `Error`."""
        raise _core.Error(message)


def run(main: Callable[[], int]) -> NoReturn:
    """Exit with what `main` returns, or as the command does on bad input and Ctrl-C."""
    # So that files in the making are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main())
    except _core.Error as error:
        print(f"aneroid: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


@contextlib.contextmanager
def status(activity: str) -> Iterator[None]:
    """Show `activity`, and how long it has taken, if standard error is a terminal."""
    line = _core.Status()
    line.show(activity)
    try:
        yield
    finally:
        line.close()
