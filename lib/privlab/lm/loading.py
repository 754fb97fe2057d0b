"""Loading a model, in the precision that suits the hardware."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

import tokenizers
import torch
import transformers
from transformers.pytorch_utils import Conv1D

from privlab.errors import InputError, unknown
from privlab.lm import attention, revisions
from privlab.lm.locating import locate
from privlab.lm.model import LanguageModel

END = "<|end|>"
FRUGAL_ABOVE = 1e9  # parameters
USABLE_SHARE = 0.9  # of the memory that a card is sold with: error correction keeps the rest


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
    """bf16 only where the hardware multiplies it: elsewhere it is slower than fp32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def require_gpu(parameters: Mapping[str, Any], model: str, gigabytes: int) -> None:
    """The paper profile's own model needs a CUDA GPU of this size. Any other is the user's call."""
    device = choose_device(parameters["device"])
    if parameters["profile"] != "paper" or parameters["model"]:
        return
    needs = f"the paper profile's model, {model}, needs a CUDA GPU of {gigabytes} GB"
    remedy = "name a model with -p model to go on without one"
    if device.type != "cuda":
        raise InputError(f"{needs}; {remedy}")
    has = torch.cuda.get_device_properties(device).total_memory / 1e9
    if has < USABLE_SHARE * gigabytes:
        raise InputError(f"{needs}, and this one has {has:.0f}; {remedy}")


def pretrained(kind: Any, name: str, device: str = "auto", dtype: Any = None) -> LanguageModel:
    """Load with `kind`, one of transformers' Auto classes."""
    from transformers.activations import NewGELUActivation  # slow to import

    folder, revision = locate(name)
    revisions.used[name] = revision
    place = choose_device(device)
    transformers.logging.disable_progress_bar()
    network = kind.from_pretrained(
        folder,
        dtype=dtype or best_dtype(place),
        use_safetensors=True,
        trust_remote_code=False,
        # On a CPU, with short texts, the plain attention is a third faster than the fused one.
        attn_implementation="eager" if place.type == "cpu" else None,
    )
    for layer in list(network.modules()):
        for part, child in layer.named_children():
            if isinstance(child, NewGELUActivation):  # the same function, in one pass over memory
                setattr(layer, part, torch.nn.GELU("tanh"))
    attention.install(network)
    network.name_or_path = name  # a saved adapter records this as its base
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    return LanguageModel(network.to(place).eval(), tokenizer, revision)


def load(name: str, device: str = "auto", dtype: torch.dtype | None = None) -> LanguageModel:
    """Any causal language model, by Hub id or folder."""
    model = pretrained(transformers.AutoModelForCausalLM, name, device, dtype)
    model.frugal = model.network.num_parameters() > FRUGAL_ABOVE
    if model.device.type == "cpu" and model.network.dtype == torch.float32:
        _lay_out(model.network)
    return model


def _lay_out(network: Any) -> None:
    """Store each matrix in short rows. With few tokens at a time, it then multiplies faster."""
    for layer in network.modules():
        if isinstance(layer, torch.nn.Linear | Conv1D):
            height, width = layer.weight.shape
            if height < width or (height == width and isinstance(layer, torch.nn.Linear)):
                layer.weight.data = layer.weight.data.T.contiguous().T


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
