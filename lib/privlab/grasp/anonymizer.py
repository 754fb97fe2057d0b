"""A trained anonymizer, and its folder."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import islice, pairwise
from pathlib import Path

import pandas as pd

from privlab import lm
from privlab.errors import InputError
from privlab.grasp import identifiers, refining, scope
from privlab.grasp.pieces import Span, cut, cut_a_sentence, substituted
from privlab.grasp.reward import Reward
from privlab.grasp.roles import NONE, Roles, guesses_in

FORMAT, FILE = 1, "anonymizer.json"
WORD_TABLES, GUARDS = ("queries", "answers", "marks"), ("floor", "shortest", "longest")
LONE_SURROGATE = re.compile("[\ud800-\udfff]")  # half an emoji, which no tokenizer takes
SEAM = 6  # words on each side of a cut that the adversary reads together


@dataclass(frozen=True)
class Rewrite:
    text: str
    flags: tuple[str, ...]  # why it should not be used; empty if no reason was found


def _listed(texts: Iterable[str]) -> list[str]:
    # To iterate over one of these gives its keys, which would come back as if they were rewrites.
    if isinstance(texts, Mapping) or hasattr(texts, "columns"):
        kind = type(texts).__name__
        raise InputError(f"texts must be a list of strings, not a {kind}: give its column of texts")
    if isinstance(texts, Iterable) and not isinstance(texts, str | bytes):
        texts = list(texts)
        if all(isinstance(text, str) for text in texts):
            return [LONE_SURROGATE.sub("\ufffd", text) for text in texts]
    raise InputError("texts must be a list of strings")


@dataclass(frozen=True, repr=False, eq=False)
class Anonymizer:
    """Get one with `load`."""

    _roles: Roles
    _frozen: lm.Weights  # the adversary's and the judge's
    _writer: lm.Weights
    _guards: Reward
    _piece_tokens: int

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
        return self._roles.values

    def _save(self, folder: Path) -> None:
        import peft

        llm = self._roles.llm
        for name, weights in {"frozen": self._frozen, "writer": self._writer}.items():
            llm.set_weights(weights)
            llm.network.save_pretrained(folder / name, save_embedding_layers=False)
        base = peft.get_base_model_state_dict(llm.network)
        llm.network.get_base_model().save_pretrained(folder / "base", state_dict=base)
        llm.tokenizer.save_pretrained(folder / "base")
        stored = {"format": FORMAT, "piece_tokens": self._piece_tokens}
        stored |= {name: getattr(self._guards, name) for name in GUARDS}
        stored |= {name: getattr(self._roles, name) for name in WORD_TABLES}
        (folder / FILE).write_text(json.dumps(stored, indent=1) + "\n", encoding="utf-8")

    def rewrite(self, texts: Iterable[str], rounds: int = 3) -> list[Rewrite]:
        """One rewrite for each text, with placeholders for names and contact details.

        A long text is done in pieces, and has all their flags.
        """
        return self._by_round(texts, rounds)[-1]

    def _by_round(self, texts: Iterable[str], rounds: int) -> list[list[Rewrite]]:
        texts = _listed(texts)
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
        places, encode = self._places(masked), self._roles.llm.encode
        found = {
            "not English": not scope.is_english(text),
            "unfamiliar": not all(scope.is_familiar(masked[a:b], encode) for a, b in places),
            "long sentence": cut_a_sentence(masked, places),
        }
        return [flag for flag, raised in found.items() if raised]

    def _by_model(self, texts: list[str], rounds: int = 3) -> list[list[Rewrite]]:
        """The paper's method alone, after each round. It leaves identifiers in."""
        if rounds < 1:
            raise InputError(f"rounds must be 1 or more, not {rounds}")
        places = [self._to_rewrite(text) for text in texts]
        pieces = [text[a:b] for text, spans in zip(texts, places, strict=True) for a, b in spans]
        if not pieces:
            return [[Rewrite(text, ()) for text in texts]] * rounds
        done = refining.rounds(
            self._roles, self._frozen, self._writer, pieces, self._guards, rounds
        )
        return [self._assembled(texts, places, written) for written in done]

    def _guesses(self, text: str) -> list[tuple[str, str, float]]:
        """The adversary's surest guess at each attribute in any piece, with its confidence."""
        if not (pieces := [text[start:end] for start, end in self._places(text)]):
            return []
        self._roles.llm.set_weights(self._frozen)
        inferred, found = self._roles.infer(pieces), []
        for a in self._roles.values:
            surest = inferred.iloc[inferred[f"confidence {a}"].argmax()]
            found.append((a, surest[f"guess {a}"], surest[f"confidence {a}"]))
        return [guess for guess in found if guess[1] != NONE]

    def _places(self, text: str) -> list[Span]:
        return cut(text, lambda it: len(self._roles.llm.encode(it)) <= self._piece_tokens)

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
        failed = self._guards.failures(written).assign(unfinished=~written["finished"])
        rows = zip(failed.to_numpy(), self._suggested(written), strict=True)
        return [[*failed.columns[row], *suggested] for row, suggested in rows]

    def _seam_flags(self, pieces: list[str]) -> list[str]:
        """A cue that was cut in two shows in neither piece."""
        words = pairwise(piece.split() for piece in pieces)
        if not (seams := [" ".join(left[-SEAM:] + right[:SEAM]) for left, right in words]):
            return []
        self._roles.llm.set_weights(self._frozen)
        return [flag for some in self._suggested(self._roles.infer(seams)) for flag in some]

    def _suggested(self, inferred: pd.DataFrame) -> list[list[str]]:
        guesses = guesses_in(inferred, self.attributes)
        return [[f"suggests {attribute}" for attribute in guessed] for guessed in guesses]
