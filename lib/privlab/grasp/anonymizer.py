"""GRASP (Ghiasvand and Sehatbakhsh, arXiv 2608.06526): train an anonymizer, use it, and save it.

Each stage's file lists our departures. To replace identifiers, and to raise flags, is our addition.
"""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from privlab import lm
from privlab.errors import InputError
from privlab.grasp import examples, identifiers, inputs, scope
from privlab.grasp.comments import Comment
from privlab.grasp.grpo import GRPOConfig, train_grpo
from privlab.grasp.pieces import Span, cut, cut_a_sentence, substituted
from privlab.grasp.reward import Reward, RewardFunction, parts, rewards_from
from privlab.grasp.roles import NONE, Roles, add_adapter
from privlab.grasp.self_refinement import refine
from privlab.grasp.sft import SFTConfig, train_sft
from privlab.grasp.teacher import generalizer_for, learn_lexicon

MODEL = "distilbert/distilgpt2"
# In real texts the cues are fewer than on the forum and the adversary is less sure.
REWARD, SFT, GRPO = Reward(floor=0.5), SFTConfig(), GRPOConfig()
FORMAT, FILE = 1, "anonymizer.json"
WORD_TABLES, GUARDS = ("queries", "answers", "marks"), ("floor", "shortest", "longest")
SEAM = 6  # words on each side of a cut that the adversary reads together


@dataclass(frozen=True)
class Rewrite:
    text: str
    flags: tuple[str, ...]  # why it should not be used; empty if no reason was found


@dataclass(frozen=True, repr=False, eq=False)
class Anonymizer:
    """Get one with `train` or `load`."""

    roles: Roles
    frozen: lm.Weights  # after SFT: the adversary's and the judge's
    policy: lm.Weights  # after GRPO
    guards: Reward
    piece_tokens: int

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
        substitutes: Mapping[str, str] | None = None,
        grpo_texts: Iterable[str] | None = None,
        vocabulary: Iterable[str] | None = None,
        seed: int = 0,
        rng: np.random.Generator | None = None,
    ) -> "Anonymizer":
        """SFT on a teacher's rewrites, then GRPO, on a copy of `model` or else on distilgpt2.

        `labels` has a row for each text and a column for each attribute, blank where the text does
        not give it away. `teacher(texts)` gives a rewrite of each text, and `reward(parts)` a
        number for each row of `reward.parts`. docs/grasp.md describes every keyword.
        """
        comments, values = inputs.labelled(texts, labels, cues)
        inputs.require_numbers(rank=rank, seed=seed)
        inputs.require_numbers(piece_tokens=1 if piece_tokens is None else piece_tokens)
        lexicon, rng = learn_lexicon(comments), np.random.default_rng(rng or seed)
        comments, teacher = list(map(lexicon.marked, comments)), teacher or lexicon
        inputs.require_kinds(teacher=(teacher, Callable), reward=(reward, Callable))
        inputs.require_kinds(sft=(sft, SFTConfig), grpo=(grpo, GRPOConfig))
        generalizer = inputs.generalizer(substitutes) if substitutes else generalizer_for(comments)
        if grpo_texts is None:
            grpo_texts = [c.text for c in examples.shuffled(comments, rng) if c.labels]
        if len(grpo_texts := inputs.lines(grpo_texts, "grpo_texts")) < grpo.batch_size:
            raise InputError(f"GRPO needs {grpo.batch_size} labelled texts, not {len(grpo_texts)}")
        vocabulary = None if vocabulary is None else inputs.strings(vocabulary, "vocabulary")

        llm = lm.load(MODEL) if model is None and tokenizer is None else lm.wrap(model, tokenizer)
        llm.tokenizer.split_special_tokens = True  # a text that spells one must not end there
        inputs.require_short(llm, [c.text for c in comments] + grpo_texts, piece_tokens or 0)
        add_adapter(llm, rank, seed)
        roles, start, few = Roles.of(llm, values), llm.weights(), grpo_texts[:2]
        rewards_from(reward, parts(roles, few, roles.prompts(few), few))  # or it fails after SFT

        count = sft.steps * sft.batch_size
        wanted = examples.sentences_wanted(count, len(comments))
        comments += map(Comment, examples.sentences(llm, start, wanted, seed))
        if count % len(comments):  # the last pass covers only some of them
            comments = examples.shuffled(comments, rng)
        taught = examples.partly_cleaned(comments, count, generalizer, rng)
        rewrites = inputs.rewrites_by(teacher, [comment.text for comment in taught])
        inputs.require_short(llm, rewrites)
        made = examples.sft_examples(taught, rewrites, generalizer, rng)
        frozen, _ = train_sft(roles, start, made, sft, seed)

        if vocabulary is None:
            vocabulary = generalizer.general_words() + [it.rewrite for it in made if it.labels]
        policy, _ = train_grpo(roles, frozen, grpo_texts, vocabulary, reward, grpo, seed)
        guards = reward if isinstance(reward, Reward) else REWARD
        return cls(
            roles, frozen, policy, guards, piece_tokens or examples.piece_tokens(llm, comments)
        )

    @classmethod
    def load(cls, folder: str | Path, device: str = "auto") -> "Anonymizer":
        folder = Path(folder).expanduser()
        try:
            stored = json.loads((folder / FILE).read_bytes())
            if (found := stored["format"]) == FORMAT:
                words = [stored[name] for name in WORD_TABLES]
                guards = Reward(**{name: stored[name] for name in GUARDS})
                piece_tokens = stored["piece_tokens"]
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{folder} is not a saved anonymizer: {error}") from None
        if found != FORMAT:
            raise InputError(f"{folder} has format {found!r}; this privlab reads {FORMAT}")
        for part in ("frozen", "writer"):  # or peft would look for it on the Hub, or for a pickle
            if not (path := folder / part / "adapter_model.safetensors").is_file():
                raise InputError(f"{folder} is not whole: {path} is missing")
        import peft  # slow to import

        llm = lm.load(str(folder / "base"), device)
        llm.network = peft.PeftModel.from_pretrained(
            llm.network, folder / "frozen", is_trainable=True
        ).eval()
        frozen = llm.weights()
        peft.set_peft_model_state_dict(llm.network, peft.load_peft_weights(str(folder / "writer")))
        llm.tokenizer.split_special_tokens = True  # a text that spells one must not end there
        return cls(Roles(llm, *words), frozen, llm.weights(), guards, piece_tokens)

    @property
    def attributes(self) -> dict[str, list[str]]:
        """What it was trained to hide, and the values that it knows for each."""
        return self.roles.values

    def save(self, folder: str | Path) -> None:
        """Write a folder for `load`: a transformers model, two peft adapters and a JSON file."""
        import peft

        folder, llm = Path(folder).expanduser(), self.roles.llm
        for name, weights in {"frozen": self.frozen, "writer": self.policy}.items():
            with llm.using(weights):
                llm.network.save_pretrained(folder / name, save_embedding_layers=False)
        base = peft.get_base_model_state_dict(llm.network)
        llm.network.get_base_model().save_pretrained(folder / "base", state_dict=base)
        llm.tokenizer.save_pretrained(folder / "base")
        stored: dict[str, Any] = {"format": FORMAT, "piece_tokens": int(self.piece_tokens)}
        stored |= {name: float(getattr(self.guards, name)) for name in GUARDS}
        stored |= {name: getattr(self.roles, name) for name in WORD_TABLES}
        (folder / FILE).write_text(json.dumps(stored, indent=1) + "\n", encoding="utf-8")

    def rewrite(
        self, texts: Iterable[str], rounds: int = 3, *, model_only: bool = False
    ) -> list[Rewrite]:
        """One rewrite for each text, with placeholders for names and contact details.

        A long text is done in pieces, and has all their flags. `model_only` is for measuring the
        paper's method alone: identifiers stay in, and no flag says that a text is out of scope.
        """
        return (self._by_model if model_only else self.by_round)(inputs.strings(texts), rounds)[-1]

    def by_round(self, texts: Iterable[str], rounds: int) -> list[list[Rewrite]]:
        """What `rewrite` gives after each round."""
        texts = inputs.strings(texts)
        masked = list(map(identifiers.removed, texts))
        doubts = list(map(self._doubts, texts, masked))
        removed = cache(identifiers.removed)  # most rounds change nothing
        # The model may write a name of its own, or one from its training texts.
        return [
            [
                Rewrite(removed(rewrite.text), (*its, *rewrite.flags))
                for rewrite, its in zip(rewrites, doubts, strict=True)
            ]
            for rewrites in self._by_model(masked, rounds)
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

    def _by_model(self, texts: list[str], rounds: int) -> list[list[Rewrite]]:
        inputs.require_numbers(rounds=rounds)
        places = [self._to_rewrite(text) for text in texts]
        pieces = [text[a:b] for text, spans in zip(texts, places, strict=True) for a, b in spans]
        if not pieces:
            return [[Rewrite(text, ()) for text in texts]] * rounds
        done = refine(self.roles, self.frozen, self.policy, pieces, self.guards, rounds)
        with self.roles.llm.using(self.frozen):
            return [self._assembled(texts, places, written) for written in done]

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
        pieces, flags, rewrites = iter(written["rewrite"]), iter(self._flags(written)), []
        for text, spans in zip(texts, places, strict=True):
            its = list(islice(pieces, len(spans)))
            raised = [flag for some in islice(flags, len(spans)) for flag in some]
            raised += self._seam_flags(its)
            whole = substituted(text, spans, its)
            rewrites.append(Rewrite(whole, tuple(dict.fromkeys(raised))))
        return rewrites

    def _flags(self, written: pd.DataFrame) -> list[list[str]]:
        failed = self.guards.failures(written).assign(unfinished=~written["finished"])
        rows = zip(failed.to_numpy(), self._suggested(written), strict=True)
        return [[*failed.columns[row], *suggested] for row, suggested in rows]

    def _seam_flags(self, pieces: list[str]) -> list[str]:
        """A cue that was cut in two shows in neither piece."""
        words = pairwise(piece.split() for piece in pieces)
        if not (seams := [" ".join(left[-SEAM:] + right[:SEAM]) for left, right in words]):
            return []
        return [flag for some in self._suggested(self.roles.infer(seams)) for flag in some]

    def _suggested(self, inferred: pd.DataFrame) -> list[list[str]]:
        return [[f"suggests {a}" for a in guessed] for guessed in self.roles.guesses(inferred)]
