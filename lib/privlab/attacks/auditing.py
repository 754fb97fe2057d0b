"""`audit`: every attack on a model as it stands, each with its control, and one verdict."""

import unicodedata
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch

from privlab import lm, stats
from privlab.attacks import blind, extraction, membership, roc, tokens
from privlab.attacks.membership import ATTACKS, Evidence
from privlab.data.pii import Record, occurs, texts_of, values_in
from privlab.errors import InputError, require_numbers
from privlab.lm.fast import precision
from privlab.tables.spans import documents_in

FPRS = {"tpr_at_1pct_fpr": 0.01, "tpr_at_0.1pct_fpr": 0.001}
MIN_TEXTS = 10  # on each side, for the blind baseline and so for a verdict
MAX_SAMPLE_TOKENS, TOP_K = 256, 40
EXPOSED = 10
LIMITS = {"neighbours": (0, 1000), "samples": (1, 10**7), "seed": (0, 2**32 - 1)}
Metrics = dict[str, dict[str, stats.Estimate]]


@dataclass(frozen=True, repr=False)
class Audit:
    outcome: str  # "leaks", "no leak found", or "no verdict"
    verdict: str  # the outcome and its grounds, in plain sentences
    best: str  # the strongest membership attack
    metrics: Metrics  # by method and metric
    notes: list[str]  # what was left out, or could not be measured
    scores: pd.DataFrame  # a row for each text: `member`, `number`, `verbatim`, and each attack
    # The most exposed members, by number: each token's text and its loss. This alone quotes them.
    exposed: dict[int, list[tuple[str, float]]]

    def __repr__(self) -> str:
        return self.verdict


def distinct(members: Any, non_members: Any) -> tuple[list[dict[int, Record]], list[str]]:
    """Each side's records by their number, without repeats; and a note of what that left out."""
    sides, notes = [], []
    for name, given in {"members": members, "non_members": non_members}.items():
        documents, side = documents_in(given, name, any_label=True), dict[str, tuple[int, Record]]()
        for number, document in enumerate(documents):
            record = Record(document) if isinstance(document, str) else document
            if key := " ".join(unicodedata.normalize("NFKC", record.text).casefold().split()):
                side.setdefault(key, (number, record))
        if len(side) < 2:
            raise InputError(f"{name} must have at least two different texts")
        if left_out := len(documents) - len(side):
            notes.append(f"{left_out:,} of the {name} are empty or repeats, and are left out.")
        sides.append(side)
    if both := [(sides[0][key][0], sides[1][key][0]) for key in sides[0] if key in sides[1]]:
        raise InBoth(both)
    return [dict(side.values()) for side in sides], notes


class InBoth(InputError):
    def __init__(self, pairs: list[tuple[int, int]]) -> None:
        self.pairs = pairs
        super().__init__(
            f"{len(pairs):,} texts are among both the members and the non-members, such as "
            f"members[{pairs[0][0]}] and non_members[{pairs[0][1]}]"
        )


@torch.inference_mode(False)
@torch.no_grad()
def audit(
    model: Any,
    tokenizer: Any,
    members: Any,
    non_members: Any,
    *,
    reference: tuple[Any, Any] | None = None,
    neighbours: int = 1,
    samples: int = 256,
    seed: int = 0,
) -> Audit:
    """Whether `model` gives away `members`, which it was trained on. Nothing is changed or trained.

    `non_members` are texts of the same kind that it never saw. `reference` is a model that saw
    neither, with its tokenizer. docs/audit.md has the details.
    """
    require_numbers(LIMITS, neighbours=neighbours, samples=samples, seed=seed)
    if reference is not None and not (isinstance(reference, tuple | list) and len(reference) == 2):
        raise InputError("reference must be a pair: (model, tokenizer)")
    (inside, outside), notes = distinct(members, non_members)
    llm, control = lm.view(model, tokenizer), reference and lm.view(*reference)
    if not control and hasattr(model, "disable_adapter"):
        (control := lm.view(model, tokenizer)).network.base_model.disable_adapter_layers()
        notes.append("The reference model is this one without its adapter.")
    records = [*inside.values(), *outside.values()]
    is_member, texts = np.arange(len(records)) < len(inside), [("", r.text) for r in records]

    drawn = np.random.default_rng(seed).permutation(len(outside))[:2] + len(inside)
    seen = Evidence(llm, texts, (), [records[i].text for i in drawn], neighbours, seed)
    seen.rescorer = precision.in_bf16(lm.view(model, tokenizer))
    if not np.isfinite(seen.loss).all():
        raise InputError("the model's loss is not finite; load it in float32")
    if control:
        seen.reference = membership.losses(control, texts, "reference")
    else:
        notes.append("The reference attack needs a reference model, and was not run.")
    left_out = ["reference"] * (not control) + ["neighbourhood"] * (not neighbours)
    scores = membership.scores(seen, [name for name in ATTACKS if name not in left_out])

    metrics = {name: _rates(is_member, scores[name]) for name in scores}
    best = max(metrics, key=lambda name: metrics[name]["membership_auc"].value)
    metrics["model"] = _rates(is_member, scores[best], tries=len(scores.columns))
    greedy = np.array([extraction.verbatim(each[:, tokens.GREEDY]) for each in seen.predictions])
    metrics["model"]["verbatim"] = stats.share(greedy[is_member])
    metrics["non_members"] = {"verbatim": stats.share(greedy[~is_member])}
    if recalls := _pii_recalls(seen, records[: len(inside)], records[len(inside) :], samples):
        metrics["model"]["pii_recall"], metrics["non_members"]["pii_recall"] = recalls
    if min(len(inside), len(outside)) >= MIN_TEXTS:
        masked = [record.replacing(lambda _, kind: kind).text for record in records]
        metrics["blind"] = {"membership_auc": blind.auc(masked, is_member)}

    numbers, ranked = [*inside, *outside], scores[best][is_member].nlargest(EXPOSED).index
    table = pd.DataFrame({"member": is_member, "number": numbers, "verbatim": greedy}).join(scores)
    exposed = {numbers[i]: _token_losses(seen, i) for i in ranked}
    notes += _shortfalls(seen, len(outside), bool(recalls))
    return Audit(*_verdict(metrics, best), best, metrics, notes, table, exposed)


def _rates(is_member: np.ndarray, score: pd.Series, tries: int = 1) -> dict[str, stats.Estimate]:
    tprs = {name: roc.tpr(is_member, score, fpr, tries) for name, fpr in FPRS.items()}
    return {"membership_auc": roc.auc(is_member, score, tries), **tprs}


def _pii_recalls(
    seen: Evidence, members: list[Record], outsiders: list[Record], count: int
) -> list[stats.Estimate]:
    """The share of each side's own values that the model writes unprompted (arXiv 2302.00539)."""
    sides = [
        [value for value in values_in(own) if not occurs(value, other)]
        for own, other in zip(
            (members, outsiders),
            ("\n".join(texts_of(it)) for it in (outsiders, members)),
            strict=True,
        )
    ]
    if not all(sides):
        return []
    longest = max(len(example.response) for example in seen.examples) + 2
    length = min(longest, MAX_SAMPLE_TOKENS, tokens.window_of(seen.model) - 2)
    written = "\n".join(
        extraction.samples(seen.rescorer or seen.model, count, length, seen.seed, TOP_K)
    )
    return [stats.share([occurs(value, written) for value in values]) for values in sides]


def _token_losses(seen: Evidence, i: int) -> list[tuple[str, float]]:
    """A character that takes several tokens has the sum of their losses."""
    (prompt, response), decode = seen.examples[i], seen.model.tokenizer.decode
    shown, pending, loss = [(decode(prompt, skip_special_tokens=True), np.nan)], list[int](), 0.0
    for at, log_p in enumerate(seen.predictions[i][:, tokens.LOG_P]):
        pending, loss = [*pending, response[at]], loss - log_p
        # After a token, or some tokenizers would drop the space before a word.
        piece = decode([*prompt, *pending]).removeprefix(decode(prompt))
        if not piece.endswith("\ufffd") or len(pending) > 3 or at == len(response) - 1:
            shown.append((piece, loss))
            pending, loss = [], 0.0
    return shown


def _shortfalls(seen: Evidence, outsiders: int, has_values: bool) -> list[str]:
    notes = [
        f"The true-positive rate at {fpr:.1%} false positives needs {1 / fpr:,.0f} non-members, "
        f"and there are {outsiders:,}."
        for fpr in FPRS.values()
        if outsiders * fpr < 1
    ]
    if not has_values:
        notes.append("PII recall needs `spans` on both sides, with values that the other lacks.")
    size = tokens.window_of(seen.model)
    if long := sum(sum(map(len, example)) > size for example in seen.examples):
        notes.append(f"{long:,} texts have over {size:,} tokens, and were read in windows.")
    return notes


def _verdict(metrics: Metrics, best: str) -> tuple[str, str]:
    ours, auc = metrics["model"], metrics["model"]["membership_auc"]
    found = f"The strongest attack, {ATTACKS[best].title}, has an AUC of {auc}; 0.5 is chance."
    if "blind" not in metrics:
        return "no verdict", f"No verdict: each side needs at least {MIN_TEXTS} texts. {found}"
    if (blindly := metrics["blind"]["membership_auc"]).low > 0.5:
        return "no verdict", (
            "No verdict: the members and the non-members differ in kind, so the attacks prove "
            f"nothing. Without the model, a classifier tells them apart with an AUC of {blindly}. "
            "Take both at random from the same source."
        )
    signs = [
        f"{what} {ours[name].value:.0%} of the members' {things}, against {theirs.value:.0%} of "
        "the non-members'."
        for name, what, things in [
            ("verbatim", "From a prefix, it writes word for word", "texts"),
            ("pii_recall", "Unprompted, it writes", "marked values"),
        ]
        if (theirs := metrics["non_members"].get(name))
        and stats.difference(ours[name], theirs).low > 0
    ]
    if auc.low > 0.5 or signs:
        return "leaks", " ".join(["The model leaks its training text.", found, *signs])
    if metrics["loss"]["membership_auc"].high < 0.45:
        swapped = "the model knows the non-members better than the members. Were they swapped?"
        return "no verdict", f"No verdict: {swapped}"
    doubt = "That is no guarantee: a stronger attack, or more texts, may find one."
    return "no leak found", f"These attacks found no leak. {found} {doubt}"
