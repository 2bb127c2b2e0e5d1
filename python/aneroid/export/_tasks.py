"""Finds what a checkpoint is for, and exports it as that."""

from transformers.models.auto import modeling_auto as auto

from aneroid.export import _vision_heads
from aneroid.export._checkpoint import Checkpoint
from aneroid.export._language import export_language_model
from aneroid.export._report import ExportReport
from aneroid.export._request import Request
from aneroid.export._speech import export_whisper
from aneroid.export._text import export_text_encoder
from aneroid.export._text_heads import text_head_for
from aneroid.export._vision import export_vision_model


def export_checkpoint(request: Request) -> ExportReport:
    """Do all that `request` asks."""
    checkpoint = Checkpoint(request)
    name = checkpoint.architecture
    if name == "WhisperForConditionalGeneration":
        return export_whisper(checkpoint, request)
    if text_head := text_head_for(checkpoint):
        return export_text_encoder(checkpoint, request, text_head)
    if name.endswith("ForCausalLM") or name in auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.values():
        return export_language_model(checkpoint, request)
    if vision_head := _vision_heads.head_for(checkpoint):
        return export_vision_model(checkpoint, request, vision_head)
    raise checkpoint.error(
        f"there is no recipe for a {name}. Wrap it in a module, and give that to "
        "`aneroid.compile`, or its .pt2 to `aneroid compile`"
    )
