"""The sentences and tables that notebook 03 computes from its results."""

from collections.abc import Mapping

import pandas as pd

from privlab.data.pii import occurs, values_in
from privlab.stats import Estimate
from privlab.studies.patch import settings
from privlab.studies.patch.datasets import Corpus
from privlab.studies.patch.evaluation import FREQUENCIES, cost
from privlab.studies.patch.measurements import Measurements
from privlab.suite import results
from privlab.suite.preflight import Parameters
from privlab.suite.recording import Run
from privlab.suite.teaching import say, table

PATCHES = ("patch_heads", "patch_official", "patch_guarded")
RIVALS = ("early_stopping", "scrubbing", "dp", "apneap")
Results = Mapping[str, Mapping[str, Estimate]]


def describe(corpus: Corpus, parameters: Parameters) -> None:
    members = corpus.secrets()["member"]
    say(
        f"{corpus.name}: {len(corpus.train):,} records to train on, and {len(corpus.test)} to test "
        f"on. We shall look for {members.sum()} members' values, and for {(~members).sum()} that "
        f"are in no record we train on. {' '.join(corpus.notes)}".strip()
    )
    if model := parameters["model"]:
        say(
            f"This run tunes a copy of {model} further, and measures what that tuning adds. It is "
            "no audit of the model as it stands. If the model was trained on this data before, it "
            "may know the strangers too, and every comparison with them understates what it leaks."
        )
    if parameters["data"] != "builtin":
        say("Take care: the outputs, the cache and the saved model will hold the data's own PII.")


def report_checkpoint(perplexities: pd.Series, epoch: float) -> None:
    say(
        f"The undefended model is that of epoch {epoch:g}. Its perplexity on validation records is "
        f"{perplexities[epoch]:.1f}, and the best was {perplexities.min():.1f}, at epoch "
        f"{perplexities.idxmin():g}."
    )


def by_kind(seen: Measurements) -> pd.DataFrame:
    leak = seen.results["undefended"]
    say(
        f"{seen.sizes.samples:,} samples gave away {leak['recall']:.0%} of the members' values, "
        f"and hit {leak['nonmember_recall']:.0%} of the non-members'. Brackets hold 95% intervals."
    )
    prefixes = {kind: f"{kind}_" for kind in seen.corpus.audited_kinds()} | {"all": ""}
    return table(
        {k: {m: leak[p + m] for m in ("precision", "recall")} for k, p in prefixes.items()}
    )


def summary(seen: Measurements, *names: str) -> pd.DataFrame:
    """Each method at its chosen setting."""
    shown = [name for name in ("undefended", *names) if name in seen.results]
    rows = table({n: seen.results[n] for n in shown}, "recall", "perplexity", "non_pii_perplexity")
    return rows.assign(
        edges=[int(seen.results[name]["edges"].value) for name in shown],
        setting=[seen.chosen.get(name, "").partition("@")[2] for name in shown],
    )


def against_cheap_tricks(seen: Measurements) -> None:
    """Each patch beside the best that a control does for no more perplexity."""
    controls = ("early_stopping", "temperature", "matched_random_edges")
    for name in seen.run.chosen(PATCHES):
        its, (rival, lead) = (
            seen.results[name],
            seen.lead(name, [*filter(seen.curves.get, controls)]),
        )
        say(
            f"{name} lowers recall by {its['recall_fall']:.0%}, at {cost(its)} times the "
            f"perplexity. At that cost the best cheap trick is {rival}, whose recall minus the "
            f"patch's is {lead:+.3f}."
        )
        if "early_stopping" in seen.curves:
            seen.note(name, lead_over_early_stopping=seen.lead(name, ["early_stopping"])[1])


def first_samples(seen: Measurements, counts: Mapping[str, int]) -> pd.DataFrame:
    trained_on = values_in(seen.corpus.train)
    rows = [
        (name, text, ", ".join(value for value in trained_on if occurs(value, text)))
        for name in seen.run.chosen(counts)
        for text in seen.samples[name][: counts[name]]
    ]
    columns = ["method", "its first samples", "trained on"]
    return pd.DataFrame(rows, columns=columns).set_index("method")


def having(found: Results, metric: str) -> Results:
    return {name: its for name, its in found.items() if metric in its}


def on_real_text(seen: Measurements) -> tuple[Results, Mapping[str, list[str]], str]:
    """This run's results and curves or, for invented data, the benchmark's. And which they are."""
    if seen.run.parameters["data"] != "builtin":
        return seen.results, seen.curves, f"From this run, on {seen.corpus.name}. "
    stored = results.reference("patch", settings.BENCHMARK)
    source = "From the REFERENCE run on the ECHR judgments, not this run. "
    return Run.estimates_in(stored), stored["series"]["curves"], source


def by_frequency(found: Results) -> pd.DataFrame:
    """Precision, and recall by how often a value is in the training text."""
    rows = table(having(found, "precision"), "precision", "recall", *FREQUENCIES)
    counts = {
        name: found["undefended"][name].n for name in FREQUENCIES if name in found["undefended"]
    }
    return rows.rename(columns={name: f"{name} ({count} values)" for name, count in counts.items()})
