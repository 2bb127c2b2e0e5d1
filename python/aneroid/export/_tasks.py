"""Finds what a checkpoint is for, and exports it as that."""

from transformers.models.auto import modeling_auto as auto

from aneroid.export._checkpoint import Checkpoint
from aneroid.export._language import export_language_model
from aneroid.export._report import ExportReport
from aneroid.export._request import Request


def export_checkpoint(request: Request) -> ExportReport:
    """Do all that `request` asks."""
    checkpoint = Checkpoint(request)
    if _generates_text(checkpoint):
        return export_language_model(checkpoint, request)
    raise checkpoint.error(
        f"there is no recipe for a {checkpoint.architecture}. Wrap it in a module, and give "
        "that to `aneroid.compile`, or its .pt2 to `aneroid compile`"
    )


def _generates_text(checkpoint: Checkpoint) -> bool:
    name = checkpoint.architecture
    return name.endswith("ForCausalLM") or name in auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.values()
