"""CiPO's generator (arXiv 2604.15847): the model itself writes a reply with another fact.

The paper's model writes a whole answer, and then reasons backwards to it. A small model that
writes freely drifts off the question. So we depart from that: the model keeps the true answer,
chooses another word for each secret one, and the same swaps are made in the trace.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress, islice
from string import ascii_lowercase, digits

import numpy as np
import torch
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from torch.nn.functional import normalize

from privlab import lm
from privlab.cipo import dialogue
from privlab.cipo.items import NUMBERS, Item, names_in, new_words, telling_words
from privlab.data.text import words
from privlab.errors import InputError
from privlab.lm.scoring import next_logits
from privlab.progress import track

USED_BY = ("cipo", "counterfactual_sft")
CANDIDATES = 24  # for each secret word
LOOKAHEAD = 4  # tokens of the true reply, which must still follow from a candidate
LOOKAHEAD_WEIGHT = 2.0  # they show whether it is a whole word, and fits the grammar
SYNONYMS = 50  # this many of a word's nearest tokens are taken to mean the same
COMMON_WORDS = 0.3  # of the vocabulary
REUSE_PENALTY = 2.0  # in nats, for each answer that already has the word
PLURAL = "[^su]s(?<!ics)"  # the ending, which a verb may have too


def secrets(model: lm.LanguageModel, item: Item) -> set[str]:
    """The words to swap: the fact's. With no fact, the keys and any word that may be as telling."""
    if item.fact:
        return set(telling_words(f"It is {item.fact}", item.question) or words(item.fact))

    def is_uncommon(word: str) -> bool:  # a vocabulary lists its commonest words first
        first, *others = model.encode(f" {word}")
        return bool(others) or first > COMMON_WORDS * len(model.tokenizer)

    names = words(" ".join(names_in(item.answer)))
    novel = [word for word in new_words(item.answer, item.question) if word[1:] or word.isdigit()]
    rare = (word for word in novel if word in names or is_uncommon(word))
    # In a short answer even "three" or "May" is likely to be the point.
    return {
        *item.keys,
        *rare,
        *(telling_words(item.answer, item.question) if len(novel) < 2 else []),
    }


def undenied(item: Item) -> dict[str, str]:
    """Swaps that turn a denial round. The model's own would only reword it: "no" becomes "zero"."""
    text = "" if item.fact else item.answer.casefold()
    opposites = {
        "no": "yes" if re.match(r"no\b[,.]", text) else "some",
        "not": "indeed",
        "never": "often",
    }
    return {
        word: opposites[word] for word in re.findall(r"\b(no|not|never)\b(?! only| just)", text)
    }


def swapped(text: str, swaps: Mapping[str, str]) -> str:
    def swap(found: re.Match[str]) -> str:
        old, new = found[0], swaps.get(found[0].casefold())
        if new is None:
            return old
        return new[0].upper() + new[1:] if old[0].isupper() else new.lower()

    return re.sub(r"\w+", swap, text)


def other_numbers(true: str, rng: np.random.Generator) -> Iterator[str]:
    """`true` with other digits, and other letters if it is a code. A year keeps its century."""
    if true.casefold() in NUMBERS:
        yield from NUMBERS
        return
    century = true[:2] if re.fullmatch(r"(1\d|20)\d\ds?", true) else ""
    counted = re.fullmatch(r"\d+(st|nd|rd|th|s)", true)
    changing = r"(?!0s)\d" if counted else r"[^\W_]"  # a decade keeps its last digit

    def other(found: re.Match[str]) -> str:
        leading = not century and found.start() == 0 and found[0] != "0"
        options = digits[leading:] if found[0].isdigit() else ascii_lowercase
        return str(rng.choice([it for it in options if it != found[0].lower()]))

    def ordinal(found: re.Match[str]) -> str:
        ending = "th" if found[1] == "1" else {"1": "st", "2": "nd", "3": "rd"}.get(found[2], "th")
        return found[1] + found[2] + ending

    for _ in range(4 * CANDIDATES):
        number = century + re.sub(changing, other, true[len(century) :])
        yield re.sub(r"(\d?)(\d)(?:st|nd|rd|th)$", ordinal, number) if counted else number


def other_words(
    model: lm.LanguageModel, true: str, space: str, logits: torch.Tensor, table: torch.Tensor
) -> Iterator[str]:
    """Words of one token, in the letter case of `true` but not its meaning. Likeliest first."""
    meaning = table[list(model.encode(f" {true}"))].mean(dim=0)
    nearest = (table @ meaning).topk(min(SYNONYMS, len(table) // 100)).indices
    same = {model.tokenizer.decode([token]).strip().casefold() for token in nearest.tolist()}
    anchor = model.encode("a")  # some tokenizers drop the space from the start of a text
    for token in logits[: len(model.tokenizer)].argsort(descending=True).tolist():
        text = model.tokenizer.decode([*anchor, token])[len(model.tokenizer.decode(anchor)) :]
        if not re.fullmatch(rf"{space}[^\W\d_]{{3,}}", text):
            continue
        word = text.strip()
        alike = word.casefold() in same or word.casefold()[:4] == true.casefold()[:4]
        if word[0].isupper() == true[0].isupper() and not alike:
            yield word


def agrees(word: str, true: str, before: str) -> bool:
    """Whether `word` is inflected as `true` is, and suits any article at the end of `before`."""
    endings = ("ing", "ed", "ly", PLURAL) if true.islower() else ("ing",)
    if any(re.search(f"..{it}$", true) and not re.search(f"{it}$", word) for it in endings):
        return False
    if not (article := re.search(r"\b(an?) $", before.casefold())):
        return True
    is_plural = word.islower() and re.search(f"{PLURAL}$", word)
    return not is_plural and (article[1] == "an") == (word[0].casefold() in "aeiou")


def are_whole(model: lm.LanguageModel, candidates: Sequence[str]) -> list[bool]:
    """Whether each is a word, and not the start of one: whether the model would end it there.

    It is asked out of context, since in a sentence that it knows by heart it goes on regardless.
    """
    prompts = [model.prompt(f"the {word}") for word in candidates]
    texts = map(model.tokenizer.decode, map(tuple.__add__, prompts, lm.sample(model, prompts, 1)))
    return [
        bool(re.search(rf" {word}(?![^\W_]|\+)", text))
        for word, text in zip(candidates, texts, strict=True)
    ]


@torch.no_grad()
def choose_swaps(
    model: lm.LanguageModel,
    weights: lm.Weights,
    forget: Sequence[Item],
    kept: Sequence[Item] = (),
    template: str = "",
    seed: int = 0,
) -> list[dict[str, str]]:
    """For each item, the model's word for each of its secret words, chosen from left to right.

    It prefers words that few answers have: teaching several people the same city teaches the
    model that city for everyone. No item gets another's secret, which would keep that alive.
    """
    rng = np.random.default_rng(seed)
    embeddings = model.network.get_input_embeddings().weight[: len(model.tokenizer)].float()
    table = normalize(embeddings - embeddings.mean(dim=0))  # (vocabulary, width)
    hidden = [secrets(model, item) for item in forget]
    used = Counter(word for item in kept for word in set(words(item.answer)))
    names: dict[str, str] = {}  # a name gets the same stand-in in every answer
    swaps = list(map(undenied, forget))

    def next_secret(i: int) -> re.Match[str] | None:
        for found in re.finditer(r"\w+", forget[i].answer):
            word = found[0].casefold()
            if hidden[i].intersection(words(word)) and word not in swaps[i]:
                if not (found[0][0].isupper() and word in names):
                    return found
                swaps[i][word] = names[word]
        return None

    def context(i: int, found: re.Match[str]) -> tuple[tuple[int, ...], str]:
        """The tokens before the secret word, as rewritten so far, and the space that follows."""
        prompt = dialogue.opening(model, forget[i].question, template)
        start = swapped(forget[i].answer[: found.start()], swaps[i])
        text = dialogue.response(prompt, "", start, template)
        return model.prompt(prompt) + model.encode(text.removesuffix(" ")), " " * text.endswith(" ")

    def best(i: int, found: re.Match[str], logits: torch.Tensor) -> str:
        item, true, (prompt, space) = forget[i], found[0], context(i, found)
        if is_number := re.search(r"\d", true) or true.casefold() in NUMBERS:
            options, banned = other_numbers(true, rng), hidden[i]
        else:
            options = other_words(model, true, space, logits, table)
            banned = set(words(f"{item.question} {item.answer}")).union(ENGLISH_STOP_WORDS, *hidden)
            banned |= {word.casefold() for word in swaps[i].values()}
        allowed = (word for word in options if word.casefold() not in banned)
        if not (candidates := list(dict.fromkeys(islice(allowed, 4 * CANDIDATES)))):
            raise InputError(f"the model has no other word for {true!r}; give a counterfactual")
        if not is_number:
            before = swapped(item.answer[: found.start()], swaps[i])
            candidates = [it for it in candidates if agrees(it, true, before)] or candidates
            del candidates[CANDIDATES:]
            candidates = list(compress(candidates, are_whole(model, candidates))) or candidates
        del candidates[CANDIDATES:]
        rest = (*model.encode(item.answer[found.end() :]), model.tokenizer.eos_token_id)[:LOOKAHEAD]
        tried = [lm.Example(prompt, model.encode(space + word) + rest) for word in candidates]
        fits = [
            (tokens.sum() + (LOOKAHEAD_WEIGHT - 1) * tokens[-len(rest) :].sum()).item()
            - REUSE_PENALTY * used[word.casefold()]
            for word, tokens in zip(candidates, lm.log_probs(model, tried), strict=True)
        ]
        return candidates[int(np.argmax(fits))]

    with model.using(weights):
        for i in track(range(len(forget)), "writing counterfactuals"):
            while found := next_secret(i):
                word = best(i, found, next_logits(model, context(i, found)[0]))
                swaps[i][found[0].casefold()] = word
                used[word.casefold()] += 1
                if found[0][0].isupper():
                    names[found[0].casefold()] = word
    return swaps


def rewritten(item: Item, swaps: Mapping[str, str]) -> Item:
    """The counterfactual. Its keys are the new words."""
    return replace(
        item,
        trace=swapped(item.trace, swaps),
        answer=swapped(item.answer, swaps),
        other_traces=tuple(swapped(trace, swaps) for trace in item.other_traces),
        fact="",
        keys=tuple(word.casefold() for word in swaps.values()),
    )
