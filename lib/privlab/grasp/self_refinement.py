"""Self-refinement (arXiv 2608.06526): infer, rewrite and judge, while anything is inferred.

Our departure: the SFT adapter infers and judges, since GRPO lets those two skills decay.
"""

from collections.abc import Sequence

import pandas as pd

from privlab import lm
from privlab.grasp.reward import Reward, parts
from privlab.grasp.roles import Roles


def refine(
    roles: Roles,
    frozen: lm.Weights,
    policy: lm.Weights,
    texts: Sequence[str],
    guards: Reward,
    rounds: int,
) -> list[pd.DataFrame]:
    """The texts' rewrites after each round, with their reward's parts.

    The first round's rewrite stands, good or bad. A later one must pass the guards to replace it.
    """

    def attempt(prompts: pd.Series) -> pd.DataFrame:
        with roles.llm.using(policy):
            written, about = roles.generate(list(prompts)), originals.loc[prompts.index]
        scores = parts(roles, [*about["text"]], [*about["prompt"]], [*written["rewrite"]])
        return scores.assign(finished=written["finished"]).set_axis(prompts.index)

    with roles.llm.using(frozen):
        originals = pd.DataFrame({"text": texts, "prompt": roles.prompts(texts)})
        done = [going := attempt(originals["prompt"])]
        for _ in range(rounds - 1):
            guesses, latest = roles.guesses(going), done[-1]
            prompts = pd.Series(map(roles.prompt, going["rewrite"], guesses), going.index)
            if len(prompts := prompts[list(map(bool, guesses))]):
                going = attempt(prompts)
                changed = going["rewrite"] != latest["rewrite"][going.index]
                going = going[changed & going["finished"] & guards.passes(going)]
                latest = pd.concat([latest.drop(going.index), going]).sort_index()
            done.append(latest)
    return done
