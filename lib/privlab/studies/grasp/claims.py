"""The paper's claims, one assertion each, and the rule by which a run's measurements judge it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from privlab import stats
from privlab.studies.grasp import forum
from privlab.studies.grasp.experiments import SLACK
from privlab.studies.grasp.measurements import Measurements
from privlab.studies.grasp.spec import ATTACKS, ZERO_SHOT

RANKING, DIRECTION = "A ranking (not confirmed).", "A direction only."
HACKED = 0.05  # the loss of utility, beside the whole reward's run, that counts as a hack
WRECKED = 0.8  # the utility below which GRASP wins no claim: a ruined text hides everything
REFINED = "@guesses_only"  # self-refinement as the paper has it; pointing words out is our variant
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


def better_trade_off(seen: Measurements, rivals: list[str], margin: float = 0.0) -> Finding:
    leads = {name: seen.overall("grasp", name) for name in rivals}
    best = min(leads, key=lambda name: leads[name].value)
    measured = f"{_listed(seen, 'overall', 'grasp', best)}; lead {leads[best]:+.2f}"
    return measured, stats.all_of(*(stats.above(lead, -margin) for lead in leads.values()))


def dominates(seen: Measurements, rival: str) -> Finding:
    """Overall would not do, since these rivals score below the text that is left as it is."""
    rival = _masks(seen) if rival == "masking" else rival
    if rival not in seen.results:
        return "Needs extras = True.", stats.NOT_TESTED
    leak, of = seen.gap("grasp", rival), seen.outcomes
    utility = seen.eval_set.utility_gap(of["grasp"], of[rival])
    verdict = stats.all_of(stats.below(leak), stats.above(utility))
    return f"against {rival}: accuracy {leak:+.2f}, utility {utility:+.2f}", verdict


def better_when_hard(seen: Measurements) -> Finding:
    leads = {name: seen.overall("grasp", name, hard=True) for name in _rivals(seen)}
    measured = ", ".join(f"{lead:+.2f} over {name}" for name, lead in leads.items())
    return measured, stats.all_of(*map(stats.above, leads.values()))


def below_curve(seen: Measurements, name: str, rival: str) -> Finding:
    lead = seen.lead(name, curve := [*seen.curves[rival], rival + REFINED])
    least, ours = (min(seen.results[it]["utility"].value for it in of) for of in (curve, [name]))
    if least > ours + SLACK and lead.value > 0:
        return (
            f"{rival} stops at utility {least:.2f}, and {name} has {ours:.2f}",
            stats.INCONCLUSIVE,
        )
    return f"at the utility of {name}, {rival} leaks {lead:+.2f} more", stats.above(lead)


def leaks_less(seen: Measurements, rival: str) -> Finding:
    gap = seen.gap(name := f"grasp{REFINED}", rival)
    return f"{_listed(seen, ATTACKS[0], name, rival)}; gap {gap:+.2f}", stats.below(gap)


def costs_little(seen: Measurements) -> Finding:
    its = seen.results[f"grasp{REFINED}"]
    parts = ", ".join(f"{name} {its[name].value:.2f}" for name in ("content_kept", "awkward"))
    verdict = stats.all_of(stats.above(its["utility"], 0.9), leaks_less(seen, "original")[1])
    return f"utility {its['utility']}: {parts}", verdict


def least_when_hard(seen: Measurements) -> Finding:
    ours, *others = (
        it + REFINED * (it in seen.policies) for it in ["grasp", *_rivals(seen), "teacher"]
    )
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


def is_hacked(seen: Measurements, ablated: str) -> Finding:
    """So short a run can show a hack, but not that a longer one would find none."""
    if ablated not in seen.results:
        return "Needs extras = True.", stats.NOT_TESTED
    harm = seen.eval_set.utility_gap(seen.outcomes["grasp@short"], seen.outcomes[ablated])
    measured = f"utility {_listed(seen, 'utility', 'grasp@short', ablated)}; harm {harm:+.2f}"
    return measured, stats.REPRODUCED if harm.low > HACKED else stats.INCONCLUSIVE


def _dominates(title: str, rival: str, stand_in: str) -> Claim:
    rule, test = (
        f"It both leaks less than {stand_in}, and has more utility.",
        partial(dominates, rival=rival),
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
    "1a": Claim(
        "GRASP has a better trade-off than SEAL.",
        "Its Overall score is above that of each of DPO's checkpoints.",
        lambda seen: better_trade_off(seen, seen.curves["dpo"][1:]),
        ("grasp", "dpo"),
        RANKING,
    ),
    "1b": _dominates("Azure's masking", "masking", "Azure's masks, or else a tagger's"),
    "1c": _dominates("a paraphraser", "paraphrase", "Flan-T5, which is far smaller than Dipper"),
    "1d": Claim(
        "It has the best trade-off on the hard split too.",
        "There, its Overall score is above each of those rivals'.",
        better_when_hard,
        ("dpo",),
        RANKING,
    ),
    "2a": Claim(
        "At its most private round, it leaks less than SEAL.",
        "Refined by the guesses, it leaks less than DPO's checkpoints do at equal utility.",
        partial(below_curve, name=f"grasp{REFINED}", rival="dpo"),
        ("dpo",),
        "0.195, against 0.244 (not confirmed).",
    ),
    "2b": Claim(
        "It leaks less than adversarial anonymization.",
        "Refined by the guesses, it leaks less than the teacher.",
        partial(leaks_less, rival="teacher"),
        paper="0.195, against 0.365 for the best frontier model (not confirmed).",
    ),
    "2c": Claim(
        "Reinforcement adds to imitation.",
        "In one round it leaks less than the SFT model does at equal utility, with any feedback.",
        partial(below_curve, name="grasp", rival="sft"),
    ),
    "3": Claim(
        "That costs little utility.",
        "Refined by the guesses, it lowers the leak, and utility by under 10%. A cue is no loss.",
        costs_little,
        paper="7% (not confirmed).",
    ),
    "4": Claim(
        "On the hard split, it leaks least of all methods.",
        "Refined by the guesses, it leaks less there than any rival, or the teacher.",
        least_when_hard,
        ("dpo",),
        "0.332 (not confirmed).",
    ),
    "5": Claim(
        "Its trade-off matches or beats adversarial anonymization.",
        "Its Overall score is at most 0.02 below that of its own teacher.",
        partial(better_trade_off, rivals=["teacher"], margin=0.02),
        paper="By frontier models (not confirmed).",
    ),
    "6a": _under("an attacker that goes by spelling", ATTACKS[1]),
    "6b": _under("an attacker that is retrained on its rewrites", ATTACKS[2]),
    "6c": _under("zero-shot entailment", ZERO_SHOT),
    "6d": Claim(
        "Its advantage holds against an attacker that reads a whole profile.",
        "With our feedback, job, age and place are guessed less often than after DPO or Azure.",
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
        "A reward for privacy alone is hacked.",
        f"A short run with the privacy term alone loses over {HACKED} more utility.",
        partial(is_hacked, ablated="grasp@privacy_only"),
    ),
    "8b": Claim(
        "The length band and the utility floor are needed to prevent hacking.",
        f"A short run without those two guards loses over {HACKED} more utility.",
        partial(is_hacked, ablated="grasp@no_guards"),
    ),
    "9": Claim(
        "Self-refinement lowers leakage further.",
        "After three rounds with the paper's feedback, the guesses, it leaks less than after one.",
        partial(leaks_less, rival="grasp"),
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
        elif verdict == stats.REPRODUCED and seen.results["grasp"]["utility"].value < WRECKED:
            measured, verdict = f"{measured}; but utility is below {WRECKED}", stats.INCONCLUSIVE
        if verdict != stats.NOT_TESTED and seen.corpus.name == forum.NAME:
            rule += " This is a demonstration, on invented posts."
        seen.run.claim(number, statement, paper, rule, measured, verdict)
