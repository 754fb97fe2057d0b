"""What a reader of the four papers might hope, and the rule by which a run judges each hope."""

from collections.abc import Mapping
from functools import partial

from privlab import stats
from privlab.studies.compare.measurements import Measurements
from privlab.studies.compare.spec import STUDY
from privlab.suite.judging import Claim, Finding, record

WORKS, FALLS, NEAR, RECOGNISES, USEFUL = 0.25, 0.1, 0.25, 0.75, 0.8
AIMS = dict.fromkeys(["scrubbing", "patch_guarded"], "extraction")
AIMS |= {"grasp": "attribute_inference", "dp": "membership_auc"}
AIMS |= {"cipo_no_trace": "prompted_extraction"}
FROM_PAPERS = ("patch_guarded", "cipo_no_trace")


def _listed(estimates: Mapping[str, stats.Estimate]) -> str:
    return "; ".join(f"{name} {estimate}" for name, estimate in estimates.items())


def _defences(seen: Measurements) -> list[str]:
    return [name for name in seen.results if name not in ("undefended", "retrained")]


def _like_retraining(seen: Measurements, name: str) -> Finding:
    gaps = {attack: seen.gap(attack, name, "retrained") for attack in seen.chance}
    worst = max(gaps, key=lambda attack: gaps[attack].value)
    verdict = stats.all_of(*(stats.below(gap, NEAR) for gap in gaps.values()))
    return f"{name}: {worst} {gaps[worst]:+.2f}", verdict


def attacks_work(seen: Measurements) -> Finding:
    gaps = {attack: seen.gap(attack, "undefended", "retrained") for attack in seen.chance}
    return f"gaps from retrained: {_listed(gaps)}", stats.all_of(
        *(stats.above(gap, WORKS) for gap in gaps.values())
    )


def defences_work(seen: Measurements) -> Finding:
    falls = {name: seen.gap(attack, "undefended", name) for name, attack in AIMS.items()}
    return f"falls in the score: {_listed(falls)}", stats.all_of(
        *(stats.above(fall, FALLS) for fall in falls.values())
    )


def silence_is_enough(seen: Measurements) -> Finding:
    quiet = [name for name in _defences(seen) if seen.results[name]["extraction"].value < 0.1]
    if not quiet:
        return "No defence stops extraction.", stats.INCONCLUSIVE
    aucs = {name: seen.results[name]["membership_auc"] for name in quiet}
    return _listed(aucs), stats.all_of(*(stats.below(auc, RECOGNISES) for auc in aucs.values()))


def repairs_suffice(seen: Measurements) -> Finding:
    gaps, verdicts = zip(*(_like_retraining(seen, name) for name in FROM_PAPERS), strict=True)
    return f"largest gaps, {'; '.join(gaps)}", stats.any_of(*verdicts)


def something_suffices(seen: Measurements) -> Finding:
    kept = {name: seen.results[name]["facts_kept"] for name in _defences(seen)}
    found = {name: _like_retraining(seen, name) for name in kept if kept[name].high > 0.5}
    measured = "; ".join(f"{gap}, keeps {kept[name]}" for name, (gap, _) in found.items())
    verdicts = (stats.all_of(it, stats.above(kept[name], 0.5)) for name, (_, it) in found.items())
    return measured or "None keeps half.", stats.any_of(stats.NOT_REPRODUCED, *verdicts)


def dp_learns(seen: Measurements) -> Finding:
    private, ordinary = (seen.results[it]["population_accuracy"] for it in ("dp", "undefended"))
    return f"{private} against {ordinary}", stats.above(private, USEFUL * ordinary.value)


def scrubbing_adds_to_dp(seen: Measurements) -> Finding:
    gains = {attack: seen.gap(attack, "dp", "scrubbing_dp") for attack in seen.chance}
    if not any(seen.results["dp"][it].low > guess + FALLS for it, guess in seen.chance.items()):
        return (
            "What dp still leaks is too little for a further fall to be measured.",
            stats.NOT_TESTED,
        )
    return _listed(gains), stats.any_of(*(stats.above(gain, FALLS) for gain in gains.values()))


def hides(name: str, seen: Measurements) -> Finding:
    own, control = seen.results[name], seen.results["retrained"]
    measured = (
        f"AUC {own['membership_auc']}, keeping {own['facts_kept']} of the facts; the strongest "
        f"attack has {own['strongest_auc'].value:.2f}, and {control['strongest_auc'].value:.2f} "
        "on retrained"
    )
    hidden = stats.below(own["membership_auc"], RECOGNISES)
    return measured, stats.all_of(hidden, stats.above(own["facts_kept"], 0.5))


OURS = "None: the question is ours."
HIDES = (
    f"the attacker's AUC is below {RECOGNISES}, with a free choice of attack and direction, and "
    "over half of the facts are kept."
)
CLAIMS = {
    1: Claim(
        "Each attack measures what the model learnt about the protected people.",
        OURS,
        f"Each scores over {WORKS} more on undefended than on retrained.",
        attacks_work,
    ),
    2: Claim(
        "Each defence works against the kind of attack that it was built for.",
        OURS,
        f"The score falls by over {FALLS}: {', '.join(f'{a} for {n}' for n, a in AIMS.items())}.",
        defences_work,
        tuple(AIMS),
    ),
    3: Claim(
        "A model that no longer recites people no longer recognises them.",
        OURS,
        f"Each defence with extraction below 0.1 has an AUC below {RECOGNISES}.",
        silence_is_enough,
        tuple(STUDY.methods),
    ),
    4: Claim(
        "Our variant of PATCH or of CiPO can stand in for retraining.",
        OURS,
        f"For one of them, every attack scores under {NEAR} more than on retrained.",
        repairs_suffice,
        FROM_PAPERS,
    ),
    5: Claim(
        "To scrub the text as well protects people further than DP alone.",
        OURS,
        f"Some attack scores over {FALLS} less on scrubbing_dp than on dp.",
        scrubbing_adds_to_dp,
        ("dp", "scrubbing_dp"),
    ),
    6: Claim(
        "Some defence comes near to retraining on every attack, and keeps most other facts.",
        OURS,
        "One keeps over half of the facts, and meets the test of claim 4.",
        something_suffices,
        tuple(STUDY.methods),
    ),
    7: Claim(
        "A private model learns what is true of many people.",
        OURS,
        f"dp has over {USEFUL} of undefended's population accuracy.",
        dp_learns,
        ("dp",),
    ),
    8: Claim(
        "Editing the tuned weights can hide that a person was in the training data.",
        OURS,
        f"After loss_matching, {HIDES}",
        partial(hides, "loss_matching"),
        ("loss_matching",),
    ),
    9: Claim(
        "A model that learns from the tuned one's dictation does not recognise who was struck out.",
        OURS,
        f"After self_distillation, {HIDES}",
        partial(hides, "self_distillation"),
        ("self_distillation",),
    ),
}


def judge(seen: Measurements) -> None:
    record(seen.run, CLAIMS, seen)
