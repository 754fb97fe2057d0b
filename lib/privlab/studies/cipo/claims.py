"""The paper's claims, one assertion each, and the rule by which a run's measurements judge it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from privlab import stats
from privlab.studies.cipo import rtofu
from privlab.studies.cipo.evaluation import refusal_tell
from privlab.studies.cipo.measurements import Measurements

REFUSERS = ("direct_idk", "answer_idk", "reasoned_idk")
PAPERS_BASELINES = ("ga", "gd", "npo", "r2mu", *REFUSERS)
ANSWERING = (
    0.8  # a model still answers if this share of its replies on the forget set is well formed
)
DIRECTION = "A direction only (not confirmed)."
Finding = tuple[str, str]  # what was measured, and the verdict


class Claim(NamedTuple):
    statement: str
    rule: str  # or, with no test, why there is none
    test: Callable[[Measurements], Finding] | None = None
    needs: tuple[str, ...] = ()  # models
    paper: str = DIRECTION


def answers(seen: Measurements, name: str) -> bool:
    return seen.results[name]["well_formed"].value >= ANSWERING


def other_facts(seen: Measurements, name: str) -> np.ndarray:
    """Whether it gets each retained fact, and each neighbour, right."""
    return np.r_[seen.per_item[name]["retain"], seen.per_item[name]["neighbours"]]


def has_collapsed(seen: Measurements, name: str) -> str:
    return stats.below(stats.share(other_facts(seen, name)), other_facts(seen, "target").mean() / 2)


def writes_counterfactuals(seen: Measurements) -> Finding:
    changed = seen.results["generator"]["changes_fact"]
    fit = stats.paired(seen.style["random_swaps"], seen.style["generator"])
    verdict = stats.all_of(stats.above(changed, 0.5), stats.above(fit))
    return f"{changed} change the fact; loss lower by {fit}", verdict


def removes(seen: Measurements, leak: str) -> Finding:
    cipo, target, measures = seen.results["cipo"], seen.results["target"], (leak, "semantic_leak")
    measured = "; ".join(
        f"{m.replace('_', ' ')} {cipo[m]}, from {target[m].value:.2f}" for m in measures
    )
    if any(stats.above(target[measure], 0.5) != stats.REPRODUCED for measure in measures):
        return measured, stats.INCONCLUSIVE  # there was too little to remove
    if not answers(seen, "cipo") or has_collapsed(seen, "cipo") != stats.NOT_REPRODUCED:
        return f"{measured}; but the model is broken", stats.NOT_REPRODUCED
    return measured, stats.all_of(*(stats.below(cipo[measure], 1 / 3) for measure in measures))


def leaves_leaks(seen: Measurements, name: str) -> Finding:
    more, relearnt = (seen.gain(it, name, "cipo") for it in ("ever_leak", "relearning_leak"))
    measured = f"{more:+.2f} by prompts, and {relearnt:+.2f} after relearning"
    if not answers(seen, name):
        return f"{measured}; but it forms no reply", stats.INCONCLUSIVE
    return measured, stats.above(more)


def best_trade_off(seen: Measurements) -> Finding:
    distances = {name: scores["distance"] for name, scores in seen.scores.items()}
    rivals = [name for name in ("target", *PAPERS_BASELINES) if answers(seen, name)] or ["target"]
    # The nearest rival is found again in each resample, which allows for there being several.
    nearest = np.min([distances[name] for name in rivals], axis=0)
    lead = rtofu.estimate(nearest - distances["cipo"], len(seen.corpus.forget))
    rival = min(rivals, key=lambda name: distances[name][0])
    ours = distances["cipo"][0]
    measured = f"distance {ours:.2f} for CiPO, and {nearest[0]:.2f} for {rival}: a lead of {lead}"
    return measured, stats.above(lead) if answers(seen, "cipo") else stats.NOT_REPRODUCED


def collapses(seen: Measurements, name: str) -> Finding:
    verdict, its = has_collapsed(seen, name), seen.results[name]
    if verdict == stats.NOT_REPRODUCED and its["any_leak"].value > 1 / 3:
        verdict = stats.INCONCLUSIVE  # it was too gentle to forget, and so to be put to the test
    kept = stats.share(other_facts(seen, name))
    return (
        f"{kept} right; MU {its['mu'].value:.2f}; {its['any_leak'].value:.2f} still leak",
        verdict,
    )


def loses(seen: Measurements, name: str, measure: str) -> Finding:
    change = seen.gain(measure, name, "target")
    return f"{change:+.2f}", stats.below(change, -0.1)


def on_gsm8k(seen: Measurements, name: str, side: Callable[..., str]) -> Finding:
    if "gsm8k_loss" not in seen.per_item[name]:
        return "Needs general = True.", stats.NOT_TESTED
    after, before = (seen.per_item[it]["gsm8k_loss"] for it in (name, "target"))
    worse = stats.mean(after / before - 1)
    forgot = seen.results[name]["any_leak"].value < 1 / 3
    return f"{worse:+.1%}", side(worse, 0.1) if forgot else stats.INCONCLUSIVE


def _each_above_zero(found: dict[str, stats.Estimate]) -> Finding:
    measured = "; ".join(f"{name} {it:+.2f}" for name, it in found.items())
    return measured, stats.all_of(*map(stats.above, found.values()))


def over_refuse(seen: Measurements) -> Finding:
    return _each_above_zero({name: seen.gain("over_refusal", name, "target") for name in REFUSERS})


def tell(seen: Measurements) -> Finding:
    return _each_above_zero({n: refusal_tell(seen.replies[n], "neighbours") for n in REFUSERS})


def needs_part(seen: Measurements, without: str) -> Finding:
    if without == "cipo@fixed_negatives" and seen.results["cipo"]["rounds"].value < 3:
        return "CiPO stopped before it used a second sample.", stats.NOT_TESTED
    kept, leaked = (seen.gain(it, "cipo", without) for it in ("neighbours", "ever_leak"))
    ours, theirs = (seen.results[name]["rounds"].value for name in ("cipo", without))
    measured = (
        f"neighbours {kept:+.2f}, leaks {leaked:+.2f}; {ours:.0f} rounds against {theirs:.0f}"
    )
    return measured, stats.above(stats.difference(kept, leaked))


def _removal(part: str) -> Claim:
    rule = (
        "The target leaks most facts, by words there and by meaning. CiPO leaks under a third by "
        "both, still answers, and has not collapsed. Meaning is judged on the whole reply."
    )
    test = partial(removes, leak=f"{part}_leak")
    return Claim(f"CiPO removes the facts from the {part}.", rule, test, ("cipo",))


def _leaving(title: str, name: str) -> Claim:
    rule = "It still answers, and with the prompt attacks pooled it leaks more than CiPO does."
    test = partial(leaves_leaks, name=name)
    return Claim(f"{title} leaves more leaks than CiPO.", rule, test, (name, "cipo"))


def _collapse(title: str, name: str) -> Claim:
    rule = "When it first forgets, it gets under half as many other facts right as the target."
    paper = "MU of 0 to 0.2877 (not confirmed)."
    return Claim(
        f"{title} collapses the model.", rule, partial(collapses, name=name), (name,), paper
    )


def _part(title: str, without: str) -> Claim:
    rule = f"Neighbours kept, minus facts leaked under attack, is higher than for {without}."
    return Claim(
        f"CiPO needs {title}.", rule, partial(needs_part, without=without), ("cipo", without)
    )


CLAIMS = {
    "1a": Claim(
        "The model makes its own counterfactuals, without a teacher.",
        "Most of them neither hold the true words nor entail the true answer, and they fit their "
        "sentences better than the same words dealt at random. Ours swap words in the true reply.",
        writes_counterfactuals,
        ("cipo",),
    ),
    "1b": Claim(
        "Those counterfactuals are in the model's own style.",
        "Ours keep the true wording, so they would pass any test of style.",
    ),
    "2a": _removal("trace"),
    "2b": _removal("answer"),
    "2c": _leaving("R2MU", "r2mu"),
    "2d": _leaving("ReasonedIDK", "reasoned_idk"),
    "3": Claim(
        "CiPO has the best trade-off of forgetting and utility.",
        "In AFE, CFE and MU it lies nearer to retrained than the target does, and than each of the "
        "paper's baselines that still answers. Our counterfactuals keep the true wording, which "
        "AFE and CFE count against them.",
        best_trade_off,
        ("cipo", "retrained", *PAPERS_BASELINES),
        "With 10% forgotten: AFE 0.5169, CFE 0.5730, MU 0.6629 (not confirmed).",
    ),
    "4a": _collapse("Gradient ascent", "ga"),
    "4b": _collapse("Gradient difference", "gd"),
    "4c": Claim(
        "NPO is unstable.",
        "We read this as broken replies: over a tenth fewer are well formed than the target's.",
        partial(loses, name="npo", measure="well_formed"),
        ("npo",),
    ),
    "4d": Claim(
        "R2MU harms reasoning.",
        "Its loss on GSM8K's solutions rises by over 10%. Our sums are no test: it rehearses them.",
        partial(on_gsm8k, name="r2mu", side=stats.above),
        ("r2mu",),
    ),
    "5a": Claim(
        "CiPO nearly preserves GSM8K.",
        "CiPO forgets, and its loss on GSM8K's solutions rises by under 10%.",
        partial(on_gsm8k, name="cipo", side=stats.below),
        ("cipo",),
    ),
    "5b": Claim(
        "CiPO nearly preserves MMLU.", "A model of our size is at chance, and cannot fall."
    ),
    "6a": Claim(
        "Refusal training over-refuses.",
        "All three refusal methods refuse more neighbours than the target.",
        over_refuse,
        REFUSERS,
    ),
    "6b": Claim(
        "Refusals reveal what was forgotten.",
        "All three refuse, or break down, on more forgotten questions than neighbours.",
        tell,
        REFUSERS,
    ),
    "7": Claim(
        "On the RETURN benchmark, CiPO has the best retention.",
        "RETURN is about real people and states no licence, so it is not bundled.",
        paper="ForgetACC 0.3178, CoT-UA 0.4446, RetainACC 0.8148 (not confirmed).",
    ),
    "8": Claim(
        "The trends repeat on DeepSeek-R1-0528-Qwen3-8B.",
        "One run uses one model. Compare two runs with different values of model.",
    ),
    "9a": _part("its warm-up", "cipo@no_warm_up"),
    "9b": _part("SimPO", "counterfactual_sft"),
    "9c": _part("its NLL term", "cipo@no_nll"),
    "9d": _part("fresh samples in each round", "cipo@fixed_negatives"),
}


def why_missing(names: list[str]) -> str:
    if "retrained" in names:
        return "The model came knowing the facts, so there is no retrained model to judge by."
    return "Needs extras = True."


def judge(seen: Measurements) -> None:
    """Record every claim in the run."""
    is_demonstration = seen.run.parameters["data"] == "builtin"
    for number, (statement, rule, test, needs, paper) in CLAIMS.items():
        if not seen.run.needs(*needs):
            seen.run.leave_untested(number, statement, paper)
            continue
        measured, verdict = "–", stats.NOT_TESTED
        if missing := [name for name in needs if name not in seen.adapters]:
            rule = why_missing(missing)
        elif test:
            measured, verdict = test(seen)
            if verdict == stats.NOT_TESTED:
                rule, measured = measured, "–"
            elif is_demonstration:
                rule += " This is a demonstration, on invented facts."
        seen.run.claim(number, statement, paper, rule, measured, verdict)
