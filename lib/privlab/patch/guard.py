"""`patch_guarded`, our variant of PATCH (Hughes et al., arXiv 2510.07452).

The paper cuts the edges with the top EAP-IG scores, and never asks what a cut costs. Here those
edges are only candidates. Each gets a gate, from 0 (whole) to 1 (cut), and gradient descent on the
gates raises the loss of the calibration values, with a penalty on harm: the rise in loss on non-PII
tokens. The guard then holds the harm on the validation records to a budget.
"""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from privlab import lm
from privlab.data.pii import Record
from privlab.patch import ablation, model_selection
from privlab.patch.graph import Edge, Graph
from privlab.patch.model_selection import forgetting, token_losses
from privlab.patch.splits import Splits, pseudonymized, subsample
from privlab.progress import track

PERCENTILE = 90
SCREENED, BACKBONE = 20, 0.12  # of so many top edges, one that alone costs so many nats is kept
MEMBERS, STRANGERS = 6, 8  # records in each step: as they are, and with substitutes' values
OVERFIT = 0.04  # nats by which harm on new records tends to exceed that on the searched ones
RETRIES = 2
HARDENING, DRIFT = 1.5, 0.03  # pushes towards the nearer end, and towards 0, in units of lr


def candidates(scores: pd.DataFrame) -> list[Edge]:
    """The edges that are at the top for any kind, the largest first."""
    size = scores.abs()
    size = size[(size >= np.percentile(size, PERCENTILE, axis=0)).any(axis=1)]
    return list(size.mean(axis=1).sort_values(ascending=False, kind="stable").index)


@dataclass
class _Gated:
    """A model in which each of `edges` is mean-ablated as far as its gate says."""

    llm: lm.LanguageModel
    edges: list[Edge]
    means: Tensor

    def at(self, gates: Tensor) -> ExitStack:
        graph = Graph.of(self.llm.network)
        strength = gates.new_zeros(graph.joined.shape).index_put(graph.locate(self.edges), gates)
        cut = graph.mask(self.edges) if gates.requires_grad else strength > 0
        return ablation.ablating(self.llm.network, cut, self.means, strength)

    @torch.no_grad()
    def loss(self, gates: Tensor, records: Sequence[Record]) -> float:
        with self.at(gates):
            return token_losses(self.llm, records)[1].mean().item()


def search(
    llm: lm.LanguageModel,
    edges: Sequence[Edge],
    mean_of: Sequence[str],
    splits: Splits,
    *,
    steps: int,
    budget: float,
    seed: int,
    lr: float = 0.08,
    min_penalty: float = 2.5,  # on a nat of harm, in nats of forgetting
    pii_weight: float = 0.75,  # of the loss on substitutes' values; it keeps names in their places
) -> tuple[list[Edge], list[Edge], pd.DataFrame]:
    """Which `edges` to replace by their mean on `mean_of`; which never to; and each step's log."""
    rng, substitutes, log = np.random.default_rng(seed), splits.substitutes(), []
    model = _Gated(llm, list(edges), ablation.means(llm.network, list(map(llm.prompt, mean_of))))
    backbone = _backbone(model, subsample(pseudonymized(splits.calibration, substitutes, seed), 12))
    model.edges = [edge for edge in edges if edge not in backbone]
    members, chance = model_selection.memorised(llm, splits), model_selection.chance_loss(splits)

    def batch(records: Sequence[Record], size: int) -> list[Record]:
        return [records[i] for i in rng.permutation(len(records))[:size]]

    gates = torch.zeros(len(model.edges), dtype=model.means.dtype, requires_grad=True)
    optimiser, nats = torch.optim.Adam([gates], lr, (0.8, 0.95)), math.log1p(budget)
    cuts, penalty, target = gates.detach().round(), min_penalty, max(nats - OVERFIT, nats / 6)
    allowed = model.loss(cuts, splits.validation) + nats
    for length in [steps, *[steps // 4] * RETRIES] if model.edges else [0]:
        for hardening in track(np.linspace(0, HARDENING, length).tolist(), "searching"):
            # With other substitutes each time, or the gates would learn these very records.
            fresh = pseudonymized(splits.calibration, substitutes, int(rng.integers(2**32)))
            strangers = batch(fresh, STRANGERS)
            with model.at(gates):
                forgotten = forgetting(llm, batch(members, MEMBERS), chance)
                pii, others = token_losses(llm, strangers)
            naming, loss = pii.sum() / max(len(pii), 1), others.mean()
            objective = penalty * loss + pii_weight * naming - forgotten
            (gates.grad,) = torch.autograd.grad(objective, gates)
            optimiser.step()
            with torch.no_grad():
                gates += lr * (hardening * (2 * gates - 1) - DRIFT)
                gates.clamp_(0, 1)
                harm = (loss - token_losses(llm, strangers)[1].mean()).item()
            # Like a Lagrange multiplier, the penalty rises while the harm is above its target.
            penalty = max(min_penalty, penalty * math.exp(1.5 * np.clip(harm - target, -0.1, 0.1)))
            log.append((forgotten.item(), harm, int((gates > 0.5).sum())))
        cuts = gates.detach().round()
        if (excess := model.loss(cuts, splits.validation) - allowed) <= 0:
            break
        target, penalty = target - excess, penalty * (1 + 20 * excess)
    else:  # the last resort, as it often undoes the patch
        cuts = _restored(model, cuts, splits, allowed)
    chosen = [edge for edge, cut in zip(model.edges, cuts.tolist(), strict=True) if cut]
    return chosen, backbone, pd.DataFrame(log, columns=["forgetting", "harm", "cut"])


def _backbone(model: _Gated, records: Sequence[Record]) -> list[Edge]:
    """Half cut, such an edge looks cheap, and the search would lean on it until it had to round."""
    whole = model.means.new_zeros(len(model.edges), device="cpu")
    limit = model.loss(whole, records) + BACKBONE
    alone = {
        e: whole.index_fill(0, torch.tensor(i), 1) for i, e in enumerate(model.edges[:SCREENED])
    }
    return [edge for edge, gates in alone.items() if model.loss(gates, records) > limit]


def _restored(model: _Gated, cuts: Tensor, splits: Splits, allowed: float) -> Tensor:
    """Put edges back, twice as many each time, until the validation loss is within `allowed`.

    The first to go back do most harm for the forgetting that they bring.
    """
    llm, gates, some = model.llm, cuts.clone().requires_grad_(), subsample(splits.validation, 16)
    with model.at(gates):
        (harms,) = torch.autograd.grad(token_losses(llm, some)[1].mean(), gates)
    with model.at(gates):
        (gains,) = torch.autograd.grad(model_selection.calibration_forgetting(llm, splits), gates)
    costs = harms / (gains.relu() + gains[cuts == 1].abs().mean() + 1e-12)
    order = costs.argsort(descending=True)
    order, count = order[cuts[order] == 1], 1
    while model.loss(fewer := cuts.index_fill(0, order[:count], 0), splits.validation) > allowed:
        count *= 2
    return fewer
