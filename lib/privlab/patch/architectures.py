"""Where each supported family of transformers keeps its norms, projections and MLPs."""

from typing import Any, NamedTuple

from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from privlab.errors import InputError

LIKE_LLAMA = ("llama", "mistral", "qwen2", "qwen3")
GEMMAS = ("gemma2", "gemma3", "gemma3_text")
ARCHITECTURES = ("gpt2", "gpt_neox", *LIKE_LLAMA, *GEMMAS, "phi3")


class Projection(NamedTuple):
    linear: Any
    readers: list[int]  # for each head's part of its output: which of the block's readers it is


class Block(NamedTuple):
    whole: nn.Module
    attention_norm: nn.Module
    projections: list[Projection]
    attention_output: Any
    output_norm: Any  # Gemma normalises the sum of its heads. The others have None.
    mlp_norm: nn.Module
    neurons_output: Any  # the MLP's last linear layer
    mlp: nn.Module  # what it returns is added to the stream


def config_of(model: Any) -> Any:
    """The settings of a supported model's language part."""
    if hasattr(model, "peft_config"):
        raise InputError("merge the adapter into the model first, with merge_and_unload()")
    kind = getattr(getattr(model, "config", None), "model_type", type(model).__name__)
    if kind not in ARCHITECTURES:
        raise InputError(f"need a transformers model of type {ARCHITECTURES}, not {kind!r}")
    return model.config.get_text_config()


def head_counts(config: Any) -> tuple[int, int]:
    """Of queries; and of keys, which are fewer under grouped-query attention."""
    heads = config.num_attention_heads
    return heads, heads if config.model_type in ("gpt2", "gpt_neox") else config.num_key_value_heads


def _block(layer: Any, config: Any) -> Block:
    kind, (heads, key_heads) = config.model_type, head_counts(config)
    readers = list(range(heads + 2 * key_heads))  # the queries, then the keys, then the values
    if kind == "gpt2":
        attention = [Projection(layer.attn.c_attn, readers)], layer.attn.c_proj, None
        return Block(layer, layer.ln_1, *attention, layer.ln_2, layer.mlp.c_proj, layer.mlp)
    first, second = layer.input_layernorm, layer.post_attention_layernorm
    if kind == "gpt_neox":  # each head's query, key and value lie together
        by_head = sorted(readers, key=lambda reader: reader % heads)
        attention = (
            [Projection(layer.attention.query_key_value, by_head)],
            layer.attention.dense,
            None,
        )
        return Block(layer, first, *attention, second, layer.mlp.dense_4h_to_h, layer.mlp)
    own, down = layer.self_attn, layer.mlp.down_proj
    if kind == "phi3":
        projections = [Projection(own.qkv_proj, readers)]
    else:
        parts = readers[:heads], readers[heads:-key_heads], readers[-key_heads:]
        projections = list(map(Projection, [own.q_proj, own.k_proj, own.v_proj], parts))
    if kind in GEMMAS:
        mlp = layer.pre_feedforward_layernorm, down, layer.post_feedforward_layernorm
        return Block(layer, first, projections, own.o_proj, second, *mlp)
    return Block(layer, first, projections, own.o_proj, None, second, down, layer.mlp)


def parts(model: Any) -> tuple[list[Block], nn.Module]:
    """The blocks, and the norm before the output layer."""
    config, trunk = config_of(model), getattr(model.base_model, "language_model", model.base_model)
    names = {"gpt2": ("h", "ln_f"), "gpt_neox": ("layers", "final_layer_norm")}
    layers, norm = (getattr(trunk, it) for it in names.get(config.model_type, ("layers", "norm")))
    return [_block(layer, config) for layer in layers], norm


def matrix(linear: Any) -> Tensor:
    """(inputs, outputs), whichever way round the layer keeps it."""
    return linear.weight if isinstance(linear, Conv1D) else linear.weight.T


def by_head(projection: Projection) -> Tensor:
    """(heads, head width, width): each head's own part of the matrix."""
    return matrix(projection.linear).T.unflatten(0, (len(projection.readers), -1))
