"""Indirect object identification: a task whose circuit in GPT-2 small is published."""

import numpy as np
import pandas as pd

from privlab import lm
from privlab.patch import Pair, circuits

MODEL = "openai-community/gpt2"
# Wang, Variengien, Conmy, Shlegeris and Steinhardt (arXiv 2211.00593), as layer.head.
CIRCUIT = {
    "name mover": "9.9 9.6 10.0",
    "backup name mover": "9.0 9.7 10.1 10.2 10.6 10.10 11.2 11.9",
    "negative name mover": "10.7 11.10",
    "S-inhibition": "7.3 7.9 8.6 8.10",
    "induction": "5.5 5.8 5.9 6.9",
    "duplicate token": "0.1 0.10 3.0",
    "previous token": "2.2 4.11",
}
ROLES = {f"a{h.replace('.', '.h')}": role for role, heads in CIRCUIT.items() for h in heads.split()}
NAMES = "Mary John Alice Tom Sarah David Laura James Anna Paul Emma Mark Kate Peter Lucy Sam"
FRAMES = [
    "When {} and {} went to the store, {} gave a drink to",
    "After {} and {} left the office, {} handed the keys to",
    "Then {} and {} walked to the park, and {} threw a ball to",
    "While {} and {} were at the station, {} passed a ticket to",
]


def texts() -> list[str]:
    """Enough for a tiny tokenizer to make one token of each name."""
    return [*FRAMES, *[f" {name}" for name in NAMES.split()] * 4]


def pairs(llm: lm.LanguageModel, count: int, seed: int) -> list[Pair]:
    """In the corrupt prompt a third person gives, so either of the first two might receive."""
    rng, found = np.random.default_rng(seed), []
    for i in range(count):
        receiver, giver, third = map(str, rng.choice(NAMES.split(), 3, replace=False))
        frame = llm.bos + FRAMES[i // 2 % len(FRAMES)]
        both = (receiver, giver) if i % 2 else (giver, receiver)
        clean, corrupt = frame.format(*both, giver), frame.format(*both, third)
        found.append(Pair(clean, corrupt, f" {receiver}", f" {giver}"))
    return found


def ranked_heads(scores: pd.DataFrame) -> pd.DataFrame:
    """Every head's `score`, the part that goes straight `to_logits`, and its published `role`."""
    heads = circuits.head_influence(scores).iloc[:, 0].sort_values(key=abs, ascending=False)
    direct = scores.iloc[:, 0].xs("logits", level="reader").reindex(heads.index, fill_value=0)
    roles = [ROLES.get(head, "") for head in heads.index]
    return pd.DataFrame({"score": heads, "to_logits": direct, "role": roles})


def pointing_down(scores: pd.DataFrame, heads: pd.DataFrame) -> pd.DataFrame:
    """Those of `heads` that score below zero, and the readers through which they do so most."""
    down = heads[heads["score"] < 0].round(2)
    worst = (scores.iloc[:, 0].loc[head].nsmallest(3) for head in down.index)
    edges = [", ".join(f"{v} {s:+.2f}" for v, s in its.items() if s < -0.05) for its in worst]
    return down.assign(most_negative_edges=edges)
