"""Exports Hugging Face checkpoints as apps want them. It needs the extra `export`."""

from typing import Any

from aneroid._checking import PathName
from aneroid._libraries import export_libraries, failing_as
from aneroid.export._report import ExportReport
from aneroid.export._request import Request

__all__ = ["ExportReport", "export"]


def export(model: PathName, output: PathName, **options: Any) -> ExportReport:
    """Export the checkpoint `model`, a name on the hub or a folder, and judge it against PyTorch.

    The options are the command's, as keywords. Raises `aneroid.Mismatch`, with nothing written, if
    the result disagrees.
    """
    request = Request(model, output, **options)
    with export_libraries():
        # As when torchvision was built for another PyTorch.
        with failing_as("transformers", "it cannot be imported"):
            from aneroid.export._tasks import export_checkpoint

        return export_checkpoint(request)
