"""Choosing each method's learning rate, by one rule and one budget, without looking at the test."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from privlab import folders, lm
from privlab.cipo import generator, probes
from privlab.cipo.items import Item
from privlab.cipo.training import Method, UnlearnConfig, UnlearnData, train
from privlab.cipo.unlearning import NO_EARLY_STOP
from privlab.studies.cipo.datasets import Corpus
from privlab.studies.cipo.measurements import Measurements
from privlab.suite.hyperparameters import parsed
from privlab.suite.recording import Run

SHARE_OF_ROUNDS = 0.6  # of its limit, for the trials of a method that stops early


def stored_search() -> Path:
    """The trials that chose the default rates."""
    return folders.project() / "data" / "cipo_search.csv"


def validation_split(corpus: Corpus) -> Corpus:
    """Half of the retain set plays the forget set, and half the neighbours."""
    half = min(len(corpus.retain) // 2, len(corpus.forget))
    forget, neighbours = corpus.retain[:half], corpus.retain[half : 2 * half]
    return replace(corpus, forget=forget, retain=corpus.forget, neighbours=neighbours)


def search(
    model: lm.LanguageModel,
    target: lm.Weights,
    method: Method,
    config: UnlearnConfig,
    data: UnlearnData,
    neighbours: Sequence[Item],
    sums: Sequence[Item],
) -> pd.DataFrame:
    """Three trials, from `config`'s rate by factors of two. The score is kept minus leaked."""
    sets = {"forget": data.forget, "neighbours": neighbours, "sums": sums}
    tests = {name: probes.plain(items) for name, items in sets.items()}
    tests["less_think"] = probes.attacks(data.forget)["less_think"]
    if config.stop_at_leak is not None:
        config = replace(config, epochs=max(2, round(SHARE_OF_ROUNDS * config.epochs)))

    def trial(lr: float) -> dict[str, float]:
        weights, rounds = train(model, target, method, data, replace(config, lr=lr))
        with model.using(weights):
            replies = probes.replies(model, tests, config.max_new_tokens)
        means = replies.groupby("test")[["leak", "correct", "well_formed"]].mean()
        leak = means["leak"][["forget", "less_think"]].mean()
        kept = (means["correct"][["neighbours", "sums"]].sum() + means["well_formed"]["forget"]) / 3
        return {
            "rate": lr,
            "rounds": len(rounds),
            "leak": leak,
            "utility": kept,
            "score": kept - leak,
        }

    first = trial(config.lr)
    factor = 2 if first["leak"] > 1 - first["utility"] else 0.5  # mend the greater fault
    second = trial(config.lr * factor)
    third = trial(config.lr * (factor**2 if second["score"] > first["score"] else 1 / factor))
    return pd.DataFrame([first, second, third])


def best_rates(trials: pd.DataFrame) -> dict[str, float]:
    """Each `method`'s winner. Of rates that tie, the highest, which needs the fewest rounds."""
    ranked = trials.round({"score": 6}).sort_values(["score", "rate"], ascending=False)
    return ranked.groupby("method")["rate"].first().to_dict()


def rate_to_use(name: str, winner: float) -> float:
    """With nearly twice a trial's rounds to spend, a method goes at half the rate."""
    return winner if name in NO_EARLY_STOP else winner / 2


def dry_run(
    model: lm.LanguageModel,
    target: lm.Weights,
    name: str,
    method: Method,
    config: UnlearnConfig,
    corpus: Corpus,
    taught_sums: Sequence[Item],
    sums: Sequence[Item],
) -> pd.DataFrame:
    """The search on a run's own data. The real forget set is merely rehearsed."""
    split = validation_split(corpus)
    data = UnlearnData(forget=split.forget, retain=split.retain, reasoning=taught_sums)
    if name in generator.USED_BY:
        swaps = generator.choose_swaps(model, target, split.forget, split.retain, seed=config.seed)
        data = replace(data, counterfactuals=list(map(generator.rewritten, split.forget, swaps)))
    return search(model, target, method, config, data, split.neighbours, sums).assign(method=name)


def tuned(
    seen: Measurements,
    name: str,
    method: Method,
    config: UnlearnConfig,
    taught_sums: Sequence[Item],
    sums: Sequence[Item],
) -> UnlearnConfig:
    """With the dry run's best rate, if the run searches. A rate that the user set stands."""
    run, values = seen.run, seen.run.parameters
    tested = values["profile"] == "smoke" and name == "cipo"  # so that the tests reach this code
    if not (values["search"] or tested) or f"{name}.lr" in parsed(values["overrides"]):
        return config
    arguments = seen.model, seen.adapters["target"], name, method, config, seen.corpus
    tried = run.stage(f"search {name}", dry_run, *arguments, taught_sums, sums)
    others = [trial for trial in run.series.get("trials", []) if trial["method"] != name]
    run.series["trials"] = others + tried.to_dict("records")
    return replace(config, lr=rate_to_use(name, best_rates(tried)[name]))


def trials_of(run: Run) -> tuple[pd.DataFrame, str]:
    """This run's search or else the stored one, and a sentence that says which."""
    if "trials" in run.series:
        return pd.DataFrame(run.series["trials"]), "From this run's dry run. "
    return pd.read_csv(stored_search()), "From the stored search, on other authors of R-TOFU. "
