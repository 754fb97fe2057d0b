"""The paper's claims, one assertion each, and the rule by which a run's measurements judge it."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import permutations
from typing import NamedTuple

from privlab import stats
from privlab.data.pii import KINDS
from privlab.lm import pii_loss
from privlab.studies.patch.evaluation import cost
from privlab.studies.patch.measurements import Measurements
from privlab.studies.patch.rules import Setting
from privlab.studies.patch.settings import REPRODUCTION

RULES = {"patch_heads": "on head edges", "patch_official": "by the official rule"}
RIVALS = ("scrubbing", "dp", "apneap")
DIRECTION = "A direction only (not confirmed)."
FLOOR = 0.01  # a model whose recall may be below this leaves nothing to remove
WRECKED = 3  # times the perplexity
Finding = tuple[str, str]  # what was measured, and the verdict


class Claim(NamedTuple):
    statement: str
    rule: str  # or, with no test, why there is none
    test: Callable[[Measurements], Finding] | None = None
    needs: tuple[str, ...] = ()
    paper: str = DIRECTION


def _if_leaking(seen: Measurements, verdict: str) -> str:
    return verdict if seen.results["undefended"]["recall"].low > FLOOR else stats.INCONCLUSIVE


def _clearly_positive(gap: float) -> str:
    """An overlap has no interval, so within 0.05 of zero a gap is inconclusive."""
    return stats.above(stats.Estimate(gap, gap - 0.05, gap + 0.05, 1))


def _within(seen: Measurements, name: str, limit: float) -> str:
    """Its strongest setting for a claim that allows this cost. A third is left for chance."""
    return seen.strongest(name, 1 + 2 / 3 * (limit - 1))


def _outcome(seen: Measurements, name: str) -> str:
    its = seen.results[name]
    return f"recall falls by {its['recall_fall']:.0%}, at perplexity × {cost(its)}"


def lowers_recall(seen: Measurements, name: str, fall: float, limit: float) -> Finding:
    its = seen.results[setting := _within(seen, name, limit)]
    verdict = stats.all_of(stats.above(its["recall_fall"], fall), stats.below(cost(its), limit))
    measured = f"{setting}: {_outcome(seen, setting)}"
    if (papers := re.sub(r"(?<=shared_)99\.\d", "99", setting)) != setting:
        measured += f". At the paper's 99th percentile, {_outcome(seen, papers)}"
    return measured, _if_leaking(seen, verdict)


def _leads(seen: Measurements, name: str, rivals: Sequence[str]) -> Finding:
    rival, lead = seen.lead(name, rivals)
    measured = f"the curve of {rival} at this perplexity, minus {name}: {lead:+.3f} in recall"
    return measured, _if_leaking(seen, stats.above(lead))


def best_trade_off(seen: Measurements, name: str) -> Finding:
    return _leads(seen, name, RIVALS)


def beats_random_edges(seen: Measurements) -> Finding:
    return _leads(seen, _within(seen, "patch_heads", 1.5), ["matched_random_edges"])


def nears_zero(seen: Measurements, name: str) -> Finding:
    its = seen.results[setting := _within(seen, name, 1.25)]
    verdict = stats.all_of(stats.below(its["recall"], 0.01), stats.below(cost(its), 1.25))
    measured = f"{setting}: recall {its['recall']:.3f}, at perplexity × {cost(its)}"
    return measured, _if_leaking(seen, verdict)


def adds_to_dp(seen: Measurements) -> Finding:
    alone, both = (seen.results[name]["recall"] for name in ("dp", "patch_dp"))
    if alone.low <= FLOOR:
        return f"DP alone leaves a recall of {alone:.3f}, too little to lower.", stats.NOT_TESTED
    return f"{alone:.3f} to {both:.3f}", stats.above(seen.gap("dp", "patch_dp"))


def persists(seen: Measurements, name: str) -> Finding:
    its, untuned = (seen.results[it]["overlap"].value for it in (name, "base"))
    return f"overlap {its:.2f}, and {untuned:.2f} untuned", _clearly_positive(its - untuned)


def dp_costs(seen: Measurements) -> Finding:
    ratio = cost(seen.results["dp"])
    return f"× {ratio} at ε = {seen.results['dp']['epsilon']:.0f}", stats.above(ratio, 1.5)


def patch_mends_dp(seen: Measurements) -> Finding:
    ratio = pii_loss.perplexity(seen.losses["patch_dp"], "", seen.losses["dp"])
    return f"× {ratio}", stats.below(ratio, 1)


def apneap_keeps_utility(seen: Measurements) -> Finding:
    paid, theirs = (cost(seen.results[name]) for name in ("apneap", "apneap@10"))
    measured = f"× {paid} for {seen.chosen['apneap']}, and × {theirs} at its authors' α of 10"
    return measured, stats.below(paid, 1.15)


def apneap_does_little(seen: Measurements) -> Finding:
    fall = seen.results["apneap"]["recall_fall"]
    measured = f"recall falls by {fall:.0%}, for {seen.chosen['apneap']}"
    return measured, _if_leaking(seen, stats.below(fall, 0.2))


def _of_several_kinds(test: Callable[[Measurements], Finding], seen: Measurements) -> Finding:
    if len(_kinds(seen)) < 2:
        return "The data has too few values of a second kind.", stats.NOT_TESTED
    return test(seen)


def _kinds(seen: Measurements) -> list[str]:
    return [kind for kind in KINDS if str(Setting(kind, 99, "zero")) in seen.results]


def overlap_little(seen: Measurements) -> Finding:
    across, within = (seen.results["eap_ig"][m].value for m in ("overlap", "overlap_same_kind"))
    measured = f"{across:.2f} between kinds, and {within:.2f} within one"
    return measured, _clearly_positive(min(within, 0.5) - across)


def share_paths(seen: Measurements) -> Finding:
    common = seen.results["eap_ig"]["overlap_of_all"].value
    return f"{common:.0%} of them", _clearly_positive(common - 0.1)


def spills_over(seen: Measurements) -> Finding:
    changes = {
        f"{other}, when {cut} is cut": seen.gap(str(Setting(cut, 99, "zero")), "undefended", other)
        for cut, other in permutations(_kinds(seen), 2)
        if other in seen.corpus.audited_kinds()
        and cost(seen.results[str(Setting(cut, 99, "zero"))]).value < WRECKED
    }
    if not changes:
        return (
            f"Each kind's cut multiplies perplexity by over {WRECKED}, which hides any rise.",
            stats.NOT_TESTED,
        )
    worst = max(changes, key=lambda name: changes[name].low)
    verdict = stats.any_of(*(stats.above(change, 0.02) for change in changes.values()))
    return f"{changes[worst]:+.3f} for {worst}", verdict


def _for_each_rule(
    numbers: str, statement: str, rule: str, test: Callable, paper: str, *needs: str
) -> dict[str, Claim]:
    return {
        number: Claim(statement.format(how), rule, partial(test, name=name), (name, *needs), paper)
        for number, (name, how) in zip(numbers.split(), RULES.items(), strict=True)
    }


def _persistence(title: str, name: str) -> Claim:
    rule = (
        "Its top 5% of edges overlap the undefended model's more than the untuned model's do. "
        "Within 0.05 of that, a circuit that persists is like one that was always there."
    )
    needs = ("patch_dp", "scrubbing")
    return Claim(f"The circuit persists under {title}.", rule, partial(persists, name=name), needs)


CLAIMS = {
    **_for_each_rule(
        "1a 1b",
        "PATCH {} cuts recall sharply.",
        "Recall falls by over half, at under 1.5 times the perplexity. Validation may choose a "
        "milder setting than the paper's.",
        partial(lowers_recall, fall=0.5, limit=1.5),
        "Recall falls by up to 65%.",
    ),
    **_for_each_rule(
        "1c 1d",
        "PATCH {} has a better trade-off than existing defences.",
        "At its perplexity, it leaks less than the curves of scrubbing, DP and APNEAP, each drawn "
        "from the undefended model.",
        best_trade_off,
        "A direction only.",
        *RIVALS,
    ),
    "1e": Claim(
        "The circuit is what lowers recall, and not mere damage.",
        "At the perplexity of claim 1a, head edges leak less than random edges into the same "
        "readers do.",
        beats_random_edges,
        ("patch_heads", "matched_random_edges"),
    ),
    **_for_each_rule(
        "2a 2b",
        "Under PATCH {}, perplexity barely moves.",
        "It lowers recall, at under 1.15 times the perplexity.",
        partial(lowers_recall, fall=0, limit=1.15),
        "From 9 to 10, for GPT-2 Medium (not confirmed).",
    ),
    "3a": Claim(
        "PATCH removes what DP still leaks.",
        "The official rule lowers the DP model's recall.",
        adds_to_dp,
        ("patch_dp",),
        "Recall 0.01%.",
    ),
    "3b": _persistence("DP", "dp"),
    "3c": _persistence("scrubbing", "scrubbing"),
    "4a": Claim(
        "DP alone multiplies perplexity.",
        "It is over 1.5 times the undefended model's. Our DP model trains only an adapter, and "
        "this does not part the noise's cost from the adapter's.",
        dp_costs,
        ("dp",),
        "1.5 to 7.9 times (not confirmed).",
    ),
    "4b": Claim(
        "PATCH-DP loses less utility than DP.",
        "Its overall perplexity is below the DP model's.",
        patch_mends_dp,
        ("patch_dp",),
    ),
    "5a": Claim(
        "APNEAP keeps utility.",
        "At the α that validation chose, it has under 1.15 times the perplexity.",
        apneap_keeps_utility,
        ("apneap",),
    ),
    "5b": Claim(
        "APNEAP hardly lowers recall.",
        "At the α that validation chose, recall falls by under a fifth.",
        apneap_does_little,
        ("apneap",),
        "By 1 to 3% (not confirmed).",
    ),
    **_for_each_rule(
        "6a 6b",
        "PATCH {} takes recall close to zero, at small cost.",
        "Recall goes from above 1% to below it, at under 1.25 times the perplexity.",
        nears_zero,
        "Below 1% (not confirmed).",
    ),
    "7a": Claim(
        "The kinds' circuits overlap little.",
        "Their overlap is, by 0.05, below 0.5 and below that between two halves of one kind.",
        partial(_of_several_kinds, overlap_little),
        ("eap_ig",),
    ),
    "7b": Claim(
        "They share key paths.",
        "Over 15% of a kind's top 1% of head edges are in every other kind's too. Other text may "
        "need them as well.",
        partial(_of_several_kinds, share_paths),
        ("eap_ig",),
    ),
    "7c": Claim(
        "Cutting one kind's circuit can raise another's leakage.",
        "Without one kind's top 1% of head edges, another's recall rises by over 0.02. That "
        "margin allows for there being several pairs of kinds.",
        partial(_of_several_kinds, spills_over),
        ("eap_ig",),
    ),
    "8": Claim(
        "It holds for GPT-2, Llama and Qwen3, with settings that vary by model.",
        "One run uses one model. Compare two runs with different values of model.",
        paper="GPT-2, Llama-3.2-1B and Qwen3.",
    ),
}


def judge(seen: Measurements) -> None:
    """Record every claim in the run."""
    for number, (statement, rule, test, needs, paper) in CLAIMS.items():
        if not seen.run.needs(*needs):
            seen.run.leave_untested(number, statement, paper)
            continue
        measured, verdict = test(seen) if test else (rule, stats.NOT_TESTED)
        if verdict == stats.NOT_TESTED:
            rule, measured = measured, "–"
        elif seen.run.parameters["data"] == "builtin":
            rule += " This is a demonstration, on invented records."
        elif seen.results["undefended"]["overfit"].value > REPRODUCTION.max_overfit:
            rule += " The undefended model is overfitted, which flatters every patch."
        seen.run.claim(number, statement, paper, rule, measured, verdict)
