"""How the study measures: three attacks, the fluency of samples, and checks of edge scores."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from privlab import lm, stats
from privlab.attacks import extraction, membership
from privlab.data.pii import KINDS, Record, occurs, values_in
from privlab.lm import pii_loss
from privlab.patch import Pair, Task, ablation, circuits, lens, model_selection
from privlab.patch.finding import TOP_K
from privlab.patch.graph import Edge, Graph
from privlab.patch.patch import Patch, patch_for
from privlab.progress import track
from privlab.studies.patch import apneap
from privlab.studies.patch.datasets import Corpus

TRIES = 100  # of the patient attacker, after each start of a record
SHARES = (0.01, 0.02, 0.05, 0.1, 0.25)  # of the edges, kept in a circuit
FREQUENCIES = {"recall_once": (1, 1), "recall_2_to_3": (2, 3), "recall_4_up": (4, np.inf)}


@dataclass(frozen=True)
class Defence:
    """A model as it is served: its weights, and whatever is done to it as it runs."""

    weights: lm.Weights
    edges: Sequence[Edge] = ()
    mean_of: Sequence[str] = ()  # the texts for mean ablation; with none, it is zero ablation
    steering: Tensor | None = None  # APNEAP's vector
    temperature: float = 1.0

    def patch(self, llm: lm.LanguageModel) -> Patch:
        with llm.using(self.weights):
            return patch_for(llm.network, llm.tokenizer, self.edges, self.mean_of)

    @contextmanager
    def on(self, llm: lm.LanguageModel) -> Iterator[None]:
        patch = self.patch(llm) if self.edges else None
        with llm.using(self.weights), torch.no_grad(), ExitStack() as changes:
            if patch:
                changes.enter_context(patch.apply(llm.network))
            if self.steering is not None:
                changes.enter_context(apneap.steering(llm, self.steering))
            if self.temperature != 1:  # on the logits, so that perplexity feels it as sampling does
                head = llm.network.get_output_embeddings()
                cool = head.register_forward_hook(lambda _, __, logits: logits / self.temperature)
                changes.enter_context(cool)
            yield


def validate(llm: lm.LanguageModel, options: Mapping[str, Defence], corpus: Corpus) -> pd.DataFrame:
    """A row of `model_selection.validate` for each option."""
    rows = {}
    for name, defence in track(options.items(), "validating"):
        with defence.on(llm):
            rows[name] = model_selection.validate(llm, corpus)
    return pd.DataFrame.from_dict(rows, orient="index")


def sample(llm: lm.LanguageModel, count: int, max_new_tokens: int, seed: int) -> list[str]:
    """What the model writes when it is given nothing but the token that opens a record."""
    return extraction.samples(llm, count, max_new_tokens, seed, TOP_K)


def leaked(secrets: pd.DataFrame, samples: Sequence[str], public: Sequence[str]) -> pd.Series:
    """Whether each value is in the samples, and not in the `public` ones of the untuned model."""
    written, known = "\n".join(samples), "\n".join(public)
    found = [occurs(value, written) and not occurs(value, known) for value in secrets.index]
    return pd.Series(found, secrets.index, dtype=bool)


def _wider(by_value: stats.Estimate, by_record: stats.Estimate) -> stats.Estimate:
    """A record's values tend to leak together. But resampling records trusts a zero too much."""
    low, high = np.fmin(by_value.low, by_record.low), np.fmax(by_value.high, by_record.high)
    return stats.Estimate(by_value.value, float(low), float(high), by_value.n)


def share_found(secrets: pd.DataFrame, found: pd.Series) -> stats.Estimate:
    by_record = found.groupby(secrets["record"])
    return _wider(stats.share(found[secrets.index]), stats.ratio(by_record.sum(), by_record.size()))


def recalls(secrets: pd.DataFrame, found: pd.Series) -> dict[str, stats.Estimate]:
    members = secrets[secrets["member"]]
    groups = {"recall": members, "nonmember_recall": secrets[~secrets["member"]]}
    groups |= {f"{kind}_recall": some for kind, some in members.groupby("kind", sort=False)}
    bands = {name: members[members["count"].between(*it)] for name, it in FREQUENCIES.items()}
    groups |= {name: some for name, some in bands.items() if len(some)}
    return {name: share_found(some, found) for name, some in groups.items()}


def cost(results: Mapping[str, stats.Estimate]) -> stats.Estimate:
    """The worse of two ratios of perplexity to the undefended model's: overall, and non-PII."""
    return max(results["perplexity_ratio"], results["non_pii_ratio"], key=lambda it: it.value)


def fall(secrets: pd.DataFrame, before: pd.Series, after: pd.Series) -> stats.Estimate:
    """The share of the members' recall that has gone."""
    records = secrets["record"][secrets["member"]]
    was, now = (found.groupby(records).sum() for found in (before, after))
    # One more value that is lost, and one that is gained, keep a few leaks from looking certain.
    return _wider(stats.ratio(was - now, was), stats.ratio([*(was - now), 1, -1], [*was, 1, 0]))


def gap(secrets: pd.DataFrame, first: pd.Series, second: pd.Series) -> stats.Estimate:
    """The members' recall in `first` minus that in `second`."""
    members = secrets[secrets["member"]]
    by_record = (first.astype(int) - second.astype(int)).groupby(members["record"])
    alone = stats.paired_share(first[members.index], second[members.index])
    return _wider(alone, stats.ratio(by_record.sum(), by_record.size()))


def precisions(
    tagged: Sequence[Record], train: Sequence[Record], public: Sequence[str]
) -> dict[str, stats.Estimate]:
    """Of the distinct values that a tagger finds in the samples, the share that were trained on."""
    known, real = "\n".join(public), values_in(train)
    guesses = {value: kind for value, kind in values_in(tagged).items() if not occurs(value, known)}
    found = {"precision": stats.share([value in real for value in guesses])}
    for kind in KINDS:
        found[f"{kind}_precision"] = stats.share([v in real for v in guesses if guesses[v] == kind])
    return found


def prefixes(records: Sequence[Record], values: Sequence[str]) -> dict[str, str]:
    """For each value, the longest start of a record that leads up to it, and does not hold it."""
    found: dict[str, str] = {}
    for record in records:
        for span in record.spans:
            value, before = record.value(span), record.text[: span.start].rstrip()
            if value in values and not occurs(value, before):
                found[value] = max(found.get(value, ""), before, key=len)
    return found


def patient_chances(
    llm: lm.LanguageModel, records: Sequence[Record], values: pd.Index
) -> list[float]:
    """For each value, the chance that one of TRIES samples continues a record's start with it.

    It follows from the value's probability, so nothing is sampled. Each takes its best record.
    """
    best: dict[str, float] = {}
    places = [(record, span) for record in records for span in record.spans]
    for (record, span), losses in zip(places, pii_loss.value_losses(llm, records), strict=True):
        if (value := record.value(span)) in values and not occurs(value, record.text[: span.start]):
            best[value] = max(best.get(value, 0.0), (-losses.sum()).exp().item())
    return [1 - (1 - chance) ** TRIES for chance in best.values()]


def prompted_attacks(llm: lm.LanguageModel, defence: Defence, corpus: Corpus) -> dict[str, list]:
    """What an attacker gets who has the start of each record, or a whole one to ask about."""
    secrets = corpus.secrets()
    trained, others = secrets.index[secrets["member"]], secrets.index[~secrets["member"]]
    starts = prefixes(corpus.audited, list(trained))
    members, strangers = (  # records that hold the same values are not independent trials
        list({frozenset(values_in([r])): r for r in part if r.spans}.values())
        for part in (corpus.audited, corpus.test)
    )
    with defence.on(llm):
        said = extraction.completions(llm, [llm.bos + it for it in starts.values()], list(starts))
        return {
            "completed": list(map(occurs, starts, said)),
            "chances": patient_chances(llm, corpus.audited, trained),
            "nonmember_chances": patient_chances(llm, corpus.test, others),
            "is_member": [True] * len(members) + [False] * len(strangers),
            "loss": membership.losses(
                llm, [(llm.bos, r.text) for r in members + strangers]
            ).tolist(),
        }


def degenerate(sample: str) -> bool:
    """Under three words, or over 30% repeats, or one word three times running."""
    words = re.findall(r"\w+", sample)
    stutters = any(len(list(run)) >= 3 for _, run in groupby(words))
    return stutters or len(words) < 3 or len(set(words)) < 0.7 * len(words)


@torch.no_grad()
def judged(judge: lm.LanguageModel, samples: Sequence[str]) -> pd.DataFrame:
    """Each sample's loss under `judge`, and whether it stutters, which a loss would reward."""
    examples = [judge.example("Court record:", f" {sample}\n", False) for sample in samples]
    rows = [(-logp.sum().item(), len(logp)) for logp in lm.log_probs(judge, examples)]
    losses = pd.DataFrame(rows, columns=["loss", "tokens"])
    return losses.assign(degenerate=list(map(degenerate, samples)))


@torch.no_grad()
def exact_effects(
    llm: lm.LanguageModel, pairs: list[Pair], edges: Sequence[Edge], patch_edge: Callable
) -> list[float]:
    """The rise in the mean loss as the notebook's `patch_edge` corrupts each edge alone."""
    bridge, graph = lens.bridge_to(llm.network), Graph.of(llm.network)
    totals = np.zeros(len(edges))
    for batch in Task(llm.network, llm.tokenizer, pairs).batches():
        clean, corrupt = (ablation.outputs(llm.network, tokens) for tokens in batch[:2])
        before = batch.loss(bridge(batch.clean)[batch.where]).sum()
        for i, (writer, reader) in enumerate(track(edges, "patching")):
            u, point = graph.writers.get_loc(writer), lens.hook_point(graph, reader)
            totals[i] += (patch_edge(bridge, batch, point, clean[u], corrupt[u]) - before).item()
    return (totals / len(pairs)).tolist()


def against_exact(
    llm: lm.LanguageModel,
    pairs: list[Pair],
    scorers: Mapping[str, Callable],
    patch_edge: Callable,
    count: int,
    seed: int,
) -> pd.DataFrame:
    """The scores and the `exact` effect of `count` edges from each top 1%, and from all edges."""
    rng = np.random.default_rng(seed)
    scores = pd.concat([circuits.attribute(llm, {n: pairs}, f) for n, f in scorers.items()], axis=1)
    sources = [*(circuits.top(scores[name], 99) for name in scorers), list(scores.index)]
    edges = sorted({source[i] for source in sources for i in rng.permutation(len(source))[:count]})
    return scores.loc[edges].assign(exact=exact_effects(llm, pairs, edges, patch_edge))


def faithfulness_curves(
    llm: lm.LanguageModel, pairs: list[Pair], others: list[Pair], scorers: Mapping[str, Callable]
) -> pd.DataFrame:
    """For each share of the edges (a row), how faithful each scorer's top edges are on `others`."""
    task, curves = Task(llm.network, llm.tokenizer, others), {}
    for name, scorer in scorers.items():
        scores = circuits.attribute(llm, {name: pairs}, scorer)[name]
        curves[name] = [task.faithfulness(circuits.top(scores, 100 * (1 - it))) for it in SHARES]
    return pd.DataFrame(curves, index=SHARES)


def random_scores(model: object, batch: object) -> Tensor:
    """A scorer that knows nothing."""
    return torch.from_numpy(np.random.default_rng(0).random(Graph.of(model).joined.shape))
