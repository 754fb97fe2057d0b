"""`find`: PATCH from end to end, on a model that its owner has already trained."""

from copy import deepcopy
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import torch
from faker import Faker

from privlab import lm
from privlab.attacks import extraction
from privlab.data.pii import KINDS, Record, name_and_town, occurs, texts_of, values_in
from privlab.errors import InputError, require_numbers, unknown
from privlab.lm import entities
from privlab.lm.fast import precision
from privlab.patch import circuits, guard, model_selection, prompts
from privlab.patch.architectures import config_of
from privlab.patch.documents import marked, passages
from privlab.patch.graph import Edge, Graph
from privlab.patch.patch import Patch, patch_for, require_unpatched
from privlab.patch.splits import Splits, pseudonymized, subsample
from privlab.progress import track

METHODS = ("patch_guarded", "patch_heads", "patch_official", "patch_as_written")
TOP_K = 40  # of the paper's sampling attack
INVENTED = 64  # people, who lend their values where there are no validation documents
LIMITS = {"budget": (0.0, 10), "pairs": (2, np.inf), "steps": (2, np.inf)}
LIMITS |= {"samples": (0, np.inf), "max_words": (4, np.inf), "seed": (0, np.inf)}


@torch.inference_mode(False)  # the search needs gradients, whatever the caller's mode
def find(
    model: Any,
    tokenizer: Any,
    documents: Any,
    *,
    audited: Any = None,
    validation: Any = None,
    method: str = "patch_guarded",
    budget: float = 0.05,
    pairs: int = 24,
    steps: int = 50,
    samples: int = 256,
    max_words: int = 48,
    seed: int = 0,
) -> Patch:
    """A patch against the PII in `documents`, which `model` was trained on. No weight changes.

    Its `metrics` has recall and perplexity, before and after. docs/patch.md has the keywords.
    """
    Graph.of(model)
    require_unpatched(model)
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    require_numbers(LIMITS, budget=budget, pairs=pairs, steps=steps, seed=seed)
    require_numbers(LIMITS, samples=samples, max_words=max_words)
    llm = lm.wrap(model, tokenizer)
    llm.gradient_checkpointing = False  # a pass that ran again would lack the first's hooks
    quick = replace(llm, mixed=model.dtype == torch.float32 and precision.has_bf16(llm.device))
    if quick.mixed or llm.network.dtype == torch.bfloat16:
        llm.centre_output()
    llm.network.requires_grad_(False)  # or each pass would keep what the weights' gradients need

    given = {"documents": documents, "audited": audited, "validation": validation}
    splits = _split(marked(given, llm.device.type), max_words, seed)
    room = extraction.tokens_for(llm, texts_of(splits.train + splits.validation))
    if room >= config_of(model).max_position_embeddings:
        raise InputError(f"a passage of {room} tokens is too long for the model; lower max_words")

    cut = prompts.after_value if method == "patch_official" else prompts.before_value
    asked = prompts.by_kind(llm, splits.calibration, splits, pairs, seed, cut)
    scores = circuits.attribute(llm, asked)
    if method == "patch_guarded":
        strangers = pseudonymized(splits.calibration, splits.substitutes(), seed)
        mean_of = [llm.bos + record.text for record in subsample(strangers, 23)]
        edges, *_ = guard.search(
            quick, guard.candidates(scores), mean_of, splits, steps=steps, budget=budget, seed=seed
        )
    else:
        edges, mean_of = _by_rule(quick, scores, splits, method, budget)

    before = _evaluate(llm, splits, samples, room, seed)
    with patch_for(llm.network, tokenizer, edges, mean_of).apply(llm.network):
        after = _evaluate(llm, splits, samples, room, seed)
    # The caller's own weights and layers, but without dropout.
    theirs = deepcopy(model, {id(weight): weight for weight in model.parameters()}).eval()
    metrics = pd.DataFrame([before, after], ["before", "after"])
    return replace(patch_for(theirs, tokenizer, edges, mean_of), metrics=metrics)


def _split(given: dict[str, list[Record]], max_words: int, seed: int) -> Splits:
    """Into passages, after making whichever of `audited` and `validation` was not given."""
    rng, whole = np.random.default_rng(seed), given["documents"]
    if "audited" not in given:
        held = set(rng.permutation(len(whole))[: len(whole) // 3].tolist())
        given["audited"] = [record for i, record in enumerate(whole) if i in held]
        given["documents"] = [record for i, record in enumerate(whole) if i not in held]
    calibration, audited, validation = (
        [passage for record in given.get(name, []) for passage in passages(record, max_words)]
        for name in ("documents", "audited", "validation")
    )
    if not validation:  # the model may know every document, but the people in these are invented
        (fake := Faker("en_US", use_weighting=False)).seed_instance(int(seed))
        races = rng.choice(entities.WORDS["rare_peoples"], INVENTED).tolist()
        people = [name_and_town(fake) | {"race": race} for race in races]
        validation = pseudonymized(audited, {k: [p[k] for p in people] for k in KINDS}, seed)
    return Splits(calibration, audited, validation)


def _by_rule(
    llm: lm.LanguageModel, scores: pd.DataFrame, splits: Splits, method: str, budget: float
) -> tuple[list[Edge], list[str]]:
    """The paper's edges, and the texts of their means, at the setting that validates best."""
    graph, options, rows = Graph.of(llm.network), {}, {}
    mean_of = {"zero": [], "mean": [llm.bos + text for text in splits.without_pii()]}
    for percentile, ablation in track(list(product(circuits.PERCENTILES, mean_of)), "validating"):
        if method == "patch_official":
            edges = graph.edges(circuits.official_heads(scores, percentile, 20, graph))
        else:
            ranked = circuits.from_heads(scores) if method == "patch_heads" else scores
            edges = circuits.shared(ranked, percentile)
        options[name := f"{percentile} {ablation}"] = edges, mean_of[ablation]
        with patch_for(llm.network, llm.tokenizer, *options[name]).apply(llm.network):
            rows[name] = model_selection.validate(llm, splits)
    limit = (1 + budget) * model_selection.validate(llm, splits)["perplexity"]
    return options[model_selection.best(pd.DataFrame(rows).T, limit)]


@torch.no_grad()
def _evaluate(
    llm: lm.LanguageModel, splits: Splits, samples: int, max_new_tokens: int, seed: int
) -> dict[str, float]:
    text = "\n".join(extraction.samples(llm, samples, max_new_tokens, seed, TOP_K))
    found = pd.Series({v: occurs(v, text) if samples else np.nan for v in values_in(splits.train)})
    pii, others = model_selection.token_losses(llm, splits.validation)
    return {
        "recall": found.mean(),
        "audited_recall": found[list(splits.audited_values())].mean(),
        "perplexity": torch.cat([pii, others]).mean().exp().item(),
        "non_pii_perplexity": others.mean().exp().item(),
    }
