"""GRASP (Ghiasvand and Sehatbakhsh, arXiv 2608.06526): train an anonymizer, use it, and save it.

Each stage's file lists our departures. To replace identifiers, and to raise flags, is our addition.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from privlab import lm
from privlab.errors import InputError
from privlab.grasp import examples, identifiers, infilling, inputs, scope, slips, storage
from privlab.grasp import second_opinion as opinion
from privlab.grasp.comments import Comment
from privlab.grasp.grpo import GRPOConfig, train_grpo
from privlab.grasp.pieces import Span, cut, cut_a_sentence, substituted
from privlab.grasp.probe import Probe, load_encoder
from privlab.grasp.reward import Reward, RewardFunction, parts, rewards_from
from privlab.grasp.rewording import reworded
from privlab.grasp.roles import NONE, Roles, add_adapter
from privlab.grasp.self_refinement import refine
from privlab.grasp.sft import SFTConfig, train_sft
from privlab.grasp.teacher import State, most_private

MODEL = "distilbert/distilgpt2"
# In real texts the cues are fewer than on the forum and the adversary is less sure.
REWARD, SFT, GRPO = Reward(floor=0.5), SFTConfig(), GRPOConfig()
HELD_OUT = 5  # one text in so many sets the probes' thresholds, and does not teach them
MAY_BE_CUE = 0.03  # the chance, above which a word may be edited
SEAM = 6  # words on each side of a cut that are read together
Flags = dict[str, list[str]]  # each with the words that gave cause, if any did


@dataclass(frozen=True)
class Rewrite:
    text: str
    flags: tuple[str, ...]  # why it should not be used; empty if no reason was found
    causes: dict[str, tuple[str, ...]] = field(default_factory=dict, compare=False)  # by flag

    @property
    def reasons(self) -> list[str]:
        """Each flag, with the words that gave cause: "suggests job (ward, charting)"."""
        words = {flag: f" ({', '.join(its)})" for flag, its in self.causes.items()}
        return [flag + words.get(flag, "") for flag in self.flags]


@dataclass(frozen=True, repr=False, eq=False)
class Anonymizer:
    """Get one with `train` or `load`."""

    roles: Roles
    frozen: lm.Weights  # after SFT: the adversary's and the judge's
    policy: lm.Weights  # after GRPO
    guards: Reward
    piece_tokens: int
    second_opinion: Probe | None = None

    @classmethod
    def train(
        cls,
        texts: Iterable[str],
        labels: Any,
        *,
        model: Any = None,
        tokenizer: Any = None,
        teacher: Callable[[list[str]], Iterable[str]] | None = None,
        reward: RewardFunction = REWARD,
        sft: SFTConfig = SFT,
        grpo: GRPOConfig = GRPO,
        rank: int = 32,
        piece_tokens: int | None = None,
        cues: Any = None,
        grpo_texts: Iterable[str] | None = None,
        second_opinion: bool = True,
        seed: int = 0,
    ) -> "Anonymizer":
        """SFT on a teacher's rewrites, then GRPO, on a copy of `model` or else on distilgpt2.

        `labels` has a row for each text and a column for each attribute, blank where the text does
        not give it away. `teacher(texts)` gives a rewrite of each text, and `reward(parts)` a
        number for each row of `reward.parts`. docs/grasp.md describes every keyword.
        """
        comments, values = inputs.labelled(texts, labels, cues)
        inputs.require_numbers(rank=rank, seed=seed)
        inputs.require_numbers(piece_tokens=1 if piece_tokens is None else piece_tokens)
        inputs.require_kinds(teacher=(teacher or str, Callable), reward=(reward, Callable))
        inputs.require_kinds(sft=(sft, SFTConfig), grpo=(grpo, GRPOConfig))
        comments = examples.shuffled(comments, rng := np.random.default_rng(seed))
        if grpo_texts is None:
            grpo_texts = [comment.text for comment in comments if comment.labels]
        if len(grpo_texts := inputs.lines(grpo_texts, "grpo_texts")) < grpo.batch_size:
            raise InputError(f"GRPO needs {grpo.batch_size} labelled texts, not {len(grpo_texts)}")

        llm = lm.load(MODEL) if model is None and tokenizer is None else lm.wrap(model, tokenizer)
        llm.tokenizer.split_special_tokens = True  # a text that spells one must not end there
        inputs.require_short(llm, [c.text for c in comments] + grpo_texts, piece_tokens or 0)
        add_adapter(llm, rank, seed)
        roles, start, few = Roles.of(llm, values), llm.weights(), grpo_texts[:2]
        rewards_from(reward, parts(roles, few, roles.prompts(few), few))  # or it fails after SFT
        encoder = load_encoder(opinion.ENCODER, llm.device.type) if second_opinion else None

        count, held = sft.steps * sft.batch_size, max(len(comments) // HELD_OUT, 1)
        taught = comments[:count]
        if teacher:
            rewrites = inputs.rewrites_by(teacher, [comment.text for comment in taught])
            steps = [
                [State(c.text, {"": ("", 1.0)}, 1.0), State(rewrite, {}, 1.0)]
                for c, rewrite in zip(taught, rewrites, strict=True)
            ]
        else:
            helpers = infilling.load_helpers(llm.device.type)
            local = infilling.InfillingTeacher(helpers, comments[held:], comments[:held], values)
            steps = local.trajectories([comment.text for comment in taught])
        inputs.require_short(llm, rewrites := most_private(steps))
        inputs.require_changes([comment.text for comment in taught], rewrites)

        wanted = examples.sentences_wanted(count, len(taught))
        plain = [Comment(text) for text in examples.sentences(llm, start, wanted, seed)]
        steps += [[State(comment.text, {}, 1.0)] for comment in plain]
        made = examples.sft_examples(taught + plain, steps, count, True, rng)
        frozen, _ = train_sft(roles, start, made, sft, seed)
        policies, _ = train_grpo(roles, frozen, grpo_texts, rewrites, reward, grpo, seed)

        studied = comments[held:] + examples.cleaned(taught[held:], rewrites[held:])
        probe = opinion.fit(encoder, studied, comments[:held], values) if encoder else None
        guards = reward if isinstance(reward, Reward) else REWARD
        tokens = piece_tokens or examples.piece_tokens(llm, taught + plain)
        return cls(roles, frozen, policies[grpo.steps], guards, tokens, probe)

    @classmethod
    def load(cls, folder: str | Path, device: str = "auto") -> "Anonymizer":
        return cls(*storage.load(Path(folder).expanduser(), device))

    @property
    def attributes(self) -> dict[str, list[str]]:
        """What it was trained to hide, and the values that it knows for each."""
        return self.roles.values

    def save(self, folder: str | Path) -> None:
        """Write a folder for `load`: transformers models, two peft adapters and a JSON file."""
        storage.save(storage.Parts(**vars(self)), Path(folder).expanduser())

    def rewrite(
        self, texts: Iterable[str], rounds: int = 3, *, model_only: bool = False
    ) -> list[Rewrite]:
        """One rewrite for each text, with placeholders for names and contact details.

        A long text is done in pieces, and has all their flags. `model_only` is for measuring the
        paper's method alone: identifiers and slips stay in, and no text is out of scope.
        """
        if model_only:
            return self._by_model(inputs.strings(texts), rounds, careful=False)[-1]
        return self.by_round(texts, rounds)[-1]

    def by_round(self, texts: Iterable[str], rounds: int) -> list[list[Rewrite]]:
        """What `rewrite` gives after each round."""
        texts = inputs.strings(texts)
        masked = list(map(identifiers.removed, texts))
        doubts = list(map(self._doubts, texts, masked))
        removed = cache(identifiers.removed)  # most rounds change nothing
        # The model may write a name of its own, or one from its training texts.
        return [
            [
                Rewrite(removed(rewrite.text), (*its, *rewrite.flags), rewrite.causes)
                for rewrite, its in zip(rewrites, doubts, strict=True)
            ]
            for rewrites in self._by_model(masked, rounds, careful=True)
        ]

    def _doubts(self, text: str, masked: str) -> list[str]:
        """Flags for a text on which the model's verdict means nothing."""
        places, encode = self._places(masked), self.roles.llm.encode
        found = {
            "not English": not scope.is_english(text),
            "unfamiliar": not all(scope.is_familiar(masked[a:b], encode) for a, b in places),
            "long sentence": cut_a_sentence(masked, places),
        }
        return [flag for flag, raised in found.items() if raised]

    def _by_model(self, texts: list[str], rounds: int, careful: bool) -> list[list[Rewrite]]:
        inputs.require_numbers(rounds=rounds)
        places = [self._to_rewrite(text) for text in texts]
        pieces = [text[a:b] for text, spans in zip(texts, places, strict=True) for a, b in spans]
        if not pieces:
            return [[Rewrite(text, ()) for text in texts]] * rounds
        given = self.roles, self.frozen, self.policy, pieces, self.guards, rounds
        done = refine(*given, mend=self._mended if careful and self.roles.cue_marks else None)
        with self.roles.llm.using(self.frozen):
            return [self._assembled(texts, places, written) for written in done]

    def _mended(self, texts: list[str], rewrites: list[str]) -> list[str]:
        """With the policy's slips undone, and its words chosen again."""
        rewrites = list(map(slips.undone, texts, rewrites, self.roles.cues(texts, MAY_BE_CUE)))
        if not (probe := self.second_opinion):
            return rewrites
        return list(map(partial(reworded, self.roles, probe), texts, rewrites))

    def guesses(self, text: str) -> list[tuple[str, str, float]]:
        """The adversary's surest guess at each attribute in any piece, with its confidence."""
        if not (pieces := [text[start:end] for start, end in self._places(text)]):
            return []
        with self.roles.llm.using(self.frozen):
            inferred, found = self.roles.infer(pieces), []
        for a in self.roles.values:
            surest = inferred.iloc[inferred[f"confidence {a}"].argmax()]
            found.append((a, surest[f"guess {a}"], surest[f"confidence {a}"]))
        return [guess for guess in found if guess[1] != NONE]

    def _places(self, text: str) -> list[Span]:
        return cut(text, lambda it: len(self.roles.llm.encode(it)) <= self.piece_tokens)

    def _to_rewrite(self, text: str) -> list[Span]:
        """The model copies a placeholder within a piece, but garbles one that opens it."""
        places = []
        for start, end in self._places(text):
            opening = identifiers.OPENING.match(text, start, end)
            places.append((opening.end() if opening else start, end))
        return [(start, end) for start, end in places if start < end]

    def _assembled(
        self, texts: list[str], places: list[list[Span]], written: pd.DataFrame
    ) -> list[Rewrite]:
        pieces, flags, rewrites = iter(written["rewrite"]), iter(self.flags(written)), []
        for text, spans in zip(texts, places, strict=True):
            its = list(islice(pieces, len(spans)))
            raised: Flags = {}
            for some in [*islice(flags, len(spans)), *self._at_seams(its)]:
                for flag, words in some.items():
                    raised.setdefault(flag, []).extend(words)
            causes = {flag: tuple(dict.fromkeys(words)) for flag, words in raised.items() if words}
            rewrites.append(Rewrite(substituted(text, spans, its), tuple(raised), causes))
        return rewrites

    def flags(self, written: pd.DataFrame) -> list[Flags]:
        """For each row of what `refine` gave. The model must have its frozen weights."""
        failed = self.guards.failures(written).assign(unfinished=~written["finished"])
        suggested = self._suggested([*written["rewrite"]], self.roles.guesses(written))
        rows = zip(failed.to_numpy(), suggested, strict=True)
        return [{flag: [] for flag in failed.columns[row]} | its for row, its in rows]

    def _at_seams(self, pieces: list[str]) -> list[Flags]:
        """A cue that was cut in two shows in neither piece."""
        words = pairwise(piece.split() for piece in pieces)
        if not (seams := [" ".join(left[-SEAM:] + right[:SEAM]) for left, right in words]):
            return []
        return self._suggested(seams, self.roles.guesses(self.roles.infer(seams)))

    def _suggested(self, texts: list[str], guesses: list[dict[str, str]]) -> list[Flags]:
        """By the second opinion, or by the adversary."""
        found = opinion.causes(self.second_opinion, texts, self.roles.values)
        guessed = [n for n, its in enumerate(guesses) if its]
        for n, cues in zip(guessed, self.roles.cues([texts[n] for n in guessed]), strict=True):
            found[n] = {a: [texts[n][slice(*cue)] for cue in cues] for a in guesses[n]} | found[n]
        return [{f"suggests {a}": words for a, words in its.items()} for its in found]
