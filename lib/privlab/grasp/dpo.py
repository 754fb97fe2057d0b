"""Direct preference optimisation, as GRASP's predecessor SEAL uses it (arXiv 2506.01420).

Our departures: the softmax covers only the pairs' own tokens. SEAL asks that the chosen rewrite be
no less useful; ours need only have passed the teacher's judge, since by a count of the words kept
every rewrite is less useful than its text.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import trl

from privlab import lm
from privlab.grasp.roles import Roles
from privlab.grasp.teacher import Trajectory, exposure
from privlab.grasp.trainers import TrainConfig, fit
from privlab.lm.fast.vocab_pruning import restricted

Pair = tuple[str, str, str]  # a text, the chosen rewrite and the rejected one


@dataclass(frozen=True, kw_only=True)
class DPOConfig(TrainConfig):
    beta: float = 0.1


def preferences(trajectories: Sequence[Trajectory]) -> list[Pair]:
    """Each text's most private state is preferred to each less private one."""
    return [
        (states[0].text, best.text, state.text)
        for states in trajectories
        for best in [min(states, key=exposure)]
        for state in states
        if exposure(state) > exposure(best)
    ]


def train_dpo(
    roles: Roles, frozen: lm.Weights, pairs: Sequence[Pair], config: DPOConfig, seed: int
) -> dict[int, lm.Weights]:
    """The weights at evenly spaced steps. `frozen` is the start and the reference."""
    if not pairs:  # the teacher improved no text
        return {0: frozen}
    order = np.random.default_rng(seed).permutation(len(pairs))[: config.steps * config.batch_size]
    texts, chosen, rejected = zip(*(pairs[i] for i in order), strict=True)
    with roles.llm.using(frozen):
        prompts = roles.prompts(texts)
        policy, kept = restricted(roles.llm, [*prompts, *chosen, *rejected]), {}

    def keep(step: int, _: object) -> None:
        if config.keeps(step):
            kept[step] = policy.weights()

    columns = {"prompt": prompts, "chosen": chosen, "rejected": rejected}
    options: Any = {"beta": config.beta, "lr_scheduler_type": "constant"}
    fit(trl.DPOTrainer, trl.DPOConfig, policy, columns, config, seed, keep, **options)
    return kept
