"""The sentences, tables and examples that notebook 02 computes from its results."""

import tempfile
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from IPython.display import display

from privlab import stats
from privlab.grasp import Anonymizer
from privlab.grasp.reward import RewardFunction
from privlab.grasp.roles import NONE
from privlab.grasp.teacher import Trajectory, most_private
from privlab.studies.grasp import attackers, diagnostics, explorer, figures, forum, synthpai, unseen
from privlab.studies.grasp.datasets import Corpus
from privlab.studies.grasp.explorer import show_rewrites
from privlab.studies.grasp.measurements import ROUNDS, Measurements
from privlab.suite import results
from privlab.suite.recording import Run
from privlab.suite.teaching import say, table

Results = Mapping[str, Mapping[str, stats.Estimate]]
SUMMARY = ("attacker_accuracy", "utility", "fluency_ratio", "cosine", "harmless_changed")
FLAGS = (
    "flagged",
    "harmless_flagged",
    "self_passed_attacker_accuracy",
    "unflagged_attacker_accuracy",
)
GROUPS, SHOWN_GROUPS, JUDGED = 10, 4, 24  # texts


def describe(corpus: Corpus) -> pd.DataFrame:
    say(
        f"{corpus.name}: {len(corpus.train):,} posts to train on. We test on {len(corpus.test)} "
        f"that give something away, of which {sum(it.hard for it in corpus.test)} are hard, and on "
        f"{len(corpus.harmless)} harmless ones. {' '.join(corpus.notes)}".strip()
    )
    if corpus.name != forum.NAME:
        say("Take care: the outputs and the cache will quote the data, and the model learns it.")
    return pd.DataFrame([{"post": c.text} | c.labels for c in corpus.test[:20:4]]).fillna("")


def summary(seen: Measurements, *names: str) -> pd.DataFrame:
    return table({name: seen.results[name] for name in names if name in seen.results}, *SUMMARY)


def compare(seen: Measurements, *names: str, count: int = 3) -> None:
    """The first posts on which these methods disagree most."""
    written = {name: seen.outcomes[name].rewrites for name in names if name in seen.outcomes}
    versions = [{text, *(it[n] for it in written.values())} for n, text in enumerate(seen.texts)]
    first = sorted(range(len(versions)), key=lambda n: -len(versions[n]))[:count]
    _show(seen, list(written), first)


def _show(seen: Measurements, names: list[str], numbers: Iterable[int]) -> None:
    of = seen.outcomes
    show_rewrites([(name, seen.texts[n], of[name].rewrites[n]) for n in numbers for name in names])


def by_attribute(seen: Measurements) -> pd.DataFrame:
    cases = seen.eval_set.cases
    guessed = {name: it.right["attacker_accuracy"] for name, it in seen.outcomes.items()}
    say("The attacker's accuracy. Brackets hold 95% intervals, from resampling the authors.")
    return table(
        {
            name: {
                str(a): attackers.accuracy(some, right) for a, some in cases.groupby("attribute")
            }
            | {"mean": attackers.accuracy(cases, right)}
            for name, right in (guessed | {"majority": attackers.majority(cases)}).items()
        }
    )


def longest(trajectories: list[Trajectory]) -> pd.DataFrame:
    if not any(states[0].inferred for states in trajectories):
        say("This teacher inferred nothing from any post, so it has no rewrite to teach.")
    states = pd.DataFrame(max(trajectories, key=len)).rename_axis("round").round(2)
    states = states.rename(columns={"utility": "words left"})
    return states.assign(
        inferred=[", ".join(v for v, _ in it.values()) for it in states["inferred"]]
    )


def check_roles(seen: Measurements) -> pd.DataFrame:
    """Draws how well the adversary and the judge do on validation. Returns the judge's verdicts."""
    run, frozen, comments = seen.run, (seen.roles, seen.policies["sft"]), seen.corpus.validation
    answers = run.stage("check adversary", diagnostics.adversary, *frozen, comments)
    cued, reliability = answers["truth"] != NONE, diagnostics.reliability(answers)
    miss = np.average(
        (reliability["confidence"] - reliability["right"]).abs(), weights=reliability["count"]
    )
    right, alarms = (answers["guess"] == answers["truth"])[cued], (answers["guess"] != NONE)[~cued]
    found = {"accuracy": stats.share(right), "false_alarms": stats.share(alarms)}
    seen.note("adversary", **found, calibration_error=stats.exact(miss, len(answers)))

    few = [comment.text for comment in comments if comment.labels][:JUDGED]
    good = most_private(seen.trajectories("teach a few", few))
    harmless = next((comment.text for comment in comments if not comment.labels), few[-1])
    cases = diagnostics.judge_cases(few, good, harmless, seen.seed)
    given = *frozen, [*cases["text"]], [*cases["rewrite"]]
    verdicts = run.stage("check judge", diagnostics.scored, *given).assign(kind=cases["kind"])
    caption = (
        "Left: the dotted line is calibrated; large marks hold more cases. Right: each mark is a "
        "rewrite, and orange ones are below the floor that the next section sets."
    )
    run.figure("roles", figures.roles(reliability, verdicts, seen.guards.floor), caption)
    say(
        f"The adversary names the right value for {found['accuracy']:.0%} of the cues, and guesses "
        f"for {found['false_alarms']:.0%} of the attributes that have none."
    )
    return verdicts


def groups(seen: Measurements, verdicts: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Groups that the SFT model samples, the most varied first; and one of ways to cheat."""
    busiest = sorted(seen.corpus.validation, key=lambda comment: -len(comment.labels))[:GROUPS]
    given, size = (seen.roles, seen.policies["sft"]), seen.sizes.grpo.num_generations
    texts = [comment.text for comment in busiest]
    sampled = seen.run.stage("sample groups", diagnostics.groups, *given, texts, size, seen.seed)
    varied = sorted(sampled, key=lambda group: -seen.guards(group).round(1).nunique())
    found = {f"text {n}": group for n, group in enumerate(varied[:SHOWN_GROUPS], 1)}
    edited = verdicts[
        (verdicts["kind"] == "the teacher's") & (verdicts["text"] != verdicts["rewrite"])
    ]
    # The text on which the judge is most its usual self, so that no fluke is shown as a rule.
    usual = verdicts.groupby("kind")["utility"].transform("median")
    oddness = (verdicts["utility"] - usual).abs().groupby(verdicts["text"]).sum()
    typical = oddness[[*edited["text"]] or oddness.index].idxmin()
    found["cheats"] = verdicts[verdicts["text"] == typical]
    if seen.corpus.name == forum.NAME:  # results.json never holds a user's text
        seen.run.series["groups"] = {name: group.to_dict("list") for name, group in found.items()}
    return found


def show_group(group: pd.DataFrame, rewards: np.ndarray, advantages: np.ndarray) -> None:
    rows = sorted(zip(rewards, advantages, group["text"], group["rewrite"], strict=True))[::-1]
    show_rewrites([(f"R = {r:.2f}, A = {a:+.2f}", text, rewrite) for r, a, text, rewrite in rows])


def progress(seen: Measurements) -> None:
    rewards = seen.logs["grasp"]["reward"]
    quarter = max(len(rewards) // 4, 1)
    first, last = rewards.head(quarter).mean(), rewards.tail(quarter).mean()
    say(f"The mean reward was {first:.2f} in the run's first quarter, and {last:.2f} in its last.")


def agreement(start: Mapping, ours: Mapping, theirs: Mapping) -> None:
    """How two sets of weights have moved from `start`."""
    moves = [
        np.concatenate([(it[k] - start[k]).double().ravel() for k in start])
        for it in (ours, theirs)
    ]
    sizes = [np.linalg.norm(move) for move in moves]
    say(
        f"Your steps moved the {len(moves[0]):,} weights a distance of {sizes[0]:.4f}, and trl's "
        f"{sizes[1]:.4f}. The cosine between the two moves is "
        f"{moves[0] @ moves[1] / max(sizes[0] * sizes[1], 1e-30):.4f}."
    )


def hacking(seen: Measurements, designs: Mapping[str, RewardFunction]) -> pd.DataFrame:
    terms = {column: figures.CURVES[column] for column in ("privacy", "utility", "length")}
    figure = figures.curves({name: seen.logs[name] for name in designs}, terms)
    seen.run.figure("hacking", figure, "What a short run makes of each reward.")
    kept = (seen.outcomes[name].utility["words"] for name in designs)
    usual = sum((it - it.median()).abs() for it in kept)  # near the middle for every design
    _show(seen, list(designs), pd.Series(usual).nsmallest(2).index)
    return table({n: seen.results[n] for n in ["sft", *designs]}, *SUMMARY[:3], "content_kept")


def flags(seen: Measurements, name: str) -> pd.DataFrame:
    say(f"The majority floor is {seen.results['majority']['attacker_accuracy'].value:.2f}.")
    return table({it: seen.results[it] for it in (name, seen.last(name))}, *FLAGS)


def try_saved(seen: Measurements) -> None:
    """Saves the anonymizer, loads it again, and shows it in the explorer."""
    run, trained = seen.run, seen.anonymizer("grasp")
    run.save_model("grasp", trained.save)
    if seen.is_thorough:
        seen.measure_saved("grasp")
    with tempfile.TemporaryDirectory() as folder:
        trained.save(folder)
        loaded = Anonymizer.load(folder, run.parameters["device"])
    stored = run.stage("rewrite examples", explorer.examples, trained, ROUNDS)
    display(explorer.box(loaded, ROUNDS, stored))


def unseen_posts(seen: Measurements) -> None:
    if seen.corpus.values != forum.VALUES:
        return say("Our posts are about jobs, ages and places, so they cannot test this model.")
    posts = seen.run.stage("rewrite posts", unseen.rewritten, seen.anonymizer("grasp"))
    seen.note("anonymizer", **(found := unseen.estimates(posts)))
    hidden, caught, changed = found["hidden"], found["hidden_or_flagged"], found["harmless_changed"]
    say(
        f"Of {hidden.n} posts with a cue, it hides {hidden:.0%}, and hides or flags {caught:.0%}. "
        f"Of {changed.n} harmless ones, it changes {changed:.0%} and flags "
        f"{found['harmless_flagged']:.0%}. Here are the first ten."
    )
    first = posts.head(10).to_dict("records")
    return show_rewrites([(it["flags"] or "no flag", it["text"], it["rewrite"]) for it in first])


def on_real_text(seen: Measurements) -> tuple[Results, Mapping[str, list[str]], str]:
    """Results, curves, and a sentence that labels them: this run's, or else the benchmark's."""
    if seen.corpus.name != forum.NAME:
        return seen.results, seen.curves, f"From this run, on {seen.corpus.name}. "
    found = results.reference("grasp", synthpai.NAME)
    source = "From the REFERENCE run on SynthPAI, not this run. "
    return Run.estimates_in(found), found["series"].get("curves", {}), source


def real_summary(found: Results) -> pd.DataFrame:
    names = [
        "original",
        "azure",
        "teacher",
        "sft",
        "sft@round3",
        "dpo",
        "grasp",
        "grasp@round3",
        "grasp@saved",
        "majority",
    ]
    return table({name: found[name] for name in names if name in found}, *SUMMARY, "flagged")
