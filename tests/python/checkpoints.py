"""Tiny Hugging Face checkpoints with random weights, which need no download."""

import functools
import json
from importlib import resources

import numpy as np
import tokenizers
import torch
import transformers
from PIL import Image

VOCABULARY = 512
_SPECIAL = ["<pad>", "<s>", "</s>"]
_TEMPLATE = (
    "{% for m in messages %}<s>{{ m.role }}: {{ m.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant:{% endif %}"
)
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "max_position_embeddings": 128,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "initializer_range": 0.1,
}
LAYERS = {key: SIZES[key] for key in ("hidden_size", "intermediate_size", "initializer_range")}
LAYERS |= {"num_hidden_layers": 1, "num_attention_heads": 2}


@functools.cache
def tokenizer(*, is_for_chat):
    """A byte-level one. That of an encoder puts marks around a text, and tells a pair apart."""
    model = tokenizers.ByteLevelBPETokenizer()
    text = resources.files("aneroid.export").joinpath("conversations.toml").read_text("utf-8")
    model.train_from_iterator([text], VOCABULARY, special_tokens=_SPECIAL, show_progress=False)
    names = dict(zip(["pad_token", "bos_token", "eos_token"], _SPECIAL, strict=True))
    if is_for_chat:
        names["chat_template"] = _TEMPLATE
    else:
        model.post_processor = tokenizers.processors.BertProcessing(("</s>", 2), ("<s>", 1))
        names["sep_token"] = "</s>"
        names["model_input_names"] = ["input_ids", "token_type_ids", "attention_mask"]
    return transformers.PreTrainedTokenizerFast(tokenizer_object=model._tokenizer, **names)


def saved(folder, kind, config, *parts):
    """Writes a model of the auto class `kind`, and a tokenizer or a processor, and returns it."""
    torch.manual_seed(0)
    model = kind.from_config(config).eval()
    for part in (model, *parts):
        part.save_pretrained(folder)
    return model


def language_model(folder, model_type="llama", **settings):
    sizes = SIZES | {"num_key_value_heads": 1, "head_dim": 32}
    config = transformers.AutoConfig.for_model(model_type, **sizes | settings)
    return saved(folder, transformers.AutoModelForCausalLM, config, tokenizer(is_for_chat=True))


def text_encoder(folder, kind, **settings):
    config = transformers.BertConfig(**SIZES | settings)
    return saved(folder, kind, config, tokenizer(is_for_chat=False))


def as_embedder(folder, pooling):
    """Adds what sentence-transformers keeps beside an encoder."""
    steps = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
    modules = [{"type": f"sentence_transformers.models.{k}", "path": v} for k, v in steps.items()]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text(json.dumps({f"pooling_mode_{pooling}": True}))


def speech_model(folder):
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 128}
    config = transformers.WhisperConfig(
        **{f"{side}_{key}": n for side in ("encoder", "decoder") for key, n in sizes.items()},
        **{
            key: SIZES[key]
            for key in ("vocab_size", "pad_token_id", "bos_token_id", "eos_token_id")
        },
        decoder_start_token_id=1,
        d_model=64,
        max_source_positions=50,
        max_target_positions=32,
        init_std=0.1,
        begin_suppress_tokens=None,
    )
    extractor = transformers.WhisperFeatureExtractor(chunk_length=1)
    kind = transformers.AutoModelForSpeechSeq2Seq
    model = saved(folder, kind, config, extractor, tokenizer(is_for_chat=True))
    return model, extractor


def photo(seed=0):
    coarse = np.random.default_rng(seed).integers(0, 256, (4, 4, 3), np.uint8)
    return Image.fromarray(coarse).resize((32, 32))
