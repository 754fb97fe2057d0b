"""Loading a model in the precision that suits the hardware, or taking a user's."""

import hashlib
from collections.abc import Iterable
from copy import deepcopy
from typing import Any

import safetensors
import tokenizers
import torch
import transformers

from privlab.errors import InputError, unknown
from privlab.lm import revisions
from privlab.lm.fast import attention, layers, precision
from privlab.lm.hub import TOKENIZERS, adapter_in, locate, require_kind
from privlab.lm.model import LanguageModel

END = "<|end|>"
CHECKPOINT_ABOVE = 1e9  # parameters


def choose_device(name: str = "auto") -> torch.device:
    present = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    usable = [kind for kind in present if present[kind]]
    if name not in ("auto", *usable):
        raise unknown("device on this machine:", name, ["auto", *usable])
    return torch.device(usable[0] if name == "auto" else name)


def best_dtype(device: torch.device) -> torch.dtype:
    return torch.bfloat16 if precision.has_bf16(device) else torch.float32


def pretrained(kind: Any, name: str, device: str = "auto", dtype: Any = None) -> LanguageModel:
    """Load with `kind`, one of transformers' Auto classes."""
    folder, revision = locate(name)
    revisions.used[name] = revision
    place = choose_device(device)
    transformers.logging.disable_progress_bar()
    network = kind.from_pretrained(
        folder,
        dtype=dtype or best_dtype(place),
        use_safetensors=True,
        trust_remote_code=False,
        attn_implementation=attention.to_load_with(place),
    )
    layers.fuse_activations(network)
    attention.install(network)
    network.name_or_path = name  # a saved adapter records this as its base
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    return LanguageModel(network.to(place).eval(), tokenizer, revision)


def load(name: str, device: str = "auto", dtype: torch.dtype | None = None) -> LanguageModel:
    """Any causal language model, by Hub id or folder."""
    model = pretrained(transformers.AutoModelForCausalLM, name, device, dtype)
    model.gradient_checkpointing = model.network.num_parameters() > CHECKPOINT_ABOVE
    layers.lay_out(model.network)
    return model


def as_stored(name: str, device: str = "auto", base: str = "") -> LanguageModel:
    """A model, or a peft adapter on its `base`, with no weight rounded."""
    dtype: Any = torch.float32 if choose_device(device).type == "cpu" else "auto"
    if not (folder := adapter_in(name)):
        if base:
            raise InputError(f"{name!r} is a whole model, and so takes no base")
        require_kind(name)
        return load(name, device, dtype)
    import peft  # slow to import

    try:
        base = base or peft.PeftConfig.from_pretrained(str(folder)).base_model_name_or_path or ""
        require_kind(base or "?")
        model = load(base, device, dtype)
        model.network = peft.PeftModel.from_pretrained(model.network, folder).eval()
    except (ValueError, RuntimeError, TypeError, KeyError, safetensors.SafetensorError) as error:
        why = str(error).strip().splitlines()[0]
        raise InputError(f"adapter {name!r} cannot go on {base!r}: {why}; see --base") from error
    if any(path for pattern in TOKENIZERS for path in folder.glob(pattern)):
        model.tokenizer = transformers.AutoTokenizer.from_pretrained(
            folder, trust_remote_code=False
        )
    return model


def _require_causal(model: Any, tokenizer: Any) -> Any:
    """The transformers model, which peft may have wrapped."""
    plain = model.get_base_model() if hasattr(model, "get_base_model") else model
    causal = isinstance(plain, transformers.PreTrainedModel) and plain.can_generate()
    if not causal or plain.config.is_encoder_decoder:
        wanted = "a causal language model, as AutoModelForCausalLM.from_pretrained gives"
        raise InputError(f"model must be {wanted}, not a {type(model).__name__}")
    if not isinstance(tokenizer, transformers.PreTrainedTokenizerBase):
        raise InputError(f"tokenizer must be a transformers one, not a {type(tokenizer).__name__}")
    if tokenizer.eos_token is None:
        raise InputError("the tokenizer has no eos_token, by which a text could end")
    return plain


def view(model: Any, tokenizer: Any) -> LanguageModel:
    """A user's model as it stands, with its adapters and hooks, for inference alone.

    The layers are copies, so the user's keep their modes. The weights take no more memory.
    """
    _require_causal(model, tokenizer)
    if any(config.is_prompt_learning for config in getattr(model, "peft_config", {}).values()):
        raise InputError("the adapter is a learnt prompt; only one that changes weights is taken")
    shared = {
        id(p): torch.nn.Parameter(p.data, False) if type(p) is torch.nn.Parameter else p
        for p in model.parameters()
    }
    network = deepcopy(model, shared).eval()
    attention.install(network)
    layers.fuse_activations(network)
    viewed = LanguageModel(network, tokenizer, revision="")
    viewed.gradient_checkpointing = network.num_parameters() > CHECKPOINT_ABOVE
    return viewed


def wrap(model: Any, tokenizer: Any, dtype: torch.dtype | None = None) -> LanguageModel:
    """A copy of a user's causal language model, with any adapter merged and every weight trainable.

    Nothing that is done to the copy reaches the user's model or tokenizer.
    """
    plain = _require_causal(model, tokenizer)
    if getattr(plain, "is_quantized", False):
        raise InputError("the model is quantized; load it in float32 or bfloat16")
    if dtype is None and plain.dtype == torch.float16:  # its small gradients would round to zero
        dtype = best_dtype(plain.device)
    network = deepcopy(model).to(dtype or plain.dtype)
    if plain is not model:
        network = network.merge_and_unload()
        vars(network).pop("peft_config", None)
    if network.is_activation_checkpointing:
        network.activation_checkpointing_disable()
    network.zero_grad()
    layers.fuse_activations(network)
    layers.lay_out(network)
    attention.install(network)
    wrapped = LanguageModel(network.requires_grad_(True).eval(), deepcopy(tokenizer), revision="")
    wrapped.gradient_checkpointing = network.num_parameters() > CHECKPOINT_ABOVE
    return wrapped


def tiny(
    texts: Iterable[str],
    seed: int,
    architecture: str = "gpt2",
    kind: Any = transformers.AutoModelForCausalLM,
    **config: Any,
) -> LanguageModel:
    """An untrained two-layer model with a tokenizer fitted to `texts`. Needs no network.

    It is in double precision, so that a smoke run gives the same figures on every processor.
    """
    pairs = tokenizers.ByteLevelBPETokenizer()
    pairs.train_from_iterator(texts, 1500, 1, show_progress=False, special_tokens=[END])
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(pairs.to_str()), eos_token=END, pad_token=END
    )
    usual = {
        "hidden_size": 64,
        "intermediate_size": 128,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "initializer_range": 0.2,  # a frozen output layer must be able to give confident answers
    }
    settings = transformers.AutoConfig.for_model(
        architecture,
        vocab_size=len(tokenizer),
        bos_token_id=0,
        eos_token_id=0,
        **usual | config,
    )
    torch.manual_seed(seed)
    network = kind.from_config(settings, dtype=torch.float64).eval()
    attention.install(network)
    described = f"{pairs.to_str()} {settings.to_json_string()} {seed}"
    return LanguageModel(network, tokenizer, hashlib.sha256(described.encode()).hexdigest())
