"""Tiny Hugging Face checkpoints with random weights, which need no download."""

import functools
from importlib import resources

import tokenizers
import torch
import transformers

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
