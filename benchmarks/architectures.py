"""27 architectures of `transformers`, at their real widths and input sizes.

Each is cut to about two layers and 2048 tokens, and has random weights. That keeps every kind of
op and every extent, which is what placement and the forecast depend on.
"""

from typing import Any

import torch
import transformers

Inputs = dict[str, torch.Tensor]

WORDS = {"vocab_size": 2048}
TWO = {"num_hidden_layers": 2}
DECODER = WORDS | TWO | {"use_cache": False}
HALVES = {"encoder_layers": 2, "decoder_layers": 2}
SPECIAL = {f"{name}_token_id": 127 for name in ("pad", "bos", "eos", "decoder_start")}
TOWERS = {
    "text_config": WORDS | TWO | {"bos_token_id": 127, "eos_token_id": 127},
    "vision_config": TWO,
}
STAGES = {"depths": [2] * 4}


def tokens(length: int, rows: int = 1) -> Inputs:
    """Return token ids with their mask."""
    ids = torch.randint(3, 127, (rows, length))
    return {"input_ids": ids, "attention_mask": torch.ones_like(ids)}


def floats(**shapes: tuple[int, ...]) -> Inputs:
    """Return a batch of one for each name."""
    return {name: torch.randn(1, *shape) for name, shape in shapes.items()}


def photo(side: int) -> Inputs:
    """Return a square image."""
    return floats(pixel_values=(3, side, side))


def backbone(kind: str, *taps: int, **settings: Any) -> dict[str, Any]:
    """Return the setting for a backbone that gives the stages `taps`."""
    features = [f"stage{tap}" for tap in taps]
    config = transformers.AutoConfig.for_model(kind, out_features=features, **settings)
    return {"backbone_config": config}


def sized(width: int, inner: int, heads: int) -> dict[str, int]:
    """Return the widths of a transformer."""
    return {"hidden_size": width, "intermediate_size": inner, "num_attention_heads": heads}


PROMPT = {"decoder_input_ids": torch.randint(3, 127, (1, 8))}
TEN_SECONDS = floats(input_values=(160_000,))
CLICKS = {"input_points": torch.rand(1, 1, 2, 2), "input_labels": torch.tensor([[[1, 0]]])}
DISENTANGLED = {"relative_attention": True, "position_buckets": 256, "pos_att_type": ["p2c", "c2p"]}
DELTA_NET = {"layer_types": ["linear_attention", "full_attention"], "linear_num_value_heads": 16}
OPUS = {"d_model": 512, "encoder_ffn_dim": 2048, "decoder_ffn_dim": 2048, "use_cache": False}
DINO_SMALL = {"hidden_size": 384, "num_attention_heads": 6, "image_size": 518}

# By class: its settings, and its inputs.
ARCHITECTURES: dict[str, tuple[dict[str, Any], Inputs]] = {
    "BertModel": (DECODER, tokens(128)),
    "DebertaV2Model": (WORDS | TWO | sized(768, 3072, 12) | DISENTANGLED, tokens(128)),
    "XLNetModel": (
        WORDS | {"n_layer": 2, "d_model": 768, "d_inner": 3072, "n_head": 12},
        tokens(128),
    ),
    "T5ForConditionalGeneration": (
        WORDS | {"num_layers": 2, "use_cache": False},
        tokens(128) | PROMPT,
    ),
    "MarianMTModel": (WORDS | HALVES | OPUS | SPECIAL, tokens(128) | PROMPT),
    "MambaForCausalLM": (DECODER, tokens(64)),
    "Mamba2ForCausalLM": (
        DECODER | {"hidden_size": 768, "num_heads": 24, "n_groups": 1},
        tokens(256),
    ),
    "Qwen3_5ForCausalLM": (DECODER | sized(1024, 1024, 8) | DELTA_NET, tokens(128)),
    "MixtralForCausalLM": (
        DECODER | sized(512, 512, 8) | {"experts_implementation": "batched_mm"},
        tokens(32),
    ),
    "SwinModel": (STAGES, photo(224)),
    "MobileViTV2Model": ({}, photo(256)),
    "DetrForObjectDetection": (HALVES | backbone("resnet", 4, **STAGES), photo(640)),
    "DeformableDetrForObjectDetection": (
        HALVES | backbone("resnet", 2, 3, 4, **STAGES),
        photo(640),
    ),
    "RTDetrForObjectDetection": (
        HALVES | backbone("rt_detr_resnet", 2, 3, 4, **STAGES),
        photo(640),
    ),
    "OwlViTForObjectDetection": (TOWERS, tokens(16, 2) | photo(768)),
    "SegformerForSemanticSegmentation": ({}, photo(512)),
    "Mask2FormerForUniversalSegmentation": (
        HALVES | backbone("swin", 1, 2, 3, 4, **STAGES),
        photo(384),
    ),
    "SamModel": ({"vision_config": TWO | {"global_attn_indexes": [1]}}, photo(1024) | CLICKS),
    "DepthAnythingForDepthEstimation": (
        backbone(
            "dinov2", 1, 2, 3, 4, num_hidden_layers=4, reshape_hidden_states=False, **DINO_SMALL
        ),
        photo(518),
    ),
    "Swin2SRForImageSuperResolution": ({"depths": [2], "num_heads": [6]}, photo(256)),
    "CLIPModel": (TOWERS, tokens(77, 2) | photo(224)),
    "Wav2Vec2ForCTC": (WORDS | TWO, TEN_SECONDS),
    "WhisperForConditionalGeneration": (
        WORDS | HALVES | SPECIAL | {"use_cache": False, "begin_suppress_tokens": None},
        floats(input_features=(80, 3000)) | PROMPT,
    ),
    "MoonshineForConditionalGeneration": (
        WORDS
        | {"encoder_num_hidden_layers": 2, "decoder_num_hidden_layers": 2, "use_cache": False},
        TEN_SECONDS | PROMPT,
    ),
    "ParakeetForCTC": (
        WORDS | {"pad_token_id": 127, "encoder_config": TWO | sized(512, 2048, 8)},
        floats(input_features=(1000, 80)),
    ),
    "SpeechT5HifiGan": ({}, floats(spectrogram=(200, 80))),
    "VideoMAEModel": (TWO, floats(pixel_values=(16, 3, 224, 224))),
}


class Architecture(torch.nn.Module):
    """Takes its inputs in order, and returns scores and boxes, or else its first two tensors."""

    def __init__(self, name: str) -> None:
        super().__init__()
        settings, self.inputs = ARCHITECTURES[name]
        kind = getattr(transformers, name)
        torch.manual_seed(0)
        self.model = kind(kind.config_class(**settings))
        self.eval().requires_grad_(False)

    def forward(self, *inputs: torch.Tensor) -> Any:
        """Call the model."""
        result = self.model(**dict(zip(self.inputs, inputs, strict=True)))
        if torch.is_tensor(result):
            return result
        tensors = {key: value for key, value in result.items() if torch.is_tensor(value)}
        wanted = [
            value
            for key, value in tensors.items()
            if key in ("logits", "pred_boxes") or key.endswith("_embeds")
        ]
        return tuple(wanted or list(tensors.values())[:2])


def exported(name: str) -> torch.export.ExportedProgram:
    """Return one of ARCHITECTURES as a program."""
    model = Architecture(name)
    return torch.export.export(model, tuple(model.inputs.values()))
