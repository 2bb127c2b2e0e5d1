"""Moves a Llama-family checkpoint into llama.cpp's format, and its quantised weights back."""

import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch


def _names(model: Any) -> dict[str, str]:
    """Return llama.cpp's name for each parameter. A tied head has none of its own."""
    known = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, model.config.num_hidden_layers)
    return {
        name: str(known.get_name(name, try_suffixes=[".weight"]))
        for name, _ in model.named_parameters()
    }


def _row_order(model: Any, name: str, rows: int) -> torch.Tensor:
    """llama.cpp rotates neighbouring channels of a head, where transformers pairs its halves."""
    order = torch.arange(rows)
    if name.endswith(("q_proj.weight", "k_proj.weight")):
        return order.reshape(-1, 2, model.config.head_dim // 2).transpose(1, 2).flatten()
    return order


def _add_tokenizer(writer: gguf.GGUFWriter, tokenizer: Any) -> None:
    ids = range(len(tokenizer))
    special = set(tokenizer.added_tokens_decoder)
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(list(ids)))
    writer.add_token_types(
        [gguf.TokenType.CONTROL if i in special else gguf.TokenType.NORMAL for i in ids]
    )
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)


def write(path: Path, model: Any, tokenizer: Any = None) -> None:
    """Write the model in fp16, as llama.cpp's own converter does by default."""
    config = model.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    if tokenizer is None:
        writer.add_tokenizer_model("none")
        writer.add_vocab_size(config.vocab_size)
    else:
        _add_tokenizer(writer, tokenizer)
    for name, theirs in _names(model).items():
        values = model.get_parameter(name).detach()
        values = values[_row_order(model, name, len(values))]
        writer.add_tensor(theirs, (values.half() if values.dim() > 1 else values).numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def load_into(model: Any, path: Path) -> None:
    """Give the model the file's weights, decoded."""
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}
    for name, theirs in _names(model).items():
        values = np.array(gguf.dequantize(tensors[theirs].data, tensors[theirs].tensor_type))
        model.get_parameter(name).data[_row_order(model, name, len(values))] = torch.tensor(values)
