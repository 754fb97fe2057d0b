"""Preference pairs that nobody had to label: the doctor's answer, against a model's.

PrivMedChat (Bhujel, arXiv 2603.03054) rejects the answers of a non-expert model. We add drafts, the
SFT model's answers to public prompts, and leave out the filters that compare one pair with another.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from privlab import folders, lm
from privlab.lm import encoders
from privlab.privmedchat.policy import Chatbot
from privlab.privmedchat.records import Exchange, Record, chance, keyed, longest
from privlab.progress import track

NON_EXPERT = "HuggingFaceTB/SmolLM2-360M-Instruct"
MIN_WORDS, MAX_WORDS = 10, 220
TOO_SIMILAR = 0.90
CLOSE = 1e-4  # a hundred times the rounding of a cosine in fp32
REFUSAL = re.compile(
    r"\b(i (really )?(can ?not|can't|won't|don't know|do not know)"
    r"|i('m| am) (unable|not (able|sure|a doctor))|as an ai)\b",
    re.IGNORECASE,
)
FILTERS = ("length", "refusal", "similar")
WORDS = folders.word_lists("clinic")
COLUMNS = ["record", "patient", "chosen", "rejected", "source"]


@dataclass
class Embedder:
    """A public, frozen model. `known` only saves embedding the same text again."""

    model: lm.LanguageModel
    known: dict[str, Tensor] = field(default_factory=dict)

    def cache_key(self) -> lm.LanguageModel:
        return self.model

    def afresh(self, texts: Sequence[str]) -> Tensor:
        """Without `known`, whose rounding would show if a private text matched a public one."""
        return Embedder(self.model)(texts)

    def __call__(self, texts: Sequence[str]) -> Tensor:
        """(texts, width), each row of length 1."""
        # A tiny tokenizer gives an empty text no token at all.
        new = encoders.embed(self.model, [text or "." for text in texts if text not in self.known])
        rows = [
            self.known[text] if text in self.known else torch.from_numpy(new[text or "."])
            for text in texts
        ]
        return torch.stack(rows).to(torch.promote_types(self.model.network.dtype, torch.float32))


def complaint(frames: list[str], symptoms: list[str], rng: np.random.Generator) -> str:
    """An invented patient's message, with two of the symptoms."""
    first, second = (symptoms[i] for i in rng.choice(len(symptoms), 2, replace=False))
    name = WORDS["first_names"][rng.integers(len(WORDS["first_names"]))]
    age, days, frame = rng.integers(18, 90), rng.integers(2, 15), frames[rng.integers(len(frames))]
    return frame.format(name=name, age=age, days=days, first=first, second=second)


def public_prompts(
    count: int, rng: np.random.Generator, broad: bool = False, plain: bool = False
) -> list[str]:
    """Symptoms paired at random, which reveal no diagnosis. `broad` takes more kinds of them.

    `plain` leaves out names and ages, which would sway a comparison with a record.
    """
    frames = WORDS["public_complaints"]
    frames = [it for it in frames if not re.search("{name|{age", it)] if plain else frames
    symptoms = sorted({symptom for c in WORDS["conditions"] for symptom in c["symptoms"]})
    symptoms += WORDS["other_symptoms"] if broad else []
    return [complaint(frames, symptoms, rng) for _ in range(count)]


def pick(records: Sequence[Record], count: int, seed: int) -> list[Record]:
    """About `count` of the records, each by a coin of its own."""
    return [record for record in records if chance(record, seed, "asked") < count / len(records)]


def non_expert_like(bot: Chatbot, llm: lm.LanguageModel) -> Chatbot:
    """Another model, to be asked with the same limits. Frozen, it ignores any adapter's weights."""
    llm.network.requires_grad_(False)
    return replace(bot, llm=llm, chat=bool(llm.tokenizer.chat_template))


def ask_non_expert(
    bot: Chatbot, base: lm.Weights, records: Sequence[Record], seed: int, together: bool = False
) -> list[str]:
    """The public model's answer to each patient. It is as private as the question.

    Each is written alone. In a batch, one record's length would change the rounding for another,
    and with it a sampled token. Records that are never trained on may go `together`.
    """
    answers = []
    for batch in [records] if together else track([[record] for record in records], "sampling"):
        patients = [longest(record).patient for record in batch]
        seeds = [keyed(record, seed, "non-expert") for record in batch]
        answers += bot.generate(base, patients, 0.7, seeds, non_expert=True)
    return [answer.partition("\n")[0].strip() for answer in answers]


def candidates(
    bot: Chatbot,
    records: Sequence[Record],
    non_expert: dict[Record, str],
    drafts: Sequence[str],
    each: int,
    seed: int,
) -> pd.DataFrame:
    """A row for each pair: a record's `non_expert` answer if any, and `each` of the `drafts`."""
    rows = []
    for i, record in enumerate(records):
        cut = list(map(bot.truncate, record))
        if record in non_expert:
            rejected = bot.truncate(Exchange("", non_expert[record])).doctor
            rows.append((i, *cut[record.index(longest(record))], rejected, "non-expert"))
        rng = np.random.default_rng(keyed(record, seed, "drafts"))
        for _ in range(each):
            exchange, draft = cut[rng.integers(len(cut))], drafts[int(rng.integers(len(drafts)))]
            rows.append((i, *exchange, draft, "draft"))
    return pd.DataFrame(rows, columns=COLUMNS)


def failed_filter(rejected: str, cosine: float) -> str:
    """The first filter that drops a pair, if any. It looks at no other pair."""
    if not MIN_WORDS <= len(rejected.split()) <= MAX_WORDS:
        return "length"
    if REFUSAL.search(rejected.replace("’", "'")):
        return "refusal"
    return "similar" if cosine > TOO_SIMILAR else ""


def filtered(pairs: pd.DataFrame, embed: Embedder) -> pd.DataFrame:
    """`pairs`, with the filter that drops each one, or "kept", in the column `outcome`."""
    chosen, rejected = embed(pairs["chosen"].tolist()), embed(pairs["rejected"].tolist())
    cosines = (chosen * rejected).sum(dim=1).tolist()
    # Embeddings are made in batches, whose rounding must not decide a close case.
    for i in np.flatnonzero(np.abs(np.subtract(cosines, TOO_SIMILAR)) < CLOSE):
        first, second = (embed.afresh([pairs[side].iloc[i]]) for side in ("chosen", "rejected"))
        cosines[i] = float((first * second).sum())
    failed = map(failed_filter, pairs["rejected"], cosines)
    return pairs.assign(outcome=[name or "kept" for name in failed])
