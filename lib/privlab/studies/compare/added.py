"""A reader's own defences and attacks, which see a plain transformers model and plain data."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd
import torch

from privlab import lm
from privlab.errors import InputError
from privlab.studies.compare import training
from privlab.studies.compare.attacks import Defence
from privlab.studies.compare.datasets import Population


def defended(
    llm: lm.LanguageModel,
    base: lm.Weights,
    tuned: lm.Weights,
    defence: Callable[..., Any],
    population: Population,
    texts: Sequence[str],
    config: lm.FineTuneConfig,
    seed: int,
) -> tuple[lm.Weights, bool]:
    """The weights that `defence` leads to, and whether it is a repair, which needs no training."""
    with llm.using(tuned):
        model = llm.export()
    before = {name: p.clone() for name, p in model.named_parameters() if not p.requires_grad}
    torch.manual_seed(seed)
    made = defence(model, deepcopy(llm.tokenizer), list(texts), list(population.protected))
    if isinstance(made, list) and all(isinstance(text, str) for text in made):
        return training.on_texts(llm, base, made, config, seed), False
    if not isinstance(made, torch.nn.Module):
        raise InputError("a defence must return the repaired model, or a list of texts to train on")
    repaired = lm.wrap(made, llm.tokenizer)
    now = dict(repaired.network.named_parameters())
    if all(torch.equal(now[name], weight) for name, weight in before.items()):
        return {name: now[name].detach() for name in tuned}, True
    repaired.centre_output()  # the embeddings have changed too
    return repaired.weights(), True


def exposed(
    llm: lm.LanguageModel,
    defence: Defence,
    attacks: Mapping[str, Callable[..., Any]],
    population: Population,
    seed: int,
) -> pd.DataFrame:
    """A row for each protected person, and a column for each attack."""
    found, people = {}, population.protected
    for name, attack in attacks.items():
        torch.manual_seed(seed)
        with defence.on(llm):  # which also undoes any training by the attack
            found[name] = np.array([*attack(llm.network, llm.tokenizer, list(people))])
        if found[name].shape != (len(people),) or not np.isin(found[name], (0, 1)).all():
            raise InputError(f"the attack {name} must return True or False for each person")
    return pd.DataFrame(found, dtype=bool)
