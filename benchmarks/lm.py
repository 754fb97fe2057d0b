"""LoRA training beside trl's `SFTTrainer`, and sampling beside transformers' `generate`.

The model, adapters and examples are the CiPO study's. The peer is loaded by transformers and peft
alone, so that it gets none of privlab's changes.
"""

import statistics
import tempfile
from functools import partial
from typing import Any

import numpy as np
import peft
import torch
import transformers
import trl
from datasets import Dataset

from benchmarks import timing
from benchmarks.timing import OURS, UNTUNED
from privlab import lm
from privlab.cipo import dialogue
from privlab.studies.cipo import datasets
from privlab.studies.cipo.settings import LAPTOP

BATCH, STEPS, LR = 12, 8, 1e-3
PROMPTS, NEW_TOKENS = 32, 32


def stock(ours: lm.LanguageModel, **options: Any) -> lm.LanguageModel:
    network = transformers.AutoModelForCausalLM.from_pretrained(LAPTOP.model, **options)
    network = peft.get_peft_model(network, ours.network.active_peft_config).eval()
    return lm.LanguageModel(network, ours.tokenizer, ours.revision)


def train_with_privlab(
    model: lm.LanguageModel, start: lm.Weights, examples: list[lm.Example]
) -> float:
    model.network.load_state_dict(start, strict=False)
    batches = [examples[first : first + BATCH] for first in range(0, len(examples), BATCH)]
    return statistics.mean(lm.train(model, batches, partial(lm.nll, model), LR))


def train_with_trl(
    model: lm.LanguageModel, start: lm.Weights, examples: list[lm.Example], **tuning: Any
) -> float:
    model.network.load_state_dict(start, strict=False)
    rows = [
        {"input_ids": prompt + response, "labels": (-100,) * len(prompt) + response}
        for prompt, response in examples
    ]
    with tempfile.TemporaryDirectory() as folder:
        config = trl.SFTConfig(
            folder,
            per_device_train_batch_size=BATCH,
            num_train_epochs=1,
            learning_rate=LR,
            lr_scheduler_type="constant",
            train_sampling_strategy="sequential",
            use_cpu=True,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
            dataset_kwargs={"skip_prepare_dataset": True},
            **tuning,
        )
        trainer = trl.SFTTrainer(
            model.network,
            config,
            train_dataset=Dataset.from_list(rows),
            processing_class=model.tokenizer,
        )
        loss = trainer.train().training_loss
    model.network = trainer.accelerator.unwrap_model(model.network, keep_fp32_wrapper=False).eval()
    return loss


def generate(model: lm.LanguageModel, prompts: list[tuple[int, ...]], sampled: bool) -> list[tuple]:
    batch = model.tokenizer.pad(
        {"input_ids": list(map(list, prompts))}, padding_side="left", return_tensors="pt"
    )
    options = {"do_sample": True, "top_k": 0} if sampled else {"do_sample": False}
    torch.manual_seed(0)
    output = model.network.generate(**batch, max_new_tokens=NEW_TOKENS, **options)
    return timing.until_end(output[:, batch["input_ids"].shape[1] :], model.tokenizer.eos_token_id)


def main(rounds: int) -> None:
    transformers.logging.set_verbosity_error()
    ours = lm.load(LAPTOP.model, "cpu")
    ours.add_lora(LAPTOP.rank, within="mlp")
    start, rng, dtype = ours.weights(), np.random.default_rng(0), ours.network.dtype
    corpus = datasets.builtin(LAPTOP.authors, 0)
    items = [*corpus.facts, *corpus.holdout][: BATCH * STEPS]
    examples = [dialogue.worded(ours, item, rng) for item in items]

    # By default, trl pads to 128 tokens, recomputes activations, and uses bf16 on any processor.
    tuned = {
        "bf16": dtype == torch.bfloat16,
        "activation_checkpointing": False,
        "pad_to_multiple_of": None,
    }
    peer = stock(ours, dtype=dtype, attn_implementation="eager")  # as it trains faster
    sides: dict[str, Any] = {
        "SFTTrainer": partial(train_with_trl, peer, start, examples, **tuned),
        UNTUNED: partial(train_with_trl, stock(ours), start, examples[:BATCH]),
        OURS: partial(train_with_privlab, ours, start, examples),
    }
    result = timing.race(sides, rounds, dtype)
    lengths = [len(prompt) + len(response) for prompt, response in examples]
    tokens = dict.fromkeys(sides, sum(lengths)) | {UNTUNED: sum(lengths[:BATCH])}
    timing.report(f"LoRA training, {STEPS} batches of {BATCH}", result, tokens, "tokens")
    theirs, own = result.answers["SFTTrainer"], result.answers[OURS]
    timing.require(abs(theirs - own) < 0.01, f"the mean losses are {theirs:.3f} and {own:.3f}")
    timing.report_share_of_peak(result, sides[OURS])

    peers = {
        "generate": stock(ours, dtype=dtype),
        "generate, eager": stock(ours, dtype=dtype, attn_implementation="eager"),
        UNTUNED: stock(ours),
    }
    for each in peers.values():
        each.network.load_state_dict(ours.weights(), strict=False)
    prompts = [example.prompt for example in examples[:PROMPTS]]
    for temperature, title in [(0.0, "Greedy"), (1.0, "Sampled")]:
        sides = {n: partial(generate, each, prompts, temperature > 0) for n, each in peers.items()}
        sides[OURS] = partial(lm.sample, ours, prompts, NEW_TOKENS, temperature)
        result = timing.race(sides, rounds, dtype)
        written = {name: sum(map(len, replies)) for name, replies in result.answers.items()}
        timing.report(f"{title} replies to {PROMPTS} prompts", result, written, "tokens")
        if not temperature:
            timing.require_same_texts(result.answers["generate"], result.answers[OURS], dtype)
        timing.report_share_of_peak(result, sides[OURS])
