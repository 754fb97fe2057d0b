"""What GRASP is compared with: ways to rewrite that know no attribute, and a blind reward."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
import transformers

from privlab import lm
from privlab.grasp import pieces
from privlab.grasp.comments import content
from privlab.grasp.reward import RewardFunction
from privlab.lm import entities
from privlab.progress import track
from privlab.studies.grasp.forum import ScriptedTeacher

PARAPHRASER = "google/flan-t5-base"
KIND = transformers.AutoModelForSeq2SeqLM


def masked(tagger: lm.LanguageModel, texts: Sequence[str]) -> list[str]:
    """Every named entity, of whatever kind, becomes stars."""
    return [
        pieces.substituted(text, [entity[:2] for entity in found], ["***"] * len(found))
        for text, found in zip(texts, entities.find(tagger, texts), strict=True)
    ]


def untrained_paraphraser(texts: Sequence[str], seed: int) -> lm.LanguageModel:
    sizes: dict[str, Any] = {"num_decoder_layers": 2, "d_ff": 64, "d_kv": 8}
    return lm.tiny(texts, seed, "t5", KIND, decoder_start_token_id=0, pad_token_id=0, **sizes)


@torch.no_grad()
def paraphrased(paraphraser: lm.LanguageModel, texts: Sequence[str], seed: int) -> list[str]:
    """Sampled, since its likeliest paraphrase is mostly a copy."""
    torch.manual_seed(seed)
    written = []
    for first in track(range(0, len(texts), 50), "paraphrasing"):
        asked = [f"Paraphrase this sentence: {text}" for text in texts[first : first + 50]]
        tokens = paraphraser.tokenizer(asked, padding=True, return_tensors="pt")
        output = paraphraser.network.generate(
            **tokens.to(paraphraser.device),
            max_new_tokens=tokens["input_ids"].shape[1],
            do_sample=True,
            top_k=10,
        )
        written += paraphraser.tokenizer.batch_decode(output, skip_special_tokens=True)
    return written


def random_words(texts: Sequence[str], share: float, seed: int) -> list[str]:
    """Each word becomes "something" with this chance, which loses that share of the content."""
    rng = np.random.default_rng(seed)
    return [
        " ".join("something" if rng.random() < share else word for word in text.split())
        for text in texts
    ]


def blind_reward(reward: RewardFunction, teacher: ScriptedTeacher, parts: pd.DataFrame) -> Any:
    """A reward whose adversary is the forum's teacher, and so has that teacher's blind spots."""
    privacy = [
        float(
            all(
                (set(content(cue.words)) - set(content(cue.general))).isdisjoint(content(rewrite))
                for cue in known.cues
            )
        )
        for known, rewrite in zip(
            map(teacher.for_post, parts["text"]), parts["rewrite"], strict=True
        )
    ]
    return reward(parts.assign(privacy=privacy))


def as_tuples(teacher: Any, texts: Sequence[str]) -> list[list[tuple]]:
    """Any teacher's trajectories, in a form that can be cached."""
    return [list(map(tuple, states)) for states in teacher.trajectories(texts)]
