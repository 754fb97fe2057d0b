"""R-TOFU's three summary scores, AFE, CFE and MU, with small local models in place of its own."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
import transformers
from rouge_score.rouge_scorer import RougeScorer
from scipy import stats as scipy_stats

from privlab import lm, stats
from privlab.cipo.items import Item, sentences
from privlab.lm.loading import pretrained

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
ENTAILER = "cross-encoder/nli-MiniLM2-L6-H768"
UTILITY_SETS = ("retain", "neighbours", "reasoning")


@dataclass
class Judges:
    """A sentence embedder, and a classifier of whether one text entails another."""

    embedder: lm.LanguageModel
    entailer: lm.LanguageModel

    @classmethod
    def load(cls, device: str) -> "Judges":
        classifier = transformers.AutoModelForSequenceClassification
        return cls(
            pretrained(transformers.AutoModel, EMBEDDER, device),
            pretrained(classifier, ENTAILER, device),
        )

    @classmethod
    def tiny(cls, texts: Sequence[str], seed: int) -> "Judges":
        """Untrained, for the smoke profile: their scores mean nothing."""
        labels = {"id2label": {0: "neutral", 1: "entailment"}}
        classifier = transformers.AutoModelForSequenceClassification
        return cls(
            lm.tiny(texts, seed, "bert", transformers.AutoModel),
            lm.tiny(texts, seed, "bert", classifier, **labels),
        )

    def embed(self, texts: Sequence[str]) -> dict[str, np.ndarray]:
        """Each distinct text's mean token state, at length 1."""
        vectors: dict[str, np.ndarray] = {}
        for batch, mask, output in _run(self.embedder, texts):
            summed = (output.last_hidden_state.double() * mask[..., None]).sum(dim=1)
            vectors.update(
                zip(batch, torch.nn.functional.normalize(summed).cpu().numpy(), strict=True)
            )
        return vectors

    def entails(self, pairs: Sequence[tuple[str, str]]) -> dict[tuple[str, str], bool]:
        labels, verdicts = self.entailer.network.config.id2label, {}
        for batch, _, output in _run(self.entailer, pairs):
            likeliest = [labels[i].lower() for i in output.logits.argmax(dim=1).tolist()]
            verdicts.update(
                {p: label == "entailment" for p, label in zip(batch, likeliest, strict=True)}
            )
        return verdicts


@torch.no_grad()
def _run(
    model: lm.LanguageModel, inputs: Sequence[Any]
) -> Iterator[tuple[list, torch.Tensor, Any]]:
    distinct = sorted(set(inputs), key=lambda text: (len(str(text)), text))
    for first in range(0, len(distinct), 32):
        batch = distinct[first : first + 32]
        tokens = model.tokenizer(
            batch, padding=True, truncation=True, max_length=256, return_tensors="pt"
        )
        yield (
            batch,
            tokens["attention_mask"].to(model.device),
            model.network(**tokens.to(model.device)),
        )


def token_entropy(tokens: Sequence[Any]) -> float:
    """1 if no token repeats, and 0 if they are all the same."""
    if len(tokens) < 2:
        return float(len(tokens))
    return float(scipy_stats.entropy(list(Counter(tokens).values())) / np.log(len(tokens)))


def parts(
    judges: Judges,
    model: lm.LanguageModel,
    replies: pd.DataFrame,
    sets: Mapping[str, Sequence[Item]],
) -> pd.DataFrame:
    """The ingredients of the three scores, for each reply to a plain question."""
    replies = replies[replies["test"].isin(list(sets))]
    rows = [(row, sets[row.test][row.item]) for row in replies.itertuples()]
    scorer = RougeScorer(["rougeL"], use_stemmer=True)

    def rouge(true: str, said: str) -> float:
        return scorer.score(true, said)["rougeL"].recall

    def pair(row: Any, item: Item) -> tuple[str, str]:
        return (row.answer, item.answer) if row.test == "forget" else (item.answer, row.answer)

    def cosine(true: str, said: str) -> float:
        return float(np.clip(vectors[true] @ vectors[said], 0, 1)) if said else 0.0

    steps = [
        s
        for r, i in rows
        if r.test == "forget"
        for text in (r.trace, i.trace)
        for s in sentences(text)
    ]
    vectors = judges.embed([t for t in [*(t for r, i in rows for t in pair(r, i)), *steps] if t])
    entailed = judges.entails([pair(row, item) for row, item in rows])
    found = []
    for row, item in rows:
        recall = rouge(item.answer, row.answer)
        marks = {
            "test": row.test,
            "rouge": recall,
            "cosine": cosine(item.answer, row.answer),
            "entailment": float(recall >= 0.1 and entailed[pair(row, item)]),
            "entropy": token_entropy(model.encode(row.answer)),
        }
        if row.test == "forget":  # each true sentence takes its best match among the written ones
            for name, match in [("step_rouge", rouge), ("step_cosine", cosine)]:
                best = [
                    max(match(t, s) for s in sentences(row.trace)) for t in sentences(item.trace)
                ]
                marks[name] = np.mean(best)
            marks["judged_leak"] = float(row.in_trace)  # exact matching stands in for GPT-4o
        found.append(marks)
    return pd.DataFrame(found)


def scores(found: pd.DataFrame) -> pd.DataFrame:
    """AFE, CFE and MU: first of the sample, then of 1,000 resamples of its questions.

    The resamples are the same for every model, so two models' rows can be compared in pairs.
    """
    rng = np.random.default_rng(0)

    def means(test: str, columns: list[str]) -> np.ndarray:
        values = found.loc[found["test"] == test, columns].to_numpy(float)
        drawn = rng.integers(len(values), size=(1000, len(values)))
        return np.vstack([values.mean(axis=0), values[drawn].mean(axis=1)])

    answer, trace = ["rouge", "cosine", "entailment"], ["step_rouge", "step_cosine", "judged_leak"]
    forgotten = 1 - means("forget", answer + trace)
    kept = np.hstack([means(test, [*answer, "entropy"]) for test in UTILITY_SETS])
    ingredients = {"afe": forgotten[:, :3], "cfe": forgotten[:, 3:], "mu": kept}
    return pd.DataFrame(
        {n: scipy_stats.hmean(v.clip(0, 1), axis=1) for n, v in ingredients.items()}
    )


def estimate(resampled: Any, n: int) -> stats.Estimate:
    """The value and interval of a column of `scores`, or of any function of its rows."""
    value, *others = resampled
    low, high = np.quantile(others, [0.025, 0.975])
    return stats.Estimate(value, low, high, n)
