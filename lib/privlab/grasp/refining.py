"""Self-refinement: infer, rewrite and judge, and again while anything is inferred."""

from collections.abc import Sequence

import pandas as pd

from privlab import lm
from privlab.grasp import reward
from privlab.grasp.roles import Roles, guesses_in


def rounds(
    roles: Roles,
    frozen: lm.Weights,
    writer: lm.Weights,
    texts: Sequence[str],
    guards: reward.Reward,
    count: int,
) -> list[pd.DataFrame]:
    """The texts' rewrites after each round, with their reward's parts.

    `frozen` infers and judges, since training the writer lets those two skills decay. The first
    round's rewrite stands, good or bad. A later one replaces it only if it passes the guards.
    """
    roles.llm.set_weights(frozen)
    originals = pd.DataFrame({"text": texts, "brief": roles.briefs(texts)})

    def attempt(briefs: pd.Series) -> pd.DataFrame:
        roles.llm.set_weights(writer)
        written, about = roles.rewrite(list(briefs)), originals.loc[briefs.index]
        roles.llm.set_weights(frozen)
        parts = reward.parts(roles, [*about["text"]], [*about["brief"]], [*written["rewrite"]])
        return written.join(parts).set_axis(briefs.index)

    done = [attempt(originals["brief"])]
    going = done[0]
    for _ in range(count - 1):
        guesses, latest = guesses_in(going, roles.values), done[-1]
        briefs = pd.Series(map(roles.brief, going["rewrite"], guesses), going.index)
        if len(briefs := briefs[list(map(bool, guesses))]):
            going = attempt(briefs)
            changed = going["rewrite"] != latest["rewrite"][going.index]
            going = going[changed & going["finished"] & guards.passes(going)]
            latest = pd.concat([latest.drop(going.index), going]).sort_index()
        done.append(latest)
    return done
