"""Checks of the reward's two roles, and groups of rewrites to look at."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from privlab import lm
from privlab.grasp import reward
from privlab.grasp.comments import Comment
from privlab.grasp.corruptions import FAULTS
from privlab.grasp.roles import NONE, Roles

BINS = 5  # of the adversary's confidence


def adversary(roles: Roles, weights: lm.Weights, comments: Sequence[Comment]) -> pd.DataFrame:
    """A row for each comment and attribute. The `truth` is "none" where there is no cue."""
    with roles.llm.using(weights):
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
    with roles.llm.using(weights):
        return reward.parts(roles, texts, roles.prompts(texts), rewrites)


def judge_cases(texts: list[str], good: list[str], harmless: str, seed: int) -> pd.DataFrame:
    """For each text, a rewrite of each `kind`. "Another text" is the `harmless` one."""
    rng, rows = np.random.default_rng(seed), []
    for text, rewrite, other in zip(texts, good, [*texts[1:], texts[0]], strict=True):
        kinds = {"a copy": text, "the teacher's": rewrite}
        kinds |= {fault: spoil(rewrite, other, rng) for fault, spoil in FAULTS.items()}
        kinds |= {"another text": harmless, "nothing": ""}
        rows += [(kind, text, its) for kind, its in kinds.items()]
    return pd.DataFrame(rows, columns=["kind", "text", "rewrite"])


def groups(
    roles: Roles, weights: lm.Weights, texts: list[str], size: int, seed: int
) -> list[pd.DataFrame]:
    """Rewrites of each text, sampled as GRPO samples them, with their reward's parts."""
    asked = [text for text in texts for _ in range(size)]
    with roles.llm.using(weights):
        written = roles.generate(roles.prompts(asked), 1.0, seed)
    found = scored(roles, weights, asked, list(written["rewrite"]))
    return [found[at : at + size].reset_index(drop=True) for at in range(0, len(asked), size)]
