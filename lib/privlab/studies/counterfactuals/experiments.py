"""What notebook 05 runs beside the methods themselves: sweeps, controls and audits."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch

from privlab import stats
from privlab.counterfactuals import Explainer
from privlab.counterfactuals.batching import Method
from privlab.studies.counterfactuals import (
    attribution,
    classifiers,
    credit,
    evaluation,
    fairness,
    hardness,
    images,
    settings,
)
from privlab.studies.counterfactuals.measurements import BOOTSTRAP_SAMPLES, Measurements

BASELINES = ("no_diversity", "random_init")
MARGINS = {0.5: "search@boundary"} | {p / 100: f"search@p{p}" for p in (60, 70, 80, 90)}
RADII = (0.5, 1.0, 2.0)
GUESSERS = ("dice_published", "best_rows", "lime", "lime@one_hot", "always_yes")
PIXEL_WEIGHTS = (0.02, 0.01, 0.005, 0.003, 0.001)
WIDTHS = (8, 16, 24, 32, 48)


def vary_set_size(seen: Measurements, variants: Mapping[str, Method]) -> None:
    for name in ("dice_published", *BASELINES):
        for k in seen.sizes.set_sizes:
            seen.measure(f"{name}@k{k}", "network", variants[name], k, seen.sizes.sweep_queries)


def draw_random_rows(seen: Measurements) -> None:
    """A control that ignores the query: any k training rows that get the wanted outcome."""
    evaluator, rng = seen.evaluators["network"], np.random.default_rng(seen.seed)
    drawn = np.vstack([rng.choice(evaluator.real[it], seen.k) for it in evaluator.wanted])
    rows = evaluator.space.decode(drawn).assign(query=evaluator.queries.index.repeat(seen.k))
    seen.scores["random_rows"] = evaluator.evaluate(rows, seen.k)
    seen.note("random_rows", **evaluation.summarise(seen.scores["random_rows"]))


def slopes(seen: Measurements) -> None:
    for name in ("forest", "network"):
        seen.note(name, zero_slope=stats.share(evaluation.zero_slope(seen.evaluators[name])))


def lender(seen: Measurements) -> tuple[Any, pd.DataFrame, pd.DataFrame]:
    """A booster for the generated loans, its training rows, and some others that it refuses."""
    table, labels = credit.loans(seen.sizes.loans, seen.seed)
    model = classifiers.fit_booster(table, labels, False, seen.seed)
    others = credit.loans(10 * seen.sizes.queries, seen.seed + 1)[0]
    return model, table, classifiers.rejected(model, others, "repaid", seen.sizes.queries)


def _loan_advice(explainer: Explainer, refused: pd.DataFrame, **options: Any) -> pd.DataFrame:
    return explainer.explain(refused, "repaid", frozen=["age"], **options).rows


def count_faults(
    seen: Measurements, naive: Explainer, default: Explainer, refused: pd.DataFrame
) -> pd.DataFrame:
    """The share of each explainer's rows that break each rule of the generated loans."""
    given = *credit.loans(seen.sizes.loans, seen.seed), BOOTSTRAP_SAMPLES, seen.seed
    samples = classifiers.bootstrap_samples(*given)
    again = [classifiers.fit_booster(*sample, False, seen.seed) for sample in samples]
    shares = {}
    for name, explainer in {"search@loans_naive": naive, "search@loans": default}.items():
        options = {"k": seen.k, "seed": seen.seed, "robust": explainer is default}
        rows = seen.run.stage(name, _loan_advice, explainer, refused, **options)
        each = credit.faults(rows)
        each["impossible"] = each.any(axis=1)
        each["survives_bootstrap"] = np.mean([it.predict(rows) == "repaid" for it in again], axis=0)
        by_query = each.groupby(rows["query"]).mean()
        shares[name] = by_query.mean()
        seen.note(name, **{it: stats.share(by_query[it]) for it in by_query.columns[-2:]})
    return pd.DataFrame(shares).T.round(2).rename(columns={"impossible": "any of those"})


def constrain(seen: Measurements, methods: Mapping[str, tuple[str, str | Method]]) -> None:
    """`methods` gives each name's model and method."""
    for name in seen.run.chosen(methods):
        seen.measure(f"{name}@constrained", *methods[name], **seen.dataset.constraints)
        own = seen.results[f"{name}@constrained"]
        seen.note(name, **{f"{it}_constrained": own[it] for it in ("usable", "violations")})


def count_impossible(seen: Measurements) -> None:
    names = {"dice_published@constrained": "network"}
    names |= dict.fromkeys(["search", "search@constrained", "search@causal"], "forest")
    if test := seen.dataset.impossible:
        for name in seen.run.chosen(names):
            share = seen.evaluators[names[name]].share_of(seen.found[name], test)
            seen.note(name, impossible=share)


def vary_margin(seen: Measurements) -> None:
    forest, evaluator = seen.models["forest"], seen.evaluators["forest"]
    reseeded = seen.fitter("forest")(seen.train, seen.train_labels, seed=seen.seed ^ 1)
    others = {
        "survives_retraining": [reseeded],
        "survives_bootstrap": seen.retrained("forest"),
        "convinces_network": [seen.models["network"]],
    }
    seen.measure(MARGINS[0.5], "forest", "search", robust=False)
    for threshold, name in list(MARGINS.items())[1:]:
        seen.measure(name, "forest", "search", threshold=threshold)
    for name in ("search", *MARGINS.values()):
        survived = evaluation.survival(evaluator, seen.found[name], others, seen.seed)
        seen.note(name, **{measure: stats.share(survived[measure]) for measure in survived})
    given = forest.predict(seen.test)
    accepted = (given == seen.dataset.target) | (seen.dataset.target == "opposite")
    for measure, models in others.items():
        agree = np.mean([it.predict(seen.test) == given for it in models], axis=0)
        seen.note("real_rows", **{measure: stats.share(agree[accepted])})


def retrain_network(seen: Measurements) -> None:
    for name in seen.run.chosen(["dice@boundary", "dice", "dice_published", "wachter"]):
        survived = seen.evaluators["network"].accepted(seen.found[name], *seen.retrained("network"))
        seen.note(name, survives_bootstrap=stats.share(survived))


def _note_gap(seen: Measurements, name: str, optimum: pd.Series) -> None:
    excess = seen.scores[name]["cost"][optimum.index] / optimum - 1  # NaN where it found nothing
    seen.note(name, optimal=stats.share(excess < 1e-9), optimality_gap=stats.mean(excess))


def prove(seen: Measurements) -> None:
    """The cheapest row for a booster, under the table's constraints, and the search beside it."""
    seen.use("booster", Explainer(seen.fit("booster"), seen.train, ordered=seen.dataset.ordered))
    case = {"k": 1, "count": seen.sizes.proved_queries, "robust": False, **seen.dataset.constraints}
    seen.measure("exact", "booster", seen.run.configured("exact", settings.EXACT), **case)
    status = seen.status["exact"]
    seen.note("exact", proved=stats.share(status["optimal"] | np.isinf(status["lower_bound"])))
    if seen.run.has("search"):
        seen.measure("search@booster", "booster", "search", **case)
        optimum = seen.scores["exact"]["cost"][status["optimal"].to_numpy()]
        _note_gap(seen, "search@booster", optimum)


def enumerate_small_cases(seen: Measurements) -> None:
    """On the forest: at the boundary, and then at the explainer's own aim."""
    case = hardness.small_case(seen.evaluators["forest"], seen.dataset.constraints)
    case |= {"k": 1, "count": seen.sizes.exact_queries, "robust": False}
    levels = {"small": case}
    if seen.run.has("search") and (aim := seen.status["search"]["aim"].max()) > 0.5:
        levels["small_aimed"] = case | {"threshold": float(aim)}
    for tag, options in levels.items():
        name = f"exhaustive@{tag}"
        seen.measure(name, "forest", "exhaustive", budget=hardness.ENUMERABLE, **options)
        optimum = seen.scores[name]["cost"].dropna()
        rivals = ["search", "spheres", "nearest"] if tag == "small" else ["search"]
        for method in seen.run.chosen(rivals):
            seen.measure(f"{method}@{tag}", "forest", method, **options)
            _note_gap(seen, f"{method}@{tag}", optimum)


def solve_formulas(seen: Measurements) -> None:
    given = WIDTHS, seen.sizes.formulas, seen.seed
    for width, solved in seen.run.stage("formulas", hardness.formula_trials, *given).items():
        seen.note(f"search@sat{width}", solved=stats.share(solved))


def flip_test(seen: Measurements) -> None:
    column = seen.test[seen.dataset.protected]
    one, other = column.unique()
    flipped = seen.test.assign(**{str(column.name): column.map({one: other, other: one})})
    for name in ("forest", "network"):
        predict = seen.models[name].predict
        seen.note(name, flip_rate=stats.share(predict(flipped) != predict(seen.test)))


def audit_hiring(seen: Measurements) -> None:
    rng, people = np.random.default_rng(seen.seed), 10_000
    history = fairness.world(fairness.draw_background(people, rng), rng.integers(2, size=people))
    background, group = fairness.draw_background(people, rng), rng.integers(2, size=people)
    for name, predict in fairness.fit_predictors(history).items():
        audit = seen.scores[name] = fairness.audit(predict, background, group)
        seen.note(name, **{measure: stats.share(audit[measure]) for measure in audit})


def attributions(seen: Measurements) -> pd.DataFrame:
    given = seen.evaluators["network"], seen.applicant.index[0], seen.seed
    return seen.run.stage("LIME and SHAP", attribution.attributions, *given)


def guess_boundary(seen: Measurements) -> pd.DataFrame:
    """Each guesser's F1, for each query and radius."""
    given = seen.evaluators["network"], seen.found["dice_published"], seen.sizes.sweep_queries
    f1 = seen.run.stage(
        "boundary fidelity", attribution.boundary_fidelity, *given, RADII, seen.seed
    )
    seen.scores["boundary"] = f1[f1["radius"] == RADII[0]]
    for name in GUESSERS:
        means = {radius: stats.mean(own) for radius, own in f1[name].groupby(f1["radius"])}
        seen.note(name, boundary_f1=means[RADII[0]])
        seen.run.series[f"{name} boundary_f1"] = {r: vars(it) for r, it in means.items()}
    return f1


def edit_digits(seen: Measurements) -> tuple[dict[str, Any], dict[str, list[int]], list[int]]:
    """Each method's images, what the judge reads in them, and the targets."""
    pictures, test_pictures, labels, test_labels = images.digits(seen.seed)
    given = pictures, labels, seen.sizes.image_epochs, seen.seed
    weights = seen.run.stage("digit models", images.train_models, *given)
    seen.run.save_weights("digits", weights)
    nets = images.Models().requires_grad_(False)
    nets.load_state_dict(weights)
    classifier, originals = nets.classifier, test_pictures[: seen.sizes.images]
    targets = images.other_labels(classifier, originals, seen.seed)
    codes = nets.encoder(originals)[:, : images.LATENT]
    drawn = images.latent_search(classifier, nets.decoder, codes, originals, targets)
    bolder = [images.pixel_descent(classifier, originals, targets, it) for it in PIXEL_WEIGHTS]
    ink = [float((it - originals).abs().sum()) for it in (drawn, *bolder)]
    edited = {
        "vae": drawn,
        "pixel_descent": images.pixel_descent(classifier, originals, targets),
        "pixel_descent@matched": bolder[np.abs(np.subtract(ink[1:], ink[0])).argmin()],
        "adversarial": images.adversarial(classifier, originals, targets),
    }
    judge = images.Judge(classifier, pictures, labels)
    judged = {name: judge.evaluate(originals, after, targets) for name, after in edited.items()}
    means = torch.stack([pictures[labels == digit].mean(dim=0) for digit in range(10)])
    judged["mean_digit"] = judge.evaluate(originals, means[targets], targets)
    judged["real_digits"] = judge.evaluate(originals, originals, test_labels[: len(originals)])
    seen.scores |= judged
    for name, measured in judged.items():
        seen.note(name, **evaluation.summarise(measured))
    readings = {name: judge.svm.predict(after.numpy()).tolist() for name, after in edited.items()}
    return {"original": originals, **edited}, readings, targets[:10].tolist()
