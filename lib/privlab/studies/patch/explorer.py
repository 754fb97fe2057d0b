"""The rules that notebook 03's circuit explorer shows, with what each cut did."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import pandas as pd

from privlab import lm
from privlab.explorers import circuits as viewer
from privlab.patch import circuits
from privlab.patch.graph import Edge, Graph
from privlab.stats import Estimate
from privlab.studies.patch.evaluation import Defence
from privlab.suite.explorer import Explorer

ABLATIONS = ("zero", "mean")
HEADS_ONLY = "Only edges that leave a head are ranked."
FIXED = {
    "patch_official": ("the official code", "It ablates whole heads, as validation chose."),
    "patch_official@few": ("official, fewer heads", "It ablates whole heads, as validation chose."),
    "patch_guarded": ("guarded (ours)", "A search chose the edges, within a budget of harm."),
}


class Setting(NamedTuple):
    circuit: str  # a kind, "shared" or "as_written"
    percentile: int
    ablation: str

    def __str__(self) -> str:
        method = "patch_as_written@" if self.circuit == "as_written" else f"heads@{self.circuit}_"
        return f"{method}{self.percentile}_{self.ablation}"


def edges_for(scores: pd.DataFrame, circuit: str, percentile: int) -> list[Edge]:
    """Apart from the algorithm as written, only edges that leave a head are ranked."""
    if circuit == "as_written":
        return circuits.shared(scores, percentile)
    heads = circuits.from_heads(scores)
    return circuits.shared(heads if circuit == "shared" else heads[[circuit]], percentile)


def attention(llm: lm.LanguageModel, text: str) -> dict[str, Any]:
    opening = llm.tokenizer.decode(llm.encode(text)[: viewer.MAX_TOKENS - 4])
    return viewer.attention(llm.network, llm.prompt(llm.bos + opening), llm.tokenizer)


def explorer_data(
    graph: Graph,
    scores: pd.DataFrame,
    official_scores: pd.DataFrame,
    defences: Mapping[str, Defence],
    results: Mapping[str, Mapping[str, Estimate]],
    patterns: Mapping[str, Any],
) -> dict[str, Any]:
    """Each rule opens on the setting that the tables and the claims use, where there is one."""

    def with_threshold(circuit: str, label: str, about: str, **rule: Any) -> dict[str, Any]:
        tried = [Setting(circuit, *it) for it in product(circuits.PERCENTILES, ABLATIONS)]
        adopted = defences.get(f"patch_{circuit}")
        opening = next((it for it in tried if defences[str(it)] is adopted), None)
        measured = {it: it._asdict() | {"method": str(it)} for it in tried}
        start = measured[opening or Setting(circuit, 99, "zero")]
        words = {"name": circuit, "label": label, "about": about, "of": len(scores)}
        return words | rule | start | {"measured": list(measured.values())}

    def fixed(method: str) -> dict[str, Any]:
        (label, about), cut = FIXED[method], defences[method].edges
        its = viewer.fixed(official_scores if "official" in method else scores, cut)
        words = {"name": method, "label": label, "about": about, "of": len(scores)}
        ablation = "mean" if defences[method].mean_of else "zero"
        return words | its | {"method": method, "ablation": ablation}

    heads = circuits.from_heads(scores).index
    about = "It cuts the edges that are above the threshold for every kind of PII."
    rules = [with_threshold("as_written", "as written", about, **viewer.by_threshold(scores))]
    rules += [fixed(method) for method in FIXED if method in defences]
    for circuit in ["shared", *scores]:
        its = viewer.by_threshold(scores if circuit == "shared" else scores[[circuit]], heads)
        rules.append(with_threshold(circuit, f"heads: {circuit}", HEADS_ONLY, **its))

    shown = [*(f"{kind}_recall" for kind in scores), "recall", "perplexity_ratio", "non_pii_ratio"]
    methods: Sequence[str] = [it["method"] for rule in rules for it in rule.get("measured", [rule])]
    outcomes = {
        method: {name: results[method][name].value for name in shown if name in results[method]}
        for method in ("undefended", *methods)
    }
    return viewer.explorer_data(graph, rules, outcomes=outcomes, attention=patterns)


def circuit_explorer(data: Mapping[str, Any]) -> Explorer:
    return Explorer(viewer.SCRIPT, data)
