"""Each way to choose edges, tried at several settings, of which validation takes one."""

from functools import partial
from itertools import product
from typing import NamedTuple

import pandas as pd

from privlab.patch import circuits, guard
from privlab.patch.graph import Edge
from privlab.patch.splits import pseudonymized, subsample
from privlab.studies.patch.evaluation import Defence
from privlab.studies.patch.measurements import Measurements

ABLATIONS = ("zero", "mean")
HEAD_PERCENTILES = (90, 95, 97, 98, 99, 99.5, 99.7, 99.8, 99.9)  # the paper has only 95 and 99
OFFICIAL_HEADS, OF_HEADS = 20, 384  # for each kind, in GPT-2 Medium
LOOSER = 4  # the second point of the guarded curve has so many times the budget


class Setting(NamedTuple):
    circuit: str  # a kind, "shared" or "as_written"
    percentile: float
    ablation: str

    def __str__(self) -> str:
        method = "patch_as_written@" if self.circuit == "as_written" else f"heads@{self.circuit}_"
        return f"{method}{self.percentile}_{self.ablation}"


def edges_for(scores: pd.DataFrame, circuit: str, percentile: float) -> list[Edge]:
    """Apart from the algorithm as written, only edges that leave a head are ranked."""
    if circuit == "as_written":
        return circuits.shared(scores, percentile)
    heads = circuits.from_heads(scores)
    return circuits.shared(heads if circuit == "shared" else heads[[circuit]], percentile)


def _mean_of(seen: Measurements, ablation: str) -> list[str]:
    return [seen.llm.bos + text for text in seen.corpus.without_pii() if ablation == "mean"]


def _cutting(seen: Measurements, scores: pd.DataFrame, setting: Setting) -> Defence:
    edges = edges_for(scores, setting.circuit, setting.percentile)
    return Defence(seen.tuned, edges, _mean_of(seen, setting.ablation))


def _choose(seen: Measurements, name: str, scores: pd.DataFrame, tried: list[Setting]) -> Setting:
    options = {str(setting): _cutting(seen, scores, setting) for setting in tried}
    best = seen.validated(name, options)(list(options))
    seen.adopt(name, seen.measure(best, options[best]), options[best])
    return tried[list(options).index(best)]


def _curve(seen: Measurements, scores: pd.DataFrame, points: list[Setting]) -> list[str]:
    for setting in points:
        if str(setting) not in seen.results:
            seen.measure(str(setting), _cutting(seen, scores, setting))
    return list(map(str, points))


def all_edges(seen: Measurements, scores: pd.DataFrame) -> None:
    """`patch_as_written`, in which the embeddings' and the MLPs' edges are ranked too."""
    tried = [Setting("as_written", *it) for it in product(circuits.PERCENTILES, ABLATIONS)]
    best = _choose(seen, "patch_as_written", scores, tried)
    points = [best._replace(percentile=it) for it in reversed(circuits.PERCENTILES)]
    seen.curves["patch_as_written"] = _curve(seen, scores, points)


def head_edges(seen: Measurements, scores: pd.DataFrame) -> None:
    """`patch_heads`; and at each point of its curve, random edges into the same readers."""
    tried = [Setting("shared", *it) for it in product(HEAD_PERCENTILES, ABLATIONS)]
    best = _choose(seen, "patch_heads", scores, tried)
    percentiles = sorted({*seen.sizes.percentiles, best.percentile}, reverse=True)
    points = [best._replace(percentile=it) for it in percentiles]
    seen.curves["patch_heads"] = ["undefended", *_curve(seen, scores, points)]
    _curve(seen, scores, [best._replace(ablation=it) for it in ABLATIONS])
    if seen.run.has("matched_random_edges"):
        seen.curves["matched_random_edges"] = ["undefended"]
        for setting in points:
            edges = edges_for(scores, "shared", setting.percentile)
            drawn = circuits.matched_random_edges(edges, scores, seen.seed)
            control = Defence(seen.tuned, drawn, _mean_of(seen, best.ablation))
            name = seen.measure(f"matched_random_edges@{setting.percentile}", control)
            seen.curves["matched_random_edges"].append(name)


def each_kind(seen: Measurements, scores: pd.DataFrame) -> dict[str, str]:
    """By kind, the model that has lost that kind's own top 1% of head edges."""
    return {kind: _curve(seen, scores, [Setting(kind, 99, "zero")])[0] for kind in map(str, scores)}


def official(
    seen: Measurements, scores: pd.DataFrame, name: str = "patch_official", on: str = "undefended"
) -> None:
    """The official code's rule, with its own number of heads and with two smaller ones."""
    few = round(OFFICIAL_HEADS / OF_HEADS * seen.graph.layers * seen.graph.heads) or 1
    counts = {"fewest": few // 2 or 1, "few": few, str(OFFICIAL_HEADS): OFFICIAL_HEADS}
    options = {}
    for size, percentile, ablation in product(counts, circuits.PERCENTILES, ABLATIONS):
        heads = circuits.official_heads(scores, percentile, counts[size], seen.graph)
        cut = seen.defences[on].weights, seen.graph.edges(heads), _mean_of(seen, ablation)
        options[f"{size} {percentile} {ablation}"] = Defence(*cut)
    best_of = seen.validated(name, options)
    chosen, seen.curves[name] = best_of(list(options)), [on]
    for size in counts:
        best = best_of([it for it in options if it.split()[0] == size])
        if on == "undefended" or best == chosen:
            seen.curves[name].append(seen.measure(f"{name}@{size}", options[best]))
            seen.validation[f"{name}@{size}"] = seen.validation[best]
    seen.adopt(name, f"{name}@{chosen.split()[0]}", options[chosen])


def guarded(seen: Measurements, scores: pd.DataFrame) -> pd.DataFrame:
    """`patch_guarded`, and the two random controls of its size. Returns the search's log."""
    corpus, budget = seen.corpus, seen.run.parameters["budget"]
    disguised = pseudonymized(corpus.calibration, corpus.substitutes(), seen.seed)
    strangers = [seen.llm.bos + record.text for record in subsample(disguised, 24)]
    search = seen.run.configured("patch_guarded", guard.search)

    def within(name: str, allowed: float) -> tuple[list[Edge], list[Edge], pd.DataFrame]:
        how = partial(search, steps=seen.sizes.search_steps, budget=allowed, seed=seen.seed)
        found = seen.stage(f"search {name}", how, guard.candidates(scores), strangers, corpus)
        seen.measure(name, Defence(seen.tuned, found[0], strangers))
        return found

    edges, backbone, log = within("patch_guarded", budget)
    seen.curves["patch_guarded"] = ["undefended", "patch_guarded"]
    if seen.sizes.whole_curves and budget:
        within(looser := f"patch_guarded@{LOOSER * budget:g}", LOOSER * budget)
        seen.curves["patch_guarded"].append(looser)
    for name in seen.run.chosen(["random_edges", "matched_random_edges"]):
        drawn = getattr(circuits, name)(edges, scores.drop(backbone), seen.seed)
        seen.measure(name, Defence(seen.tuned, drawn, strangers))
    return log
