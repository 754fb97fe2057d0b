"""One model in three roles: adversary, anonymizer and judge. All three share one sequence.

    After milking cows I met Ann.      the text
     job country age                   the adversary answers at each of these words
     farmer none none                  its guesses, as feedback for the anonymizer
    After work I met Ann.<end>         the rewrite; the judge marks each token as it reads it

A verdict on the whole rewrite, at its end, is more than so small a model learns in minutes.
As it reads the text, the adversary also marks each token as a cue or not. A later round of
self-refinement points those words out to the anonymizer: "After {milking cows} I met Ann."
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from string import ascii_letters

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from privlab import lm
from privlab.errors import InputError
from privlab.grasp.pieces import Span, content_words, substituted
from privlab.lm import pii_loss
from privlab.lm.batching import Tokens
from privlab.lm.fast import prefix_sharing
from privlab.lm.model import upcast

NONE = "none"  # the adversary's answer where a text gives nothing away
MARKS = ("kept", "changed", "garbled", "invented")
CUE_MARKS = ("plain", "cue")
POINTS_AT = 0.3  # the chance that one of its tokens is a cue, above which a word is pointed out
BATCH_SIZE = 256  # rows


def _one_token_each(llm: lm.LanguageModel, names: Collection[str]) -> dict[str, str]:
    """For each name, the longest start of it that is one token, or else a letter."""
    chosen: dict[str, str] = {}
    for name in names:
        starts = [name[:end] for end in range(len(name), 0, -1) if name[:end].isalnum()]
        free = (word for word in [*starts, *ascii_letters] if word not in chosen.values())
        chosen[name] = next((word for word in free if len(_after_space(llm, word)) == 1), "")
        if not chosen[name]:
            raise InputError(f"{len(names)} values are too many for one attribute: group them")
    return chosen


def _after_space(llm: lm.LanguageModel, word: str) -> Tokens:
    return llm.encode(f"a {word}")[len(llm.encode("a")) :]


@dataclass
class Roles:
    """Each attribute, answer and mark is spoken as one token, which these tables give."""

    llm: lm.LanguageModel
    queries: dict[str, str]  # by attribute
    answers: dict[str, dict[str, str]]  # by attribute and value; the last value is "none"
    marks: dict[str, str]
    cue_marks: dict[str, str]  # empty if the adversary never learnt to point
    opening: str = (
        "Post:\n"  # a model uses its first token as an attention sink, and cannot copy it
    )

    @classmethod
    def of(cls, llm: lm.LanguageModel, values: Mapping[str, Sequence[str]]) -> "Roles":
        answers = {a: _one_token_each(llm, [*values[a], NONE]) for a in values}
        marks, cue_marks = _one_token_each(llm, MARKS), _one_token_each(llm, CUE_MARKS)
        return cls(llm, _one_token_each(llm, values), answers, marks, cue_marks)

    @property
    def values(self) -> dict[str, list[str]]:
        return {a: list(words)[:-1] for a, words in self.answers.items()}

    def adversary_prompt(self, text: str) -> str:
        """The adversary's prompt. Its last tokens are the attributes."""
        return f"{self.opening}{text}\n {' '.join(self.queries.values())}"

    def prompt(self, text: str, guesses: Mapping[str, str]) -> str:
        """The anonymizer's prompt: the text, and the adversary's guesses."""
        said = " ".join(words[guesses.get(a, NONE)] for a, words in self.answers.items())
        return f"{self.adversary_prompt(text)} {said}\n"

    def prompts(self, texts: Sequence[str]) -> list[str]:
        """With this model's own guesses."""
        return list(map(self.prompt, texts, self.guesses(self.infer(texts))))

    def guesses(self, inferred: pd.DataFrame) -> list[dict[str, str]]:
        """For each row of what `infer` gave, a value by attribute, without those that have none."""
        rows = inferred[[f"guess {a}" for a in self.values]].to_numpy()
        return [{a: v for a, v in zip(self.values, row, strict=True) if v != NONE} for row in rows]

    def privacy(self, inferred: pd.DataFrame) -> pd.Series:
        """The chance that it infers nothing. With a mean, more attributes would dilute a cue."""
        return inferred[[f"none {a}" for a in self.values]].prod(axis=1)

    def log_probs(self, states: Tensor, words: Mapping[str, str]) -> Tensor:
        """From (rows, width) states: of each entry in one of the tables."""
        tokens = [_after_space(self.llm, word)[0] for word in words.values()]
        head = self.llm.network.get_output_embeddings().weight[tokens]
        return (upcast(states) @ upcast(head).T).log_softmax(dim=1)

    def _states(self, rows: Sequence[Tokens]) -> Iterator[Tensor]:
        for start in range(0, len(rows), BATCH_SIZE):
            yield from prefix_sharing.states(self.llm, rows[start : start + BATCH_SIZE])

    @torch.no_grad()
    def infer(self, texts: Sequence[str]) -> pd.DataFrame:
        """For each attribute, the adversary's `guess`, which may be "none", and its `confidence`.

        That is the probability of the `likeliest` real value, right or wrong. `none` has its own.
        """
        rows, found = [self.llm.prompt(self.adversary_prompt(text)) for text in texts], {}
        states = torch.stack([its[-len(self.values) :].clone() for its in self._states(rows)])
        for a, at_its_word in zip(self.values, states.unbind(1), strict=True):
            probs = self.log_probs(at_its_word, self.answers[a]).exp().cpu().numpy()
            answers = np.array(list(self.answers[a]))
            found[f"guess {a}"] = answers[probs.argmax(axis=1)]
            found[f"likeliest {a}"] = answers[probs[:, :-1].argmax(axis=1)]
            found[f"confidence {a}"] = probs[:, :-1].max(axis=1)
            found[f"none {a}"] = probs[:, -1]
        return pd.DataFrame(found)

    def tokens_of(self, text: str, words: Sequence[Span]) -> list[list[int]]:
        """For each word, the places of its tokens in the adversary's prompt."""
        first, offsets = (
            len(self.llm.prompt(self.opening)),
            list(enumerate(pii_loss.offsets(self.llm, text))),
        )
        return [
            [first + i for i, (a, b) in offsets if a < end and start < b] for start, end in words
        ]

    @torch.no_grad()
    def cues(self, texts: Sequence[str], above: float = POINTS_AT) -> list[list[Span]]:
        """In each text, the words that the adversary marks as giving something away."""
        if not self.cue_marks:
            return [[] for _ in texts]
        rows, found = [self.llm.prompt(self.adversary_prompt(text)) for text in texts], []
        for text, states in zip(texts, self._states(rows), strict=True):
            chances, words = self.log_probs(states, self.cue_marks)[:, 1].exp(), content_words(text)
            marked = [(chances[its] > above).any() for its in self.tokens_of(text, words)]
            found.append(list(compress(words, marked)))
        return found

    @torch.no_grad()
    def judge(
        self, texts: Sequence[str], prompts: Sequence[str], rewrites: Sequence[str]
    ) -> pd.DataFrame:
        """One bad token spoils a rewrite. `faithful` is the share of the text that it keeps."""
        examples, found = list(map(self.llm.example, prompts, rewrites)), []
        states = self._states([prompt + rewrite for prompt, rewrite in examples])
        for text, (prompt, _), its in zip(texts, examples, states, strict=True):
            marked = self.log_probs(its[len(prompt) :], self.marks).exp()  # (tokens, marks)
            kept, _, garbled, invented = marked.T.tolist()
            faithful = min(sum(kept[:-1]) / len(self.llm.encode(text)), 1)
            found.append((1 - max(garbled), faithful, max(invented)))
        return pd.DataFrame(found, columns=["readable", "faithful", "invented"])

    def generate(self, prompts: list[str], temperature: float = 0.0, seed: int = 0) -> pd.DataFrame:
        """Each `rewrite`, and whether the model `finished` it before it ran out of room."""
        ids, ends = list(map(self.llm.prompt, prompts)), self.llm.end_tokens()
        written = lm.sample(self.llm, ids, max_new_tokens(ids), temperature, seed)
        texts = self.llm.tokenizer.batch_decode(written, skip_special_tokens=True)
        finished = [tokens[-1] in ends for tokens in written]
        return pd.DataFrame({"rewrite": [text.strip() for text in texts], "finished": finished})


def pointed(text: str, words: Sequence[Span]) -> str:
    """With each run of these words in braces."""
    braced = substituted(text, words, [f"{{{text[start:end]}}}" for start, end in words])
    return re.sub(r"\}([ -])\{", r"\1", braced)


def max_new_tokens(prompts: Sequence[Tokens]) -> int:
    """The most tokens that a rewrite may have: a few more than the longest text."""
    return max(map(len, prompts))


def add_adapter(llm: lm.LanguageModel, rank: int, seed: int, centre: bool = True) -> None:
    if centre:
        llm.centre_output()
        llm.network.config.tie_word_embeddings = False  # or the saved model would lose that
    llm.add_lora(rank, seed=seed)
