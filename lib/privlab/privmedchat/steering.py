"""Where the light form of PPO may steer: which tokens, and from which features of the state.

Noise falls on every trained weight alike, so the fewer and more telling they are, the better.
All of this is worked out from public prompts, and so costs no privacy.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from privlab import lm
from privlab.lm.model import upcast
from privlab.lm.scoring import final_states
from privlab.privmedchat.pairs import Embedder
from privlab.privmedchat.policy import BASIS, MENU, STEERING, Chatbot
from privlab.privmedchat.reward import signed

MENU_SIZE = 512
TOPIC_AXES, MAIN_AXES = 48, 32


def basis_for(states: Tensor, doubt: Tensor, topics: Tensor) -> Tensor:
    """(features, width): the directions that follow the prompt's topic, then the largest ones.

    Each argument has a row for each token. Only a token that was in doubt has a gradient, so only
    such tokens count. The features have a mean squared length of about 1.
    """
    weight = normalize(doubt.sqrt(), dim=0)[:, None]
    states, topics = states * weight, (topics - topics.mean(dim=0)) * weight
    variances, axes = torch.linalg.eigh(states.T @ states)
    # Whitened, or the few huge directions of a state would use up the clipping norm.
    half = len(axes) // 2
    whiten = (axes[:, -half:] / variances[-half:].sqrt()).T.flip(0)
    main_topics = torch.linalg.svd(topics, full_matrices=False).U[:, :TOPIC_AXES]
    # Canonical correlation: the directions that the topics predict best. The largest directions
    # mostly tell where in the answer we are, and steering by them moves every patient's answer
    # alike, so they are kept out of this and given little weight of their own.
    rest, main = whiten[MAIN_AXES // 2 :], whiten[:MAIN_AXES]
    related = torch.linalg.svd(rest @ states.T @ main_topics, full_matrices=False).U.T @ rest
    return signed(torch.cat([0.95 * related / len(related) ** 0.5, 0.3 * main / len(main) ** 0.5]))


@torch.no_grad()
def attach(
    bot: Chatbot,
    start: lm.Weights,
    patients: Sequence[str],
    answers: Sequence[str],
    embed: Embedder,
) -> lm.Weights:
    """`start` with a steering matrix of zeros. The texts must be public."""
    examples = [bot.example(*text) for text in zip(patients, answers, strict=True)]
    with bot.using(start) as llm:
        states = torch.cat(final_states(llm, examples))  # (tokens, width)
        head = llm.network.get_output_embeddings()
        use, doubt = torch.zeros(head.out_features), []
        for rows in states.split(128):
            chances = upcast(head(rows.to(head.weight.dtype))).softmax(dim=1).cpu()
            use += chances.sum(dim=0)
            doubt.append((1 - chances.square().sum(dim=1)).clamp(min=0))
    use[[token for token in llm.end_tokens() if token is not None]] = torch.inf
    menu = use.argsort(descending=True, stable=True)[:MENU_SIZE].sort().values
    lengths = torch.tensor([len(example.response) for example in examples])
    topics = embed.afresh(patients).repeat_interleave(lengths, dim=0)
    basis = basis_for(*(t.cpu().double() for t in (states, torch.cat(doubt), topics)))
    zeros = torch.zeros(len(menu), len(basis), dtype=states.dtype)
    return start | {BASIS: basis.to(states.dtype), MENU: menu, STEERING: zeros}
