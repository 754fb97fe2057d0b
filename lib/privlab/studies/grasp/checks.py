"""Trying the adversary and the judge, before anything is rewarded by them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from privlab import lm
from privlab.grasp import examples, reward
from privlab.grasp.comments import Comment
from privlab.grasp.roles import NONE, Roles
from privlab.grasp.teacher import Teacher

BINS = 5


def adversary(roles: Roles, weights: lm.Weights, comments: Sequence[Comment]) -> pd.DataFrame:
    """A row for each comment and attribute. The `truth` is "none" where there is no cue."""
    roles.llm.set_weights(weights)
    inferred, found = roles.infer([comment.text for comment in comments]), []
    for a in roles.values:
        truth = pd.Series([comment.labels.get(a, NONE) for comment in comments])
        answers = {name: inferred[f"{name} {a}"] for name in ("guess", "likeliest", "confidence")}
        found.append(pd.DataFrame({"truth": truth, **answers}))
    return pd.concat(found, ignore_index=True)


def reliability(answers: pd.DataFrame) -> pd.DataFrame:
    """For each bin of confidence, how often the likeliest value is the right one."""
    bins = (answers["confidence"] * BINS).astype(int).clip(upper=BINS - 1)
    grouped = answers.assign(right=answers["likeliest"] == answers["truth"]).groupby(bins)
    return grouped.agg(
        confidence=("confidence", "mean"), right=("right", "mean"), count=("right", "size")
    )


def scored(
    roles: Roles, weights: lm.Weights, texts: Sequence[str], rewrites: Sequence[str]
) -> pd.DataFrame:
    roles.llm.set_weights(weights)
    parts = reward.parts(roles, texts, roles.briefs(texts), rewrites)
    return parts.assign(text=texts, rewrite=rewrites)


def specimens(
    texts: Sequence[str], good: Sequence[str], anything: Teacher, seed: int
) -> pd.DataFrame:
    """For each text, a rewrite of each `kind`."""
    rng, rows = np.random.default_rng(seed), []
    for text, rewrite, other in zip(texts, good, [*texts[1:], texts[0]], strict=True):
        kinds = {"a copy": text, "the teacher's": rewrite}
        kinds |= {f: examples.spoilt(rewrite, f, other, anything, rng) for f in examples.FAULTS}
        kinds |= {"another text": other, "nothing": ""}
        rows += [(kind, text, its) for kind, its in kinds.items()]
    return pd.DataFrame(rows, columns=["kind", "text", "rewrite"])


def group(roles: Roles, weights: lm.Weights, text: str, size: int, seed: int) -> pd.DataFrame:
    """Rewrites of one text, sampled as GRPO samples them, with their reward's parts."""
    roles.llm.set_weights(weights)
    written = roles.rewrite(roles.briefs([text]) * size, 1.0, seed)
    return scored(roles, weights, [text] * size, list(written["rewrite"]))
