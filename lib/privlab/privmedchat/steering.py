"""The light form of PPO's actor, which is ours and not the paper's: a steering matrix D.

The network is frozen, and Dφ(h) is added to the logits of a small vocabulary, where φ(h) are a few
linear features of the final state. Noise falls on every trained weight alike, so the fewer and more
telling they are, the better. They are chosen on public prompts, and so cost no privacy.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize
from torch.nn.utils.rnn import pad_sequence

from privlab import lm
from privlab.lm import sampling
from privlab.lm.batching import Tokens
from privlab.lm.model import upcast
from privlab.lm.scoring import final_states
from privlab.privmedchat.pairs import Embedder
from privlab.privmedchat.policy import BASIS, STEERING, VOCAB, Chatbot, Rollouts
from privlab.privmedchat.reward import linear, signed

VOCAB_SIZE = 512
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
            probs = upcast(head(rows.to(head.weight.dtype))).softmax(dim=1).cpu()
            use += probs.sum(dim=0)
            doubt.append((1 - probs.square().sum(dim=1)).clamp(min=0))
    use[[token for token in llm.end_tokens() if token is not None]] = torch.inf
    vocab = use.argsort(descending=True, stable=True)[:VOCAB_SIZE].sort().values
    lengths = torch.tensor([len(example.response) for example in examples])
    topics = embed.afresh(patients).repeat_interleave(lengths, dim=0)
    basis = basis_for(*(t.cpu().double() for t in (states, torch.cat(doubt), topics)))
    zeros = torch.zeros(len(vocab), len(basis), dtype=states.dtype)
    return start | {BASIS: basis.to(states.dtype), VOCAB: vocab, STEERING: zeros}


class SteeredActor(nn.Module):
    """One pass through the network writes a rollout and yields all three policies' logits."""

    records_at_once = 40  # writing many rollouts together is faster, and their gradients are small

    def __init__(self, bot: Chatbot, start: lm.Weights) -> None:
        super().__init__()
        self.bot, device = bot, bot.llm.device
        self.reference = self.old = start
        self.basis, self.vocab = start[BASIS].to(device), start[VOCAB].to(device)
        head = bot.llm.network.get_output_embeddings()
        self.output = upcast(head.weight.detach()[self.vocab])
        self.bias = 0.0 if head.bias is None else upcast(head.bias.detach()[self.vocab])
        self.actor = linear(start[STEERING], device)
        self.critic = linear(torch.zeros_like(start[STEERING][:1]), device)

    def weights(self) -> lm.Weights:
        return self.reference | {STEERING: self.actor.weight.detach().cpu().clone()}

    def log_probs(self, examples: list[lm.Example]) -> list[Tensor]:
        """For SFT: log π of each response's tokens within the vocabulary, or 0 if outside it."""
        with torch.no_grad():
            states = pad_sequence(final_states(self.bot.llm, examples), True)
        logits = states @ self.output.T + self.bias + self.actor(states @ self.basis.T)
        wanted = pad_sequence([self.vocab.new_tensor(e.response) for e in examples], True)
        logp = (logits.log_softmax(dim=2) * (wanted[..., None] == self.vocab)).sum(dim=2)
        return [row[: len(e.response)] for row, e in zip(logp, examples, strict=True)]

    def roll_out(self, prompts: Sequence[Tokens], seeds: Sequence[int]) -> Rollouts:
        most, device = self.bot.max_new_tokens, self.bot.llm.device
        uniform, snapshot = sampling.draws(seeds, most).to(device), self.old[STEERING].to(device)
        features = self.basis.new_zeros(len(prompts), most, len(self.basis))
        plain = self.basis.new_zeros(len(prompts), most, len(self.vocab))  # the reference's logits
        picked = torch.zeros(len(prompts), most, 1, dtype=torch.long, device=device)

        def pick(states: Tensor, places: list[int], live: list[int], step: int) -> Tensor:
            with torch.autocast(device.type, enabled=False):
                features[live, step] = (upcast(states) @ self.basis.T)[places]
                plain[live, step] = (upcast(states) @ self.output.T + self.bias)[places]
                logits = plain[live, step] + features[live, step] @ snapshot.T
            chosen = sampling.choose(logits, logits.new_ones(len(live)), uniform[live, step])
            picked[live, step, 0] = chosen
            return self.vocab[chosen]

        responses = sampling.decode(self.bot.llm, prompts, most, pick, states=True)
        logp, old, reference = (
            (plain + push).log_softmax(dim=2).gather(2, picked)[..., 0]
            for push in (self.actor(features), features @ snapshot.T, 0)
        )
        return Rollouts(responses, logp, old, reference, self.critic(features)[..., 0])
