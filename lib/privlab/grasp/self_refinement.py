"""Self-refinement (arXiv 2608.06526): infer, rewrite and judge, while anything is inferred.

Our departures: the SFT adapter infers and judges, since GRPO lets those two skills decay. And the
feedback has the words that gave an attribute away, and not only the guess.
"""

from collections.abc import Callable, Sequence

import pandas as pd

from privlab import lm
from privlab.grasp.reward import Reward, parts
from privlab.grasp.roles import POINTS_AT, Roles, pointed

DOUBT = 0.3  # times the bar for a word: the confidence above which a text goes on without a guess
Mend = Callable[[list[str], list[str]], list[str]]  # from texts and their rewrites, better ones


def feedback(roles: Roles, texts: pd.Series, points_at: float) -> pd.Series:
    """The next round's prompts, for those of the texts in which the adversary finds anything."""
    inferred = roles.infer(list(texts))
    guesses, cues = roles.guesses(inferred), roles.cues(list(texts), points_at)
    # A word alone is not enough: the adversary points at many a rare one in a harmless text.
    doubted = inferred.filter(like="confidence ").max(axis=1) > DOUBT * points_at
    going = [
        bool(said or (its and doubt))
        for said, its, doubt in zip(guesses, cues, doubted, strict=True)
    ]
    return pd.Series(map(roles.prompt, map(pointed, texts, cues), guesses), texts.index)[going]


def refine(
    roles: Roles,
    frozen: lm.Weights,
    policy: lm.Weights,
    texts: Sequence[str],
    guards: Reward,
    rounds: int,
    points_at: float = POINTS_AT,
    mend: Mend | None = None,
) -> list[pd.DataFrame]:
    """The texts' rewrites after each round, with their reward's parts.

    The first round's rewrite stands, good or bad. A later one must pass the guards to replace it.
    With `points_at` 1, no word is pointed out, and the feedback is the guesses alone.
    `mend`, which is no part of the paper's method, sees each rewrite before the judge does.
    """

    def attempt(prompts: pd.Series) -> pd.DataFrame:
        with roles.llm.using(policy):
            written, about = roles.generate(list(prompts)), originals.loc[prompts.index]
        if mend:
            written["rewrite"] = mend([*about["text"]], [*written["rewrite"]])
        scores = parts(roles, [*about["text"]], [*about["prompt"]], [*written["rewrite"]])
        scores = scores.assign(finished=written["finished"]).set_axis(prompts.index)
        return scores.assign(sound=scores["finished"] & guards.passes(scores))

    with roles.llm.using(frozen):
        originals = pd.DataFrame({"text": texts, "prompt": roles.prompts(texts)})
        done = [going := attempt(originals["prompt"])]
        for _ in range(rounds - 1):
            # A rewrite that failed a guard is not worth mending, so that text starts again.
            latest, drafts = done[-1], going["rewrite"].where(going["sound"], going["text"])
            if len(going) and len(prompts := feedback(roles, drafts, points_at)):
                going = attempt(prompts)
                going = going[going["sound"] & (going["rewrite"] != latest["rewrite"][going.index])]
                latest = pd.concat([latest.drop(going.index), going]).sort_index()
            done.append(latest)
    return done
