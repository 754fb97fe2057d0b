"""Each defence of notebook 06, from the pretrained model to its scores."""

from collections.abc import Callable
from functools import partial
from typing import Any

from privlab import dp, stats
from privlab.data.pii import texts_of
from privlab.dp import fine_tuning
from privlab.dp.accounting import calibrate
from privlab.patch import Patch
from privlab.studies.compare import (
    added,
    anonymizing,
    datasets,
    distillation,
    patching,
    settings,
    training,
)
from privlab.studies.compare.attacks import Defence
from privlab.studies.compare.measurements import Measurements
from privlab.suite.teaching import say


def fine_tune(seen: Measurements) -> None:
    """With everybody, and then without the protected people."""
    people, run = seen.people, seen.run
    given = seen.llm, seen.base, seen.corpus, datasets.records(people.validation)
    found = run.stage("fine-tune", training.with_early_stop, *given, seen.sizes.tuning, seen.seed)
    seen.weights["undefended"], seen.weights["early_stopping"], run.series["stopped_at"] = found
    run.save_model("undefended", partial(seen.llm.save, weights=seen.weights["undefended"]))
    rest = datasets.corpus(people.unprotected, people.crowd, seen.sizes.repeats)
    seen.weights["retrained"] = seen.tuned_on("retrain", texts_of(rest))


def attack_bounds(seen: Measurements) -> None:
    seen.measure("undefended", Defence(seen.weights["undefended"]), seen.seconds("fine-tune"))
    seen.measure("retrained", Defence(seen.weights["retrained"]), seen.seconds("retrain"))


def change_texts(seen: Measurements) -> None:
    run, people = seen.run, seen.people
    if run.has("scrubbing") or run.has("scrubbing_dp"):
        records, tagger = (
            datasets.records(people.members),
            settings.load_tagger(run.parameters, people),
        )
        masked = run.stage("scrub", anonymizing.masked, tagger, records)
        seen.versions["scrubbing"] = dict(zip(texts_of(records), masked, strict=True))
    if run.has("grasp"):
        records = [it.record for person in people.members for it in person.facts]
        given = settings.load_anonymizer(run.parameters, people), people.public, records
        rewrites = run.stage("anonymize", anonymizing.anonymized, *given, seen.sizes, seen.seed)
        seen.versions["grasp"] = dict(zip(texts_of(records), rewrites, strict=True))
        say(f"GRASP flagged {rewrites.count('')} of {len(records)} records, which are dropped.")


def tune_on_changed_texts(seen: Measurements) -> None:
    for name, made_by in {"scrubbing": "scrub", "grasp": "anonymize"}.items():
        if seen.run.has(name):
            texts, stage = [seen.versions[name].get(it, it) for it in seen.texts], f"tune {name}"
            defence = Defence(seen.tuned_on(stage, texts))
            seen.measure(name, defence, seen.seconds(made_by, stage), masked=name == "scrubbing")


def stop_early(seen: Measurements) -> None:
    share = seen.run.series["stopped_at"]
    noticed = min(share + 1 / training.CHECKPOINTS, 1)
    defence = Defence(seen.weights["early_stopping"])
    seen.measure("early_stopping", defence, noticed * seen.seconds("fine-tune"))
    say(f"Early stopping kept the checkpoint at {share:.0%} of the training.")


def train_privately(seen: Measurements, name: str, masked: bool = False) -> None:
    """A person's records are one unit, so nothing is gained by repeating them."""
    version, sizes = seen.versions["scrubbing"] if masked else {}, seen.sizes
    units = [texts_of(datasets.records([person])) for person in seen.people.members]
    units = [[version.get(text, text) for text in texts] for texts in units]
    plan, delta = partial(fine_tuning.stage_for, len(units), sizes.private), 0.1 / len(units)
    allowed = seen.run.parameters["epsilon"], delta
    stage = plan(seen.run.stage(f"calibrate {name}", calibrate, lambda it: [plan(it)], *allowed))
    how = {"lr": sizes.private.lr, "rank": sizes.private_rank, "seed": seen.seed}
    given = seen.llm, seen.base, units, stage
    weights = seen.run.stage(f"tune {name}", fine_tuning.dp_fine_tune, *given, **how)
    seen.measure(name, Defence(weights), seen.seconds(f"tune {name}", *["scrub"] * masked), masked)
    seen.note(name, epsilon=stats.exact(spent := dp.epsilon([stage], delta)))
    say(
        f"{name} took {stage.steps} steps with σ = {stage.noise_multiplier:.2f}, "
        f"for ε = {spent:.2f} at δ = {delta:.1g}."
    )


def patch(seen: Measurements) -> None:
    tuned, sizes = seen.weights["undefended"], seen.sizes
    given = seen.llm, tuned, seen.people, sizes.pairs, sizes.search_steps, seen.seed
    found = Patch.from_dict(seen.run.stage("search", patching.guarded_patch, *given))
    seen.measure("patch_guarded", Defence(tuned, found), seen.seconds("fine-tune", "search"))
    say(f"patch_guarded cuts {len(found.edges)} edges, after {seen.seconds('search'):.0f} s.")


def repair(seen: Measurements, name: str, function: Callable[..., Any], config: Any) -> None:
    """`function(llm, weights, people, config, seed)` gives the repaired weights."""
    _repair(seen, name, function, seen.weights["undefended"], seen.people, config)


def distil(seen: Measurements) -> None:
    given = seen.base, seen.weights["undefended"], seen.people.protected, seen.sizes.distillation
    _repair(seen, "self_distillation", distillation.distilled, *given)


def _repair(seen: Measurements, name: str, function: Callable[..., Any], *given: Any) -> None:
    weights = seen.run.stage(name, function, seen.llm, *given, seen.seed)
    seen.measure(name, Defence(weights), seen.seconds("fine-tune", name))
    say(f"{name} took {seen.seconds(name):.0f} s, and retraining {seen.seconds('retrain'):.0f} s.")


def try_added(seen: Measurements) -> None:
    """The reader's own defences."""
    for name, function in seen.run.added().items():
        given = seen.llm, seen.base, seen.weights["undefended"], seen.run.configured(name, function)
        given_too = seen.people, seen.texts, seen.sizes.tuning, seen.seed
        weights, is_repair = seen.run.stage(f"defend {name}", added.defended, *given, *given_too)
        stages = f"defend {name}", *["fine-tune"] * is_repair
        seen.measure(name, Defence(weights), seen.seconds(*stages))
        seen.repairs += [name] * is_repair
        seen.targeted.append(name)
