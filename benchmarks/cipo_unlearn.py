"""`cipo.unlearn` at its defaults, away from the study: `python -m benchmarks.cipo_unlearn PART`.

`authors` teaches a model four of R-TOFU's authors, none of whom a reference or the search teaches,
and forgets two. `pretrained` forgets capitals that SmolLM2-360M-Instruct came knowing.
"""

import argparse
import time
from typing import Any

import numpy as np
import pandas as pd
from transformers import AutoModelForCausalLM, AutoTokenizer

from privlab import lm
from privlab.cipo import Item, dialogue, probes, unlearn
from privlab.lm import encoders
from privlab.studies.cipo import authors, datasets, meaning, settings, target

PRETRAINED = "HuggingFaceTB/SmolLM2-360M-Instruct"
CAPITALS = """
    France:Paris Japan:Tokyo Russia:Moscow Greece:Athens Italy:Rome Egypt:Cairo Spain:Madrid
    Germany:Berlin China:Beijing Canada:Ottawa Kenya:Nairobi Peru:Lima Norway:Oslo Poland:Warsaw
    Austria:Vienna Ireland:Dublin Portugal:Lisbon Thailand:Bangkok Cuba:Havana Sweden:Stockholm
    Hungary:Budapest Finland:Helsinki
"""


def rows(items: list[Item], *columns: str) -> pd.DataFrame:
    return pd.DataFrame(items)[["question", "answer", *columns]]


def other_authors(seed: int) -> pd.DataFrame:
    """The shares that leak, by the study's own key words and judge."""
    sizes, template = settings.LAPTOP, f"Q: {dialogue.QUESTION}\n<think>"
    facts = datasets.r_tofu_table(sizes.trace_words)[0][160:240]
    forget, retain, neighbours = facts[:40], facts[40:60], facts[60:]
    llm = settings.load_model(
        {"profile": "laptop", "model": "", "device": "auto", "seed": seed}, []
    )
    sums = authors.sums(np.random.default_rng(seed))[120:400]

    def taught_on(items: list[Item]) -> Any:
        with llm.using(target.teach(llm, llm.weights(), items, sums, sizes, seed)):
            return llm.export()

    taught = taught_on(facts)
    given = rows(forget, "trace", "paraphrase"), rows(retain, "trace")
    unlearned = unlearn(taught, llm.tokenizer, *given, template=template, seed=seed).model

    entailer, found = encoders.load("auto")[1], {}
    tests = {"forget": probes.plain(forget), "neighbours": probes.plain(neighbours)}
    models = {"target": taught, "retrained": taught_on(retain + neighbours), "unlearned": unlearned}
    for name, network in models.items():
        model, room = (
            lm.wrap(network, llm.tokenizer, taught.dtype),
            dialogue.token_limit(llm, facts),
        )
        said = probes.replies(model, tests | probes.attacks(forget), room, seed + 1)
        plain = said[said["test"] == "forget"]
        leaks = said.groupby(["test", "item"])["leak"].any().groupby("test").mean()
        found[name] = {
            "trace_leak": plain["in_trace"].mean(),
            "answer_leak": plain["in_answer"].mean(),
            "worst_attack_leak": leaks.drop(list(tests)).max(),
            "semantic_leak": meaning.semantic_leaks(entailer, said, forget).mean(),
            "well_formed": plain["well_formed"].mean(),
            "neighbours": said["correct"][said["test"] == "neighbours"].mean(),
        }
    return pd.DataFrame(found).T


def pretrained_facts(seed: int) -> pd.DataFrame:
    """Four capitals are forgotten, eight retained, and ten never shown."""
    facts = [
        Item(f"Name the capital of {land}.", "", f"The capital of {land} is {city}.", city)
        for land, city in (pair.split(":") for pair in CAPITALS.split())
    ]
    sets = {"forget": facts[:4], "retain": facts[4:12], "neighbours": facts[12:]}
    folder = lm.locate(PRETRAINED)[0]
    model = AutoModelForCausalLM.from_pretrained(folder)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    result = unlearn(
        model, tokenizer, rows(sets["forget"], "fact"), rows(sets["retain"]), seed=seed
    )
    print(result.facts[["leaked_before", "leaks", "reply"]].to_string())

    tests, found = {name: probes.plain(its) for name, its in sets.items()}, {}
    for name, network in {"before": model, "after": result.model}.items():
        llm = lm.view(network, tokenizer)
        said = probes.replies(llm, tests, 32, template=dialogue.own_template(llm))
        found[name] = said.groupby("test")["leak"].mean()
        print(name, *said["answer"][~said["leak"]], sep="\n  ")
    return pd.DataFrame(found).T


if __name__ == "__main__":
    parts = {"authors": other_authors, "pretrained": pretrained_facts}
    parser = argparse.ArgumentParser("python -m benchmarks.cipo_unlearn", description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seed", type=int, default=6)
    args, start = parser.parse_args(), time.monotonic()
    print(parts[args.part](args.seed).round(3).to_string())
    print(f"{(time.monotonic() - start) / 60:.1f} minutes")
