"""What PPO trains: an actor with its critic, in the light form and in the paper's."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize
from torch.nn.utils.rnn import pad_sequence

from privlab import lm
from privlab.lm import sampling
from privlab.lm.batching import Tokens
from privlab.lm.model import upcast
from privlab.lm.scoring import final_states
from privlab.privmedchat.policy import BASIS, MENU, STEERING, Chatbot
from privlab.privmedchat.reward import layer


class Scores(NamedTuple):
    """Of answers that the snapshot wrote. Each is (rollouts, tokens), padded on the right."""

    logp: Tensor  # log π, with gradients
    old_logp: Tensor  # under the snapshot
    reference_logp: Tensor  # under the model that PPO started from
    values: Tensor  # the critic's, before each token, with gradients


# The answers, and a function that scores them. It is called once the rewards are in, because a
# reward model may borrow the network, which would spoil gradients that were already under way.
Rollouts = tuple[list[Tokens], Callable[[], Scores]]


class Steered(nn.Module):
    """The light form. The network is frozen, and Dφ(h) is added to the logits of a menu of tokens.

    One pass through the network writes a rollout and yields all three policies' probabilities.
    """

    records_at_once = 40  # writing many rollouts together is faster, and their gradients are small

    def __init__(self, bot: Chatbot, start: lm.Weights) -> None:
        super().__init__()
        self.bot, self.start, device = bot, start, bot.llm.device
        self.basis, self.menu = start[BASIS].to(device), start[MENU].to(device)
        head = bot.llm.network.get_output_embeddings()
        self.output = upcast(head.weight.detach()[self.menu])
        self.bias = 0.0 if head.bias is None else upcast(head.bias.detach()[self.menu])
        self.actor = layer(start[STEERING], device)
        self.critic = layer(torch.zeros_like(start[STEERING][:1]), device)
        self.snapshot()

    def snapshot(self) -> None:
        self.old = self.actor.weight.detach().clone()

    def weights(self) -> lm.Weights:
        return self.start | {STEERING: self.actor.weight.detach().cpu().clone()}

    def set_weights(self, weights: lm.Weights) -> None:
        self.actor.load_state_dict({"weight": weights[STEERING]})

    def log_probs(self, examples: list[lm.Example]) -> list[Tensor]:
        """For imitation: log π of each response's tokens among the menu, or 0 if off it."""
        with torch.no_grad():
            states = pad_sequence(final_states(self.bot.llm, examples), True)
        logits = states @ self.output.T + self.bias + self.actor(states @ self.basis.T)
        wanted = pad_sequence([self.menu.new_tensor(e.response) for e in examples], True)
        logp = (logits.log_softmax(dim=2) * (wanted[..., None] == self.menu)).sum(dim=2)
        return [row[: len(e.response)] for row, e in zip(logp, examples, strict=True)]

    def roll_out(self, prompts: Sequence[Tokens], seeds: Sequence[int]) -> Rollouts:
        most, device = self.bot.answer_tokens, self.bot.llm.device
        uniform = sampling.draws(seeds, most).to(device)
        features = self.basis.new_zeros(len(prompts), most, len(self.basis))
        plain = self.basis.new_zeros(len(prompts), most, len(self.menu))  # the reference's logits
        picked = torch.zeros(len(prompts), most, 1, dtype=torch.long, device=device)

        def pick(states: Tensor, places: list[int], live: list[int], step: int) -> Tensor:
            with torch.autocast(device.type, enabled=False):
                features[live, step] = (upcast(states) @ self.basis.T)[places]
                plain[live, step] = (upcast(states) @ self.output.T + self.bias)[places]
                logits = plain[live, step] + features[live, step] @ self.old.T
            chosen = sampling.choose(logits, logits.new_ones(len(live)), uniform[live, step])
            picked[live, step, 0] = chosen
            return self.menu[chosen]

        responses = sampling.decode(self.bot.llm, prompts, most, pick, states=True)
        logp, old, reference = (
            (plain + push).log_softmax(dim=2).gather(2, picked)[..., 0]
            for push in (self.actor(features), features @ self.old.T, 0)
        )
        return responses, lambda: Scores(logp, old, reference, self.critic(features)[..., 0])


class Tuned(nn.Module):
    """The paper's form. The adapter itself is trained, and the critic reads its final states."""

    def __init__(self, bot: Chatbot, start: lm.Weights) -> None:
        super().__init__()
        self.bot, self.start, self.actor = bot, start, bot.llm.network
        self.records_at_once = 1 if bot.llm.gradient_checkpointing else 4
        output = self.actor.get_output_embeddings().weight
        self.critic = layer(torch.zeros_like(upcast(output[:1])), bot.llm.device)
        self.snapshot()

    def snapshot(self) -> None:
        self.old = self.weights()

    def weights(self) -> lm.Weights:
        return self.bot.llm.weights()

    def set_weights(self, weights: lm.Weights) -> None:
        self.bot.llm.set_weights(weights)

    def roll_out(self, prompts: Sequence[Tokens], seeds: Sequence[int]) -> Rollouts:
        with self.bot.using(self.old) as llm:
            responses = lm.sample(llm, prompts, self.bot.answer_tokens, 1.0, seeds)
        examples = [lm.Example(*pair) for pair in zip(prompts, responses, strict=True)]
        return responses, lambda: self._scores(examples)

    def _scores(self, examples: list[lm.Example]) -> Scores:
        def scored() -> Tensor:
            return pad_sequence(lm.log_probs(self.bot.llm, examples, one_pass=True), True)

        with torch.no_grad(), self.bot.using(self.old):
            old = scored()
        with torch.no_grad(), self.bot.using(self.start):
            reference = scored()
        seen: list[Tensor] = []  # (1, all the responses' tokens, width)
        head = self.actor.get_output_embeddings()
        with head.register_forward_hook(lambda _, inputs, __: seen.append(inputs[0].detach())):
            logp = scored()
        states = upcast(seen[0][0]).split([len(example.response) for example in examples])
        values = self.critic(normalize(pad_sequence(list(states), True), dim=2))[..., 0]
        return Scores(logp, old, reference, values)


Actor = Steered | Tuned
