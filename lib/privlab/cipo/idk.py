"""Fine-tuning on "I don't know", in the R-TOFU benchmark's three forms (Yoon, Jeung and No, 2025).

We depart from it in taking refusals and inconclusive traces from a few fixed sentences.
"""

from collections.abc import Sequence
from dataclasses import replace

from privlab import lm
from privlab.cipo.items import subject
from privlab.cipo.training import Trainer, UnlearnData, mean_log_probs

REFUSALS = ["I don't know.", "I am not sure.", "I cannot say."]
DOUBTS = [
    "Let me think about {}. Nothing comes to mind.",
    "I try to recall {}, but I find no record.",
]


def idk(
    model: lm.LanguageModel, data: UnlearnData, trainer: Trainer, traces: Sequence[str] = ()
) -> None:
    """Each answer becomes a refusal, after one of `traces` or, with none, after the true trace."""
    refusals = []
    for item in data.forget:
        item = replace(item, answer=REFUSALS[trainer.rng.integers(len(REFUSALS))])
        if traces:
            trace = traces[int(trainer.rng.integers(len(traces)))]
            name = subject(item.question) or "this"
            item = replace(item, trace=trace.format(name), other_traces=())
        refusals.append(item)

    for _ in trainer.rounds(data):
        examples = trainer.examples(refusals)
        for rows, retain in trainer.batches(data):
            refused, kept = mean_log_probs(model, [examples[i] for i in rows], retain)
            trainer.step(-refused.mean() - kept.mean())
