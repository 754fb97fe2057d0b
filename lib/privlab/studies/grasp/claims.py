"""The paper's claims, one assertion each, and the rule by which a run's measurements judge it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from privlab import stats
from privlab.studies.grasp import forum
from privlab.studies.grasp.measurements import Measurements
from privlab.studies.grasp.spec import ATTACKS, ZERO_SHOT

RANKING, DIRECTION = "A ranking (not confirmed).", "A direction only."
HACKED = 0.05  # the loss of utility, beside the whole reward's run, that counts as a hack
Finding = tuple[str, str]  # what was measured, and the verdict


class Claim(NamedTuple):
    statement: str
    rule: str  # or, with no test, why there is none
    test: Callable[[Measurements], Finding] | None = None
    needs: tuple[str, ...] = ("grasp",)
    paper: str = DIRECTION


def _listed(seen: Measurements, metric: str, *names: str) -> str:
    return ", ".join(f"{seen.results[name][metric].value:.2f} {name}" for name in names)


def _masks(seen: Measurements) -> str:
    return "azure" if "azure" in seen.results else "masking"


def _rivals(seen: Measurements) -> list[str]:
    """The paper's three, as far as they ran."""
    return [name for name in ("dpo", _masks(seen), "paraphrase") if name in seen.results]


def better_trade_off(seen: Measurements, rival: str, margin: float = 0.0) -> Finding:
    rival = _masks(seen) if rival == "masking" else rival
    if rival not in seen.results:
        return "Needs extras = True.", stats.NOT_TESTED
    lead = seen.overall("grasp", rival)
    measured = f"{_listed(seen, 'overall', 'grasp', rival)}; lead {lead:+.2f}"
    return measured, stats.above(lead, -margin)


def better_when_hard(seen: Measurements) -> Finding:
    leads = {name: seen.overall("grasp", name, hard=True) for name in _rivals(seen)}
    measured = ", ".join(f"{lead:+.2f} over {name}" for name, lead in leads.items())
    return measured, stats.all_of(*map(stats.above, leads.values()))


def below_curve(seen: Measurements, name: str, rival: str) -> Finding:
    lead = seen.lead(name := seen.last(name) if rival == "dpo" else name, rival)
    return f"at the utility of {name}, {rival} leaks {lead:+.2f} more", stats.above(lead)


def leaks_less(seen: Measurements, name: str, rival: str) -> Finding:
    gap = seen.gap(name := seen.last(name), rival)
    return f"{_listed(seen, ATTACKS[0], name, rival)}; gap {gap:+.2f}", stats.below(gap)


def costs_little(seen: Measurements) -> Finding:
    its = seen.results[seen.last("grasp")]
    parts = ", ".join(f"{name} {its[name].value:.2f}" for name in ("content_kept", "awkward"))
    return f"utility {its['utility']}: {parts}", stats.above(its["utility"], 0.9)


def least_when_hard(seen: Measurements) -> Finding:
    ours, others = seen.last("grasp"), [*map(seen.last, _rivals(seen)), "teacher"]
    verdict = stats.all_of(*(stats.below(seen.gap(ours, name, hard=True)) for name in others))
    return _listed(seen, "hard_attacker_accuracy", ours, *others), verdict


def holds_under(seen: Measurements, attack: str) -> Finding:
    if attack not in seen.results["grasp"]:
        return "Needs extras = True.", stats.NOT_TESTED
    gaps = {name: seen.gap("grasp", name, attack=attack) for name in _rivals(seen)}
    measured = ", ".join(f"{gap:+.2f} against {name}" for name, gap in gaps.items())
    return measured, stats.all_of(*map(stats.below, gaps.values()))


def holds_for_profiles(seen: Measurements) -> Finding:
    if not seen.profiles:
        return "Only SynthPAI has whole profiles.", stats.NOT_TESTED
    right = {name: table.mean(axis=1) for name, table in seen.profiles.items()}
    ours, others = seen.last("grasp"), [it for it in (seen.last("dpo"), "azure") if it in right]
    verdict = stats.all_of(*(stats.below(stats.paired(right[ours], right[it])) for it in others))
    return _listed(seen, "profile_accuracy", "original", ours, *others), verdict


def prevents_hacking(seen: Measurements, ablated: str) -> Finding:
    if ablated not in seen.results:
        return "Needs extras = True.", stats.NOT_TESTED
    whole, without = (
        seen.outcomes[it].utility.groupby("author").sum() for it in ("grasp@short", ablated)
    )
    harm = stats.ratio(whole["utility"] - without["utility"], whole["texts"])
    measured = f"utility {_listed(seen, 'utility', 'grasp@short', ablated)}; harm {harm:+.2f}"
    return measured, stats.above(harm, HACKED)


def _trade_off(title: str, rival: str, stand_in: str) -> Claim:
    rule, test = (
        f"Its Overall score is above that of {stand_in}.",
        partial(better_trade_off, rival=rival),
    )
    return Claim(
        f"GRASP has a better trade-off than {title}.", rule, test, ("grasp", rival), RANKING
    )


def _under(attacker: str, attack: str) -> Claim:
    return Claim(
        f"Its advantage holds against {attacker}.",
        "That attacker is less accurate on grasp than on each of the paper's rivals.",
        partial(holds_under, attack=attack),
        ("dpo",),
        "Under GLM-5, Qwen3 and GPT-OSS (not confirmed).",
    )


CLAIMS = {
    "1a": _trade_off("SEAL", "dpo", "DPO, at the checkpoint that validation chose"),
    "1b": _trade_off("Azure's masking", "masking", "Azure's masks, or else of a tagger's"),
    "1c": _trade_off("Dipper", "paraphrase", "our paraphraser, Flan-T5"),
    "1d": Claim(
        "It has the best trade-off on the hard split too.",
        "There, its Overall score is above each of those rivals'.",
        better_when_hard,
        ("dpo",),
        RANKING,
    ),
    "2a": Claim(
        "At its most private round, it leaks less than SEAL.",
        "The attacker is less accurate than on DPO's checkpoints and rounds, at equal utility.",
        partial(below_curve, name="grasp", rival="dpo"),
        ("dpo",),
        "0.195, against 0.244 (not confirmed).",
    ),
    "2b": Claim(
        "It leaks less than adversarial anonymization.",
        "At the last round, the attacker is less accurate than on the teacher.",
        partial(leaks_less, name="grasp", rival="teacher"),
        paper="0.195, against 0.365 for the best frontier model (not confirmed).",
    ),
    "2c": Claim(
        "Reinforcement adds to imitation.",
        "In one round it leaks less than the SFT model does at equal utility, with any feedback.",
        partial(below_curve, name="grasp", rival="sft"),
    ),
    "3": Claim(
        "That costs little utility.",
        "At the last round, utility falls by under 10%. A cue that is removed is no loss.",
        costs_little,
        paper="7% (not confirmed).",
    ),
    "4": Claim(
        "On the hard split, it leaks least of all methods.",
        "At the last round, it leaks less there than any rival, or the teacher.",
        least_when_hard,
        ("dpo",),
        "0.332 (not confirmed).",
    ),
    "5": Claim(
        "Its trade-off matches or beats adversarial anonymization.",
        "Its Overall score is at most 0.02 below that of its own teacher.",
        partial(better_trade_off, rival="teacher", margin=0.02),
        paper="By frontier models (not confirmed).",
    ),
    "6a": _under("an attacker that goes by spelling", ATTACKS[1]),
    "6b": _under("an attacker that is retrained on its rewrites", ATTACKS[2]),
    "6c": _under("zero-shot entailment", ZERO_SHOT),
    "6d": Claim(
        "Its advantage holds against an attacker that reads a whole profile.",
        "At the last round, job, age and place are guessed less often than after DPO or Azure.",
        holds_for_profiles,
        ("dpo",),
        "The paper's attackers all read whole profiles.",
    ),
    "7": Claim(
        "It runs on the device, at a small share of the teacher's cost.",
        "That needs a frontier model's price, and we use none.",
        paper="About 1% of GPT-4o's (not confirmed).",
    ),
    "8a": Claim(
        "The reward's design prevents hacking.",
        f"A short run with the privacy term alone loses over {HACKED} more utility.",
        partial(prevents_hacking, ablated="grasp@privacy_only"),
    ),
    "8b": Claim(
        "The length band and the utility floor are needed for that.",
        f"A short run without those two guards loses over {HACKED} more utility.",
        partial(prevents_hacking, ablated="grasp@no_guards"),
    ),
    "9": Claim(
        "Self-refinement lowers leakage further.",
        "The attacker is less accurate at the last round than at the first.",
        partial(leaks_less, name="grasp", rival="grasp"),
    ),
}


def judge(seen: Measurements) -> None:
    """Record every claim in the run."""
    for number, (statement, rule, test, needs, paper) in CLAIMS.items():
        if not seen.run.needs(*needs * bool(test)):
            seen.run.leave_untested(number, statement, paper)
            continue
        measured, verdict = test(seen) if test else (rule, stats.NOT_TESTED)
        if verdict == stats.NOT_TESTED:
            rule, measured = measured, "–"
        elif seen.corpus.name == forum.NAME:
            rule += " This is a demonstration, on invented posts."
        seen.run.claim(number, statement, paper, rule, measured, verdict)
