"""The terms on which `export` and `chat` use PyTorch and `transformers`."""

import contextlib
import logging
import sys
import warnings
from collections.abc import Iterator
from importlib.util import find_spec

from aneroid._core import Error


def require_packages(**packages: str) -> None:
    """Raise `Error` unless each module can be imported. The values are what pip calls them."""
    if missing := [package for module, package in packages.items() if not find_spec(module)]:
        raise Error(f"this needs the extra `export`; run: pip install {' '.join(missing)}")


@contextlib.contextmanager
def export_libraries() -> Iterator[None]:
    """Keep their advice, which is for people who train or serve, out of the report.

    Raises `Error`, which says what to install, if any is missing.
    """
    require_packages(torch="torch", transformers="transformers", jinja2="jinja2", PIL="pillow")
    with contextlib.ExitStack() as stack:
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.WARNING)
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        import torch
        import transformers

        if transformers.logging.is_progress_bar_enabled() and not sys.stderr.isatty():
            transformers.logging.disable_progress_bar()
            stack.callback(transformers.logging.enable_progress_bar)
        with torch.no_grad():
            yield


@contextlib.contextmanager
def failing_as(subject: object, clause: str) -> Iterator[None]:
    """Turn whatever a library raises into an `Error` that names `subject` and keeps the cause."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        cause = next(iter(str(error).strip().splitlines()), type(error).__name__)
        raise Error(f"{subject}: {clause}: {cause}") from error
