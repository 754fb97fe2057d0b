"""Time `privlab.lm` beside transformers' `generate` and trl's `SFTTrainer`, in one run.

Both sides get the same model, precision, adapters, inputs and threads, and take turns. Each pair
is checked to give the same answer. Needs the `dev` extra.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
import transformers
import trl
from datasets import Dataset

from privlab import lm
from privlab.cipo import datasets, dialogue, settings

BATCH = 12
RATE = 1e-3
NEW_TOKENS = 32


def race(title: str, tokens: int, sides: dict[str, Callable[[], Any]], repeats: int) -> list[Any]:
    seconds: dict[str, list[float]] = {name: [] for name in sides}
    answers = {}
    for name in [*sides] * repeats:
        started = time.perf_counter()
        answers[name] = sides[name]()
        seconds[name].append(time.perf_counter() - started)
    peer, ours = (tokens / statistics.median(times) for times in seconds.values())
    print(
        f"{title}: {next(iter(sides))} {peer:.0f} tokens/s, privlab {ours:.0f}, {ours / peer:.2f}x"
    )
    return list(answers.values())


def train_with_privlab(
    model: lm.LanguageModel, start: lm.Weights, examples: list[lm.Example]
) -> float:
    model.set_weights(start)
    batches = [examples[first : first + BATCH] for first in range(0, len(examples), BATCH)]
    return statistics.mean(lm.train(model, batches, partial(lm.nll, model), RATE))


def train_with_trl(model: lm.LanguageModel, start: lm.Weights, examples: list[lm.Example]) -> float:
    model.set_weights(start)
    rows = [
        {"input_ids": prompt + response, "labels": (-100,) * len(prompt) + response}
        for prompt, response in examples
    ]
    with tempfile.TemporaryDirectory() as folder:
        config = trl.SFTConfig(
            folder,
            per_device_train_batch_size=BATCH,
            num_train_epochs=1,
            learning_rate=RATE,
            lr_scheduler_type="constant",
            train_sampling_strategy="sequential",
            bf16=model.network.dtype == torch.bfloat16,
            use_cpu=model.device.type == "cpu",
            activation_checkpointing=False,  # on by default; it saves memory that we do not lack
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
            dataset_kwargs={"skip_prepare_dataset": True},
        )
        trainer = trl.SFTTrainer(
            model.network,
            config,
            train_dataset=Dataset.from_list(rows),
            processing_class=model.tokenizer,
        )
        trainer.remove_callback(transformers.PrinterCallback)
        loss = trainer.train().training_loss
    model.network = trainer.accelerator.unwrap_model(model.network, keep_fp32_wrapper=False).eval()
    return loss


def generate(model: lm.LanguageModel, prompts: list[tuple[int, ...]], sampled: bool) -> list[tuple]:
    end = model.tokenizer.eos_token_id
    batch = model.tokenizer.pad(
        {"input_ids": list(map(list, prompts))}, padding_side="left", return_tensors="pt"
    )
    options = {"do_sample": True, "top_k": 0} if sampled else {"do_sample": False}
    output = model.network.generate(**batch.to(model.device), max_new_tokens=NEW_TOKENS, **options)
    rows = output[:, batch["input_ids"].shape[1] :].tolist()
    return [tuple(row[: row.index(end) + 1] if end in row else row) for row in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=settings.LAPTOP.model)
    parser.add_argument("--repeats", type=int, default=3, help="the times are medians")
    args = parser.parse_args()

    ours, peer = lm.load(args.model), lm.load(args.model)
    for model in (ours, peer):
        model.add_lora(settings.LAPTOP.rank, within="mlp")
    start, rng = ours.weights(), np.random.default_rng(0)
    examples = [dialogue.worded(ours, item, rng) for item in datasets.builtin(8, 0).practice[:96]]
    sides: dict[str, Callable[[], Any]] = {
        "SFTTrainer": partial(train_with_trl, peer, start, examples),
        "privlab": partial(train_with_privlab, ours, start, examples),
    }
    tokens = sum(len(prompt) + len(response) for prompt, response in examples)
    theirs, own = race("LoRA training", tokens, sides, args.repeats)
    print(f"  mean loss: {theirs:.3f} and {own:.3f}")

    peer.set_weights(ours.weights())
    prompts = [example.prompt for example in examples[:32]]
    for temperature, title in [(0.0, "Greedy"), (1.0, "Sampled")]:
        sides = {
            "generate": partial(generate, peer, prompts, temperature > 0),
            "privlab": partial(lm.sample, ours, prompts, NEW_TOKENS, temperature),
        }
        theirs, own = race(title, sum(map(len, sides["privlab"]())), sides, args.repeats)
        if not temperature:  # bf16 rounding differs between the two, and can tip a near tie
            print(f"  identical: {sum(a == b for a, b in zip(theirs, own, strict=True))} of 32")


if __name__ == "__main__":
    main()
