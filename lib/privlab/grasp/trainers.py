"""What SFT, DPO and GRPO share: their settings, and a quiet run of one of trl's trainers."""

import math
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
import transformers

from privlab import lm
from privlab.grasp import inputs
from privlab.lm.fast import prefix_sharing
from privlab.progress import track


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    steps: int
    batch_size: int  # texts
    lr: float
    checkpoints: int = 1  # of DPO and GRPO: how many sets of weights to keep

    def __post_init__(self) -> None:
        inputs.require_numbers(**vars(self))

    def keeps(self, step: int) -> bool:
        """Whether a checkpoint is due. The last step has one."""
        return (self.steps - step) % math.ceil(self.steps / self.checkpoints) == 0


def fit(
    trainer_class: Any,
    config_class: Any,
    llm: lm.LanguageModel,
    columns: Mapping[str, Sequence[Any]],
    config: TrainConfig,
    seed: int,
    on_step: Callable[[int, dict[str, float]], None] = lambda step, logs: None,
    **options: Any,
) -> lm.Weights:
    """The adapter's weights after training. `options` go to `config_class`. It alters `llm`."""
    import datasets  # slow to import

    bar = iter(track(range(config.steps), config_class.__name__.removesuffix("Config")))

    class OneDevice(config_class):
        n_gpu = property(lambda self: min(super().n_gpu, 1))  # trl refuses to start on several

    class Callback(transformers.TrainerCallback):
        def on_log(self, args: Any, state: Any, control: Any, **given: Any) -> None:
            next(bar, None)
            if "loss" in given["logs"]:
                on_step(state.global_step, given["logs"])

    for layer in llm.network.modules():
        if isinstance(layer, torch.nn.Dropout):
            layer.p = 0.0
    with tempfile.TemporaryDirectory() as folder, ExitStack() as undo:
        undo.callback(transformers.logging.set_verbosity, transformers.logging.get_verbosity())
        transformers.logging.set_verbosity_error()  # it would announce its padding token
        if not datasets.are_progress_bars_disabled():
            undo.callback(datasets.enable_progress_bars)
            datasets.disable_progress_bars()
        args = OneDevice(
            output_dir=folder,
            max_steps=config.steps,
            learning_rate=config.lr,
            warmup_steps=config.steps // 20,
            seed=seed,
            use_cpu=llm.device.type == "cpu",
            bf16=llm.network.dtype == torch.bfloat16,
            logging_steps=1,
            disable_tqdm=True,
            report_to="none",
            save_strategy="no",
            activation_checkpointing=False,
            pad_to_multiple_of=None,  # or every row is padded to 128 tokens
            **{"per_device_train_batch_size": config.batch_size} | options,
        )
        trainer = trainer_class(
            llm.network,
            args=args,
            train_dataset=datasets.Dataset.from_dict(dict(columns)),
            processing_class=llm.tokenizer,
            callbacks=[Callback()],
        )
        trainer.remove_callback(transformers.PrinterCallback)
        with prefix_sharing.padded_batches(llm):
            trainer.train()
    return llm.weights()
