"""The claims, one assertion each, and the rule by which a run's measurements judge it.

Claims 1 to 7 are the DiCE paper's, and are judged on `dice_published`. The rest are the field's.
"""

from functools import partial

from privlab import stats
from privlab.studies.counterfactuals import classifiers
from privlab.studies.counterfactuals.experiments import BASELINES, WIDTHS
from privlab.studies.counterfactuals.measurements import Measurements
from privlab.suite.judging import Claim, Finding, record

PUBLISHED = "dice_published"
NEAR_ALL, ALMOST_ALL, SOME = 0.9, 0.95, 0.05
MATCHES = 0.02  # of F1


def _leads(leads: dict[str, stats.Estimate]) -> str:
    return "; ".join(f"{lead:+.2f} over {name}" for name, lead in leads.items())


def more_diverse(seen: Measurements) -> Finding:
    leads = {name: seen.gain("diversity", PUBLISHED, name) for name in (*BASELINES, "wachter")}
    nearer = seen.gain("distance", "random_rows", PUBLISHED)
    measured = f"{_leads(leads)}; nearer than random rows by {nearer}"
    return measured, stats.all_of(*map(stats.above, [*leads.values(), nearer]))


def shows_boundary(seen: Measurements) -> Finding:
    f1 = seen.scores["boundary"]
    ours, blind, best = (f1[name] for name in (PUBLISHED, "always_yes", "best_rows"))
    measured = f"F1 {stats.mean(ours)}; always yes {blind.mean():.2f}; best rows {best.mean():.2f}"
    if not stats.paired(best, blind).low > 0:
        return f"{measured}; even those teach nothing", stats.INCONCLUSIVE
    return measured, stats.above(stats.paired(ours, (blind + best) / 2))


def needs_causes(seen: Measurements) -> Finding:
    if not (share := seen.results[f"{PUBLISHED}@constrained"].get("impossible")):
        return "No causal rules are known for this table.", stats.NOT_TESTED
    return f"impossible {share}", stats.above(share, SOME)


def stays_valid(seen: Measurements) -> Finding:
    usable = seen.results[f"{PUBLISHED}@k10"]["usable"]
    return f"usable {usable}", stats.above(usable, NEAR_ALL)


def baselines_fall(seen: Measurements) -> Finding:
    falls = {name: seen.gain("usable", f"{name}@k10", f"{name}@k1") for name in BASELINES}
    leads = [seen.gain("usable", f"{PUBLISHED}@k10", f"{name}@k10") for name in BASELINES]
    measured = "; ".join(f"{name} {fall:+.2f}" for name, fall in falls.items())
    return measured, stats.all_of(*map(stats.below, falls.values()), *map(stats.above, leads))


def costs_proximity(seen: Measurements) -> Finding:
    paid = seen.gain("distance", PUBLISHED, "no_diversity")
    return f"the DPP term adds {paid}", stats.above(paid)


def sparsity_recovers(seen: Measurements) -> Finding:
    regained = seen.gain("distance", f"{PUBLISHED}@no_posthoc", PUBLISHED)
    before = seen.results[f"{PUBLISHED}@no_posthoc"]["distance"].value
    return f"it removes {regained} of a distance of {before:.2f}", stats.above(regained)


def matches_lime(seen: Measurements, form: str) -> Finding:
    f1 = seen.scores["boundary"]
    lead = stats.paired(f1[PUBLISHED], f1[form])
    measured = f"{lead:+.2f} over its F1 of {f1[form].mean():.2f}"
    verdict = stats.above(lead, -MATCHES)
    if verdict == stats.REPRODUCED and not stats.paired(f1[form], f1["always_yes"]).low > 0:
        return f"{measured}, which is no better than always yes", stats.INCONCLUSIVE
    return measured, verdict


def network_learns(seen: Measurements) -> Finding:
    labels = seen.test_labels
    weight = classifiers.row_weights(labels, seen.dataset.balance_classes)
    right = seen.models["network"].predict(seen.test) == labels
    skill = stats.paired(weight * right, weight * (labels == seen.train_labels.mode()[0]))
    return f"accuracy {stats.share(right)}; {skill:+.2f} over the guess", stats.above(skill)


def needs_gradient(seen: Measurements) -> Finding:
    forest, network = (seen.results[name]["zero_slope"] for name in ("forest", "network"))
    if not forest.n:
        return "The table has no numbers, along which to take a slope.", stats.NOT_TESTED
    verdict = stats.all_of(stats.above(forest, ALMOST_ALL), stats.below(network, 0.5))
    return f"zero slopes: forest {forest}, network {network}", verdict


def needs_none(seen: Measurements) -> Finding:
    covered = seen.results["search"]["coverage"]
    return f"coverage {covered}", stats.above(covered, ALMOST_ALL)


def looks_real(seen: Measurements) -> Finding:
    farther = seen.gain("distance_to_data", "vae", "pixel_descent@matched")
    spared = seen.gain("pixels_changed", "mean_digit", "vae")
    measured = f"distance to data {farther:+.2f}; {spared} less change than to the mean digit"
    return measured, stats.all_of(stats.below(farther), stats.above(spared))


def exposes_bias(seen: Measurements) -> Finding:
    hidden = seen.gain("causal_change", "unaware", "residual")
    return f"causal change {hidden:+.2f}", stats.above(hidden)


def exposes_instability(seen: Measurements) -> Finding:
    ours, real = (seen.results[it]["survives_bootstrap"] for it in ("search@boundary", "real_rows"))
    return f"survival {ours} against {real}", stats.below(stats.difference(ours, real))


NO_FIGURE, GENERAL = "Stated without a figure.", "A general claim."
DIRECTION = "A direction only (not confirmed)."
AGAINST_LIME = (
    f"At 0.5 MAD, F1 is at most {MATCHES} below that LIME's. To match one that does no better than "
    "always guessing yes shows nothing."
)
CLAIMS: dict[int | str, Claim] = {
    "1a": Claim(
        "DiCE gives more diverse sets than descents with no diversity term.",
        "Stated for four data sets.",
        "Diversity exceeds that of no_diversity, random_init and wachter, with rows that are "
        "nearer than random accepted ones.",
        more_diverse,
        (PUBLISHED, "wachter", *BASELINES),
    ),
    "1b": Claim(
        "DiCE gives more diverse sets than Russell's mixed-integer method.",
        "Stated for linear models (not confirmed).",
        "We do not run Russell's method.",
    ),
    2: Claim(
        "The sets approximate the local decision boundary well.",
        NO_FIGURE,
        "At 0.5 MAD, F1 gets over half of the way from always guessing yes to the best k rows that "
        "we can choose (our reading of 'well').",
        shows_boundary,
        ("lime",),
    ),
    3: Claim(
        "Limits on single features do not make advice feasible, since features cause each other.",
        NO_FIGURE,
        f"Under the table's constraints, over {SOME:.0%} of DiCE's rows break a causal rule.",
        needs_causes,
        (PUBLISHED,),
    ),
    "4a": Claim(
        "The share of distinct, valid rows stays near 100% up to k = 10.",
        "Near 100% (not confirmed).",
        f"At k = 10, usable is above {NEAR_ALL:.2f}.",
        stays_valid,
        (PUBLISHED,),
    ),
    "4b": Claim(
        "For the baselines it falls as k grows, since they repeat themselves.",
        DIRECTION,
        "From k = 1 to 10, usable falls for both baselines, and ends below DiCE's.",
        baselines_fall,
        (PUBLISHED, *BASELINES),
    ),
    "5a": Claim(
        "Diversity costs proximity.",
        DIRECTION,
        "The DPP term raises numeric plus category distance.",
        costs_proximity,
        (PUBLISHED, "no_diversity"),
    ),
    "5b": Claim(
        "Post-hoc sparsity recovers some proximity.",
        DIRECTION,
        "It lowers that distance. It cannot raise it, so the size says more than the verdict.",
        sparsity_recovers,
        (PUBLISHED,),
    ),
    "6a": Claim(
        "Guessing from the counterfactuals matches or beats LIME as it was published.",
        "F1 0.44 against 0.19, on Adult with k = 4 at 0.5 MAD (not confirmed).",
        AGAINST_LIME,
        partial(matches_lime, form="lime"),
        ("lime",),
    ),
    "6b": Claim(
        "It matches or beats LIME in its strongest form, which tells all levels apart.",
        "The paper does not try this form.",
        AGAINST_LIME,
        partial(matches_lime, form="lime@one_hot"),
        ("lime",),
    ),
    7: Claim(
        "A network of 20 hidden units learns the task.",
        "Accuracy: Adult 0.82, German 0.77, COMPAS 0.67, LendingClub 0.66 (not confirmed).",
        "It beats guessing the commoner label, with classes weighted as in training.",
        network_learns,
    ),
    "8a": Claim(
        "A forest's gradient is zero.",
        GENERAL,
        f"Over {ALMOST_ALL:.0%} of the forest's slopes are zero, and under half of the network's. "
        "This is a demonstration: it holds by construction.",
        needs_gradient,
    ),
    "8b": Claim(
        "Sampling methods need no gradient.",
        GENERAL,
        f"Our search finds a row for over {ALMOST_ALL:.0%} of the forest's queries.",
        needs_none,
        ("search",),
    ),
    9: Claim(
        "Generative models give more realistic counterfactuals for images.",
        GENERAL,
        "The VAE's images are nearer to real digits than pixel descent's are after as much change, "
        "and nearer to the query than the target's mean digit is.",
        looks_real,
        ("images",),
    ),
    "10a": Claim(
        "Counterfactuals expose bias.",
        GENERAL,
        "The causal test tells the biased predictor from the fair one. This is a demonstration, on "
        "a bias that we planted.",
        exposes_bias,
    ),
    "10b": Claim(
        "A forest's nearest counterfactuals are unstable.",
        GENERAL,
        "At the boundary, they survive a bootstrap sample less often than real accepted rows, "
        "which lie further from it.",
        exposes_instability,
        ("search",),
    ),
    11: Claim(
        "Exact search can be NP-hard.",
        "A theorem, by reduction from 3-SAT.",
        f"No experiment can test a theorem. Formulas of up to {WIDTHS[-1]} features illustrate it.",
    ),
}


def judge(seen: Measurements) -> None:
    record(seen.run, CLAIMS, seen)
