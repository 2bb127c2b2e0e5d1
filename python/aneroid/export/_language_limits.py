"""Which language models can be exported, and with what layout. Nothing here reads a weight."""

from typing import Any

import transformers
from torch._subclasses.fake_tensor import FakeTensorMode

from aneroid._core import Error
from aneroid._libraries import failing_as
from aneroid.export._checkpoint import Checkpoint
from aneroid.export._request import Request
from aneroid.export._rings import KEPT_TOKENS, layer_kinds
from aneroid.export._step import Layout, Step

_KINDS = {"full_attention", "sliding_attention", "chunked_attention", "conv", "dummy"}
_USUAL_CONTEXT = 1024
#: ExecuTorch's static Llama found this a good balance on an iPhone 15 Pro.
_USUAL_WIDTH = 32
_LEAST_CONTEXT = 4 * KEPT_TOKENS
#: The keys of a call must fit an axis of the Neural Engine, on the oldest chips too.
_MOST_KEYS = 16384


def choose_layout(checkpoint: Checkpoint, request: Request) -> Layout:
    """Return the layout. Raises `Error`, with the reason, for a model that cannot have one."""
    config = checkpoint.config.get_text_config(decoder=True)
    _require_known_layers(checkpoint, config)
    longest = _longest_context(config)
    context = request.context or min(_USUAL_CONTEXT, longest)
    width = request.tokens_per_call or min(_USUAL_WIDTH, max(context // 2, 1))
    if context > longest:
        raise checkpoint.error(f"its context can be at most {longest} tokens, not {context}")
    if not _LEAST_CONTEXT <= context <= _MOST_KEYS - width:
        raise Error(f"--context must be from {_LEAST_CONTEXT} to {_MOST_KEYS - width}")
    if width > context // 2:
        raise Error(f"--tokens-per-call can be at most half of the context, so {context // 2}")
    layout = Layout(context, width, request.cache == "state" or request.is_core_ai)
    _require_steps(checkpoint, layout)
    return layout


def _require_known_layers(checkpoint: Checkpoint, config: Any) -> None:
    if config.is_encoder_decoder or not getattr(config, "is_causal", True):
        raise checkpoint.error("it does not read its text from left to right alone")
    for name in ("num_experts", "num_local_experts", "n_routed_experts"):
        if (getattr(config, name, None) or 0) > 1:
            raise checkpoint.error("it picks experts for each token, which fixed shapes cannot do")
    with failing_as(checkpoint.name, "its layers are of no known kind"):
        kinds = {kind for kind, _ in layer_kinds(config)}
    if unknown := kinds - _KINDS:
        raise checkpoint.error(
            f"it has layers of the kind `{min(unknown)}`, whose state is no row for each token. "
            "Full attention, sliding windows and short convolutions can be exported"
        )


def _longest_context(config: Any) -> int:
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":  # Past this it turns all its cached keys anew.
        return int(rope["original_max_position_embeddings"])
    return int(getattr(config, "max_position_embeddings", None) or _MOST_KEYS)


def fix_rotations(model: Any) -> None:
    """Keep the frequencies that a short text gets, where a long one would change them."""
    for module in model.modules():
        if getattr(module, "rope_type", None) in ("dynamic", "longrope"):
            module.rope_type = "default"


def _require_steps(checkpoint: Checkpoint, layout: Layout) -> None:
    skeleton = checkpoint.skeleton(transformers.AutoModelForCausalLM)
    if not skeleton._supports_attention_backend and not skeleton._can_set_attn_implementation():
        raise checkpoint.error(
            f"{checkpoint.architecture} does not use transformers' attention interface, through "
            "which its cache would get a fixed size"
        )
    fix_rotations(skeleton)
    with (
        failing_as(checkpoint.name, "it cannot run with a cache of a fixed size"),
        FakeTensorMode(allow_non_fake_inputs=True),
    ):
        Step(skeleton, layout)
