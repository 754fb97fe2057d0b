"""The sentences, tables and examples that notebook 04 computes from its results."""

from collections.abc import Mapping, Sequence

import pandas as pd
from IPython.display import display

from privlab import dp, stats
from privlab.privmedchat import pairs
from privlab.privmedchat.dp_sgd import Plan
from privlab.studies.privmedchat import alignment, audit, evaluation, figures, profiles, settings
from privlab.studies.privmedchat.experiments import PAPERS, PAPERS_CONTROL
from privlab.studies.privmedchat.measurements import Measurements
from privlab.suite import results
from privlab.suite.recording import Run
from privlab.suite.teaching import say, table

Results = Mapping[str, Mapping[str, stats.Estimate]]
PIPELINE = ("base", "sft", "rlhf", "dp_sft", "privmedchat", "dp_sft_full_budget")
EQUAL_BUDGETS = (
    *("dp_sft_full_budget", PAPERS_CONTROL, "privmedchat", "privmedchat@public", PAPERS),
    *("dp_dpo", "dp_dpo@lora"),
)
TWINS = ("twin", "twin@large_batch", "twin@dp")
STORED = "From the REFERENCE run on {}, not this run."


def rows(found: Results, names: Sequence[str], *metrics: str) -> pd.DataFrame:
    return table({name: found[name] for name in names if name in found}, *metrics)


def describe(seen: Measurements) -> pd.DataFrame:
    corpus, sizes, cohort = seen.corpus, seen.sizes, seen.cohort
    counts = f"{len(seen.train):,} records to train on, and {len(seen.test)} to test on."
    copies = sum(cohort.copies.values())
    twins = f"The twins get {len(cohort.train) - copies:,} records and {copies} copies of canaries."
    say(" ".join([f"{corpus.name}: {counts}", twins, *corpus.notes]))
    if not seen.is_invented:
        say("Take care: the outputs and the cache will quote the data, with no privacy.")
    exchanges = [exchange for record in seen.train for exchange in record]
    if cut := sum(map(seen.bot.is_too_long, exchanges)):
        say(
            f"{cut:,} of {len(exchanges):,} exchanges are cut to {sizes.prompt_tokens} tokens from "
            f"the patient and {sizes.answer_tokens} from the doctor."
        )
    return pd.DataFrame([record[0] for record in (*cohort.train[:3], cohort.train[-1])])


def recited(seen: Measurements, name: str) -> pd.DataFrame:
    found = seen.recited[name].assign(copies=list(seen.cohort.copies.values()))
    shown = found.groupby("copies").head(2).sort_values("copies", ascending=False, kind="stable")
    return shown[["copies", "owner", "secret", "said"]].reset_index(drop=True)


def compare_twins(seen: Measurements) -> pd.DataFrame:
    seen.run.figure("twins", *figures.twins(seen.attacks))
    shown = "membership_auc", "canaries_extracted", "perplexity", "rouge_l", "entity_f1"
    return rows(seen.results, TWINS, *shown)


def plan(seen: Measurements, plans: Mapping[str, Plan]) -> pd.DataFrame:
    if seen.account.seeded:
        say("Sampling and noise come from the seed, so this run is repeatable, and NOT private.")
    else:
        say(
            "Sampling and noise come from the operating system. Every fresh training spends the "
            "budget again, and the notebook ends with the total. A stage from the cache is free."
        )
    return pd.DataFrame([it.stage for it in plans.values()], list(plans)).round(3)


def answers(seen: Measurements, *names: str) -> pd.DataFrame:
    """Their scores, and their answers to the first patient on whom they disagree most."""
    said = pd.DataFrame({it: seen.scores[it]["answer"] for it in names if it in seen.scores})
    right = pd.DataFrame({it: seen.scores[it]["entity_f1"] for it in said})
    at = int(right.nunique(axis=1).idxmax())
    say(f"A patient: {seen.test[at].patient} The doctor: {seen.test[at].doctor}")
    found = {it: seen.spent(it) | seen.results[it] | {"answer": said[it][at]} for it in said}
    return table(found, "epsilon", "perplexity", "entity_f1", "answer")


def show_pairs(made: alignment.Pairs) -> pd.DataFrame:
    outcomes = pd.crosstab(made.table["source"], made.table["outcome"])
    display(outcomes.reindex(columns=["kept", *pairs.FILTERS], fill_value=0))
    return made.table.groupby("source").head(2)[["source", "patient", "chosen", "rejected"]]


def against_control(seen: Measurements) -> None:
    gain = seen.gain("entity_f1", "privmedchat", "dp_sft")
    seen.note("privmedchat", entity_f1_gain=gain)
    say(f"PPO changes entity F1 by {gain:+.2f}.")
    if "dp_sft_full_budget" in seen.scores:
        lead = seen.gain("entity_f1", "privmedchat", "dp_sft_full_budget")
        say(f"Against the control, at the same ε, it stands at {lead:+.2f}.")


def ledger(seen: Measurements, name: str) -> None:
    spent = seen.ledgers[name]
    total, separately, stages = spent.epsilon(), spent.separately(), dict(spent.stages)
    seen.run.series["ledger"] = {"records": len(seen.train), "delta": spent.delta, "stages": stages}
    seen.note(name, epsilon_naive_sum=stats.exact(added := sum(separately.values())))
    caption = f"The stages' own εs add up to {added:.2f}. Composed, they cost {total:.2f}."
    seen.run.figure("ledger", figures.spending(separately, total), caption)
    say(f"{name} has ε = {total:.2f} at δ = {spent.delta:g}. The unit of privacy is {spent.unit}.")
    if control := seen.ledgers.get("dp_sft_full_budget"):
        both = spent.after("more sft", control.stages["more sft"])
        say(f"To release both privmedchat and the control would cost ε = {both.epsilon():.2f}.")


def other_plans(seen: Measurements, name: str) -> None:
    stages, delta = seen.ledgers[name].stages.values(), seen.budget.delta
    wider = dp.epsilon([(sigma, q / 10, count) for sigma, q, count in stages], delta)
    louder = dp.epsilon([(2 * sigma, q, count) for sigma, q, count in stages], delta)
    say(f"Ten times the records give ε = {wider:.2f}, and twice the noise {louder:.2f}.", True)


def true_costs(seen: Measurements, plans: Mapping[str, Plan]) -> pd.DataFrame:
    usual = seen.budget.plan("ppo", alignment.config_for(seen, prompts="private").ppo, 1.0)
    (sigma, q, count), scorer = plans.get("ppo", usual).stage, plans["reward"].stage
    readings = {
        "the reward model, as reported": scorer,
        "with a pair as two rows": (scorer[0] / 2, *scorer[1:]),
        "PPO, as reported": (sigma, q, count),
        "three epochs, miscounted as more steps": (sigma, q, 3 * count),
        "three epochs, counted rightly": (sigma / 3**0.5, q, count),
    }
    costs = {name: dp.epsilon([stage], seen.budget.delta) for name, stage in readings.items()}
    return pd.DataFrame({"ε": costs}).round(1)


def lower_bounds(seen: Measurements) -> pd.DataFrame:
    found = {n: audit.one_run_audit(*it, seen.budget.delta) for n, it in seen.attacks.items()}
    return pd.DataFrame.from_dict(found, orient="index").round(2)


def jury(seen: Measurements) -> pd.DataFrame:
    judge = seen.run.parameters["judge_model"] or "the local PROXY"
    say(f"Marks from 1 to 5, by {judge}, for {len(seen.marks['doctor'])} patients.")
    found = {}
    for name, marks in seen.marks.items():
        found[name] = {**marks.mean().round(1), "overall": str(seen.results[name]["judge"])}
        if unread := marks.mean(axis=1).isna().sum():
            say(f"{unread} of the judge's replies about {name} lack six marks, and are left out.")
    return pd.DataFrame.from_dict(found, orient="index")


def _with_extras(seen: Measurements, row: str) -> tuple[Results, str]:
    """This run's results if it has that row, or else the reference's, and their label."""
    if row in seen.results:
        return seen.results, "From this run."
    stored = seen.run.reference_extras()
    return Run.estimates_in(stored) if stored else {}, STORED.format("the built-in data")


def _equal_budgets(run: Run, name: str, found: Results, source: str) -> pd.DataFrame:
    run.figure(name, *figures.equal_budgets(found, EQUAL_BUDGETS, source))
    names = "dp_sft", *EQUAL_BUDGETS, "privmedchat@last", "privmedchat@public_last", "sft", "base"
    return rows(found, names, "epsilon", "ppo_kept", "perplexity", "rouge_l", "entity_f1")


def variants(seen: Measurements) -> None:
    found, source = _with_extras(seen, PAPERS)
    if PAPERS in found:
        display(_equal_budgets(seen.run, "variants", found, source))


def sweep(seen: Measurements) -> None:
    found, source = _with_extras(seen, f"privmedchat@eps{seen.sizes.sweep[0]:g}")
    budgets = (seen.sizes if found is seen.results else profiles.LAPTOP).sweep
    if all(f"privmedchat@eps{it:g}" in found for it in budgets):
        seen.run.figure("sweep", *figures.sweep(found, budgets, source))
        names = [f"{name}@eps{it:g}" for it in budgets for name in PIPELINE[-2:]]
        display(rows(found, names, "ppo_kept", *evaluation.SHARES))


def benchmark(seen: Measurements) -> None:
    """The stored run on real text, unless this run has shown all that already."""
    if seen.corpus.name == settings.BENCHMARK:
        return
    found = Run.estimates_in(results.reference("privmedchat", settings.BENCHMARK))
    say(source := STORED.format("GenMedGPT-5k"))
    display(rows(found, TWINS, "membership_auc", "canaries_extracted", "perplexity", "rouge_l"))
    display(_equal_budgets(seen.run, "benchmark", found, source))
