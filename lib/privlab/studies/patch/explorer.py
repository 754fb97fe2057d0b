"""The rules that notebook 03's circuit explorer shows, with what each cut did."""

from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from privlab import lm
from privlab.explorers import circuits as viewer
from privlab.patch import circuits
from privlab.studies.patch import datasets
from privlab.studies.patch.measurements import Measurements
from privlab.studies.patch.rules import ABLATIONS, HEAD_PERCENTILES, Setting
from privlab.suite.explorer import Explorer

HEADS_ONLY = "Only edges that leave a head are ranked."
FIXED = {
    "patch_official": ("the official code", "It ablates whole heads, as validation chose."),
    "patch_guarded": ("guarded (ours)", "A search chose the edges, within a budget of harm."),
}


def attention(llm: lm.LanguageModel, text: str) -> dict[str, Any]:
    opening = llm.tokenizer.decode(llm.encode(text)[: viewer.MAX_TOKENS - 4])
    return viewer.attention(llm.network, llm.prompt(llm.bos + opening), llm.tokenizer)


def explorer_data(
    seen: Measurements, scores: pd.DataFrame, official_scores: pd.DataFrame
) -> dict[str, Any]:
    """Each rule opens on the setting that the tables and the claims use, where there is one."""

    def with_threshold(circuit: str, label: str, about: str, **rule: Any) -> dict[str, Any]:
        tried = [Setting(circuit, *it) for it in product(HEAD_PERCENTILES, ABLATIONS)]
        measured = [it._asdict() | {"method": str(it)} for it in tried if str(it) in seen.results]
        start = next((it for it in measured if it["method"] in seen.chosen.values()), measured[0])
        words = {"name": circuit, "label": label, "about": about, "of": len(scores)}
        return words | rule | start | {"measured": measured}

    def fixed(method: str) -> dict[str, Any]:
        (label, about), defence = FIXED[method], seen.defences[method]
        its = viewer.fixed(official_scores if "official" in method else scores, defence.edges)
        words = {"name": method, "label": label, "about": about, "of": len(scores)}
        return words | its | {"method": method, "ablation": "mean" if defence.mean_of else "zero"}

    def of_heads(circuit: str, columns: pd.DataFrame) -> dict[str, Any]:
        its = viewer.by_threshold(columns, circuits.from_heads(scores).index)
        return with_threshold(circuit, f"heads: {circuit}", HEADS_ONLY, **its)

    about = "It cuts the edges that are above the threshold for every kind of PII."
    rules = [of_heads("shared", scores), *map(fixed, seen.run.chosen(FIXED))]
    rules.append(with_threshold("as_written", "all edges", about, **viewer.by_threshold(scores)))
    rules += [of_heads(str(kind), scores[[kind]]) for kind in scores]

    shown = [*(f"{kind}_recall" for kind in scores), "recall", "perplexity_ratio", "non_pii_ratio"]
    methods = [it["method"] for rule in rules for it in rule.get("measured", [rule])]
    outcomes = {
        method: {name: it.value for name, it in seen.results[method].items() if name in shown}
        for method in ("undefended", *methods)
    }
    is_invented = seen.run.parameters["data"] == "builtin"
    rng = np.random.default_rng(seen.seed)
    probe = seen.corpus.calibration[0] if is_invented else datasets.example(rng)
    patterns = seen.stage("read attention", attention, probe.text)
    return viewer.explorer_data(seen.graph, rules, outcomes=outcomes, attention=patterns)


def circuit_explorer(data: Mapping[str, Any]) -> Explorer:
    return Explorer(viewer.SCRIPT, data)
