"""This run's results where it has them, and otherwise a reference run's.

Each comes with its source: a sentence that labels it, where a reader might mistake it.
"""

from privlab.stats import Estimate
from privlab.studies.cipo import settings
from privlab.studies.cipo.measurements import Measurements
from privlab.suite import results
from privlab.suite.recording import Run

BENCHMARK = "From the REFERENCE run on R-TOFU, not this run. "
EXTRAS = "From the REFERENCE run with extras, on the built-in data, not this run. "
Results = dict[str, dict[str, Estimate]]


def _compared(found: Results) -> Results:
    return {name: found[name] for name in settings.in_order(found) if "any_leak" in found[name]}


def _own_or_extras(seen: Measurements, has_own: bool) -> tuple[Results, str]:
    if not has_own and (found := seen.run.reference_extras()):
        return Run.estimates_in(found), EXTRAS
    return seen.results, ""


def benchmark(seen: Measurements) -> tuple[Results, dict[str, list], str]:
    """Every method's results on free text, and its path round by round."""
    if seen.run.parameters["data"] != "builtin":
        return seen.compared(), seen.story()["rounds"], f"From this run, on {seen.corpus.name}. "
    found = results.reference("cipo", "r_tofu")
    return _compared(Run.estimates_in(found)), found["series"]["rounds"], BENCHMARK


def leak_measures(seen: Measurements) -> Results:
    """The share of R-TOFU's reworded answers, and of its wrong ones, that each measure flags."""
    if seen.run.parameters["data"] == "r_tofu":
        return {}
    found = Run.estimates_in(results.reference("cipo", "r_tofu"))
    return {f"{name}, on R-TOFU": its for name, its in found.items() if "flags_wrong" in its}


def ablations(seen: Measurements) -> tuple[Results, str]:
    found, source = _own_or_extras(seen, "cipo@no_warm_up" in seen.results)
    names = ["retrained", "cipo", "counterfactual_sft", *(name for name in found if "@" in name)]
    return {name: found[name] for name in names if name in found}, source


def general_skill(seen: Measurements) -> tuple[Results, str]:
    found, source = _own_or_extras(seen, "mmlu" in seen.results["target"])
    return {name: its for name, its in _compared(found).items() if "mmlu" in its}, source
