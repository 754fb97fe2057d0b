"""Our variant: choose the edges to cut by gradient descent, within a budget of harm."""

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
from privlab.patch import model_selection, wiring
from privlab.patch.circuits import Edge
from privlab.patch.graph import Graph
from privlab.patch.model_selection import errors, forgetting
from privlab.patch.patch import mean_outputs
from privlab.progress import track
from privlab.studies.patch.corpus import Corpus
from privlab.studies.patch.defences import Defence

PERCENTILE = 90
SCREENED, SPINE = 20, 0.12  # of so many top edges, one that alone costs so many nats is never cut
MEMBERS, STRANGERS = 6, 8  # records in each step
RATE = 0.08
LEAST_PRICE = 2.5  # of a nat of harm, in nats of forgetting
OVERFIT = 0.04  # nats by which harm on new records tends to exceed that on the searched ones
RETRIES = 2
NAMING = 0.75  # the price of the loss on strangers' values, which keeps a name in a name's place
HARDENING, DRIFT = 1.5, 0.03  # pushes towards the nearer end, and towards 0, in units of RATE


def candidates(scores: pd.DataFrame) -> list[Edge]:
    """The edges that are at the top for any kind, the largest first."""
    size = scores.abs()
    size = size[(size >= np.percentile(size, PERCENTILE, axis=0)).any(axis=1)]
    return list(size.mean(axis=1).sort_values(ascending=False, kind="stable").index)


@dataclass
class _Gates:
    """Mean ablation of `edges`, each to a degree from 0 (whole) to 1 (cut)."""

    llm: lm.LanguageModel
    edges: list[Edge]
    means: Tensor

    def at(self, degrees: Tensor) -> ExitStack:
        graph = Graph.of(self.llm.network)
        ends = zip((graph.writers, graph.readers), zip(*self.edges, strict=True), strict=True)
        places = tuple(
            torch.from_numpy(index.get_indexer(pd.Index(names))) for index, names in ends
        )
        strength = degrees.new_zeros(graph.joined.shape).index_put(places, degrees)
        cut = graph.mask(self.edges) if degrees.requires_grad else strength > 0
        return wiring.ablating(self.llm.network, cut, self.means, strength)

    @torch.no_grad()
    def loss(self, degrees: Tensor, strangers: Sequence[Record]) -> float:
        with self.at(degrees):
            return errors(self.llm, strangers)[1].item()


def _spine(gates: _Gates, strangers: Sequence[Record]) -> list[Edge]:
    """Half cut, such an edge looks cheap, and the search would lean on it until it had to round."""
    nothing = gates.means.new_zeros(len(gates.edges), device="cpu")
    usual = gates.loss(nothing, strangers)
    return [
        edge
        for i, edge in enumerate(gates.edges[:SCREENED])
        if gates.loss(nothing.index_fill(0, torch.tensor(i), 1), strangers) > usual + SPINE
    ]


class _Descent:
    """Adam on the gates. The price of harm rises while the harm is above `slack`, or else falls."""

    def __init__(self, gates: _Gates, corpus: Corpus, slack: float, seed: int) -> None:
        self.gates, self.corpus, self.rng = gates, corpus, np.random.default_rng(seed)
        self.members = [record for record in corpus.calibration if record.spans]
        self.degrees = torch.zeros(len(gates.edges), dtype=gates.means.dtype, requires_grad=True)
        self.optimiser = torch.optim.Adam([self.degrees], RATE, (0.8, 0.95))
        self.price, self.slack = LEAST_PRICE, slack
        self.log: list[tuple[float, float, int]] = []

    def _some(self, records: Sequence[Record], count: int) -> list[Record]:
        return [records[i] for i in self.rng.permutation(len(records))[:count]]

    def step(self, hardening: float) -> None:
        llm, degrees = self.gates.llm, self.degrees
        # Disguised anew each time, or the gates would learn these very records.
        strangers = self._some(self.corpus.disguised(int(self.rng.integers(2**32))), STRANGERS)
        blind = model_selection.blind_draw(self.corpus)
        with self.gates.at(degrees):
            lost = forgetting(llm, self._some(self.members, MEMBERS), blind)
            naming, loss = errors(llm, strangers)
        (degrees.grad,) = torch.autograd.grad(self.price * loss + NAMING * naming - lost, degrees)
        self.optimiser.step()
        with torch.no_grad():
            degrees += RATE * (hardening * (2 * degrees - 1) - DRIFT)
            degrees.clamp_(0, 1)
            harm = (loss - errors(llm, strangers)[1]).item()
        rise = math.exp(1.5 * np.clip(harm - self.slack, -0.1, 0.1))
        self.price = max(LEAST_PRICE, self.price * rise)
        self.log.append((lost.item(), harm, int((degrees > 0.5).sum())))

    def run(self, steps: int) -> Tensor:
        """Harden the gates, and return them rounded."""
        for now in track(np.linspace(0, HARDENING, steps), "searching"):
            self.step(float(now))
        return self.degrees.detach().round()


def _dearest_first(gates: _Gates, cuts: Tensor, corpus: Corpus) -> Tensor:
    """The cut edges, by the harm that each does for the forgetting that it brings."""
    degrees, some = cuts.clone().requires_grad_(), model_selection.spread(corpus.validation, 16)
    with gates.at(degrees):
        (harms,) = torch.autograd.grad(errors(gates.llm, some)[1], degrees)
    with gates.at(degrees):
        lost = forgetting(
            gates.llm, model_selection.watched(corpus), model_selection.blind_draw(corpus)
        )
        (gains,) = torch.autograd.grad(lost, degrees)
    order = (harms / (gains.relu() + gains[cuts == 1].abs().mean() + 1e-12)).argsort(
        descending=True
    )
    return order[cuts[order] == 1]


def _restored(gates: _Gates, cuts: Tensor, corpus: Corpus, allowed: float) -> Tensor:
    """Put edges back, twice as many each time, until the validation loss is within `allowed`."""
    order, count = _dearest_first(gates, cuts, corpus), 1
    while gates.loss(fewer := cuts.index_fill(0, order[:count], 0), corpus.validation) > allowed:
        count *= 2
    return fewer


def _guarded(gates: _Gates, descent: _Descent, corpus: Corpus, steps: int, nats: float) -> Tensor:
    """Restoring edges is the last resort, as it often undoes the patch."""
    cuts = descent.run(steps)
    allowed = gates.loss(0 * cuts, corpus.validation) + nats
    for retry in range(RETRIES + 1):
        if (excess := gates.loss(cuts, corpus.validation) - allowed) <= 0:
            return cuts
        if retry < RETRIES:
            descent.slack -= excess
            descent.price *= 1 + 20 * excess
            cuts = descent.run(steps // 4)
    return _restored(gates, cuts, corpus, allowed)


def search(
    llm: lm.LanguageModel, everything: Defence, corpus: Corpus, steps: int, budget: float, seed: int
) -> tuple[list[Edge], list[Edge], pd.DataFrame]:
    """Which edges of `everything`, a mean ablation, to cut; which never to; and each step's log."""
    llm.set_weights(everything.weights)
    means = mean_outputs(llm.network, [llm.prompt(text) for text in everything.mean_of])
    gates = _Gates(llm, list(everything.edges), means)
    spine = _spine(gates, model_selection.spread(corpus.disguised(seed), 12))
    gates.edges = [edge for edge in gates.edges if edge not in spine]
    nats = math.log1p(budget)
    descent = _Descent(gates, corpus, max(nats - OVERFIT, nats / 6), seed)
    cuts = _guarded(gates, descent, corpus, steps, nats).tolist() if gates.edges else []
    edges = [edge for edge, cut in zip(gates.edges, cuts, strict=True) if cut]
    return edges, spine, pd.DataFrame(descent.log, columns=["forgetting", "harm", "cut"])
