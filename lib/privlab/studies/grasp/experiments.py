"""The runs that notebook 02 sets beside GRASP: its rivals, its ablations, and more attacks."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

from privlab import lm
from privlab.grasp import GRPOConfig, examples
from privlab.grasp.comments import Comment
from privlab.grasp.dpo import preferences, train_dpo
from privlab.grasp.grpo import train_grpo
from privlab.grasp.reward import RewardFunction
from privlab.grasp.roles import POINTS_AT
from privlab.grasp.teacher import Trajectory, most_private
from privlab.studies.grasp import attackers, baselines, figures, forum, profiles, settings
from privlab.studies.grasp.measurements import ROUNDS, Measurements

EAGER = (0.1, 0.02)  # lower bars for pointing a word out, which trade utility for privacy
SLACK = 0.01  # of utility, by which DPO's checkpoint may fall short of GRASP


@dataclass
class Lessons:
    """What the teacher made of the training comments."""

    comments: list[Comment]
    trajectories: list[Trajectory]
    prompts: list[str] = field(default_factory=list)  # the texts that GRPO rewrites


def masking(seen: Measurements) -> list[str]:
    """Measures the originals, and each kind of masking that there is. Returns those."""
    seen.measure("original", seen.texts)
    masks, run = {}, seen.run
    if run.has("masking"):
        tagger = settings.load_tagger(run.parameters, seen.corpus)
        masks["masking"] = run.stage("masking", baselines.masked, tagger, seen.texts)
    if seen.corpus.azure and run.has("azure"):  # SynthPAI comes with the masks that Azure made
        masks["azure"] = [seen.corpus.azure[text] for text in seen.texts]
    return list(map(seen.measure, masks, masks.values()))


def teacher(seen: Measurements) -> list[Trajectory]:
    found = seen.trajectories("teacher", seen.texts + seen.harmless)
    seen.measure("teacher@round1", [states[:2][-1].text for states in found])
    seen.measure("teacher", most_private(found))
    return found


def lessons(seen: Measurements) -> Lessons:
    """The training comments, and ordinary sentences beside them, each with its trajectory."""
    rng, corpus, untuned = np.random.default_rng(seen.seed), seen.corpus, seen.llm.weights()
    given = seen.llm, untuned, settings.sentences_wanted(seen.sizes, corpus), seen.seed
    ordinary = seen.run.stage("write sentences", examples.sentences, *given)
    comments = examples.shuffled(corpus.train + list(map(Comment, ordinary)), rng)
    found = seen.trajectories("trajectories", [comment.text for comment in comments])
    pairs = list(zip(comments, found, strict=True))
    knows_truth = settings.knows_truth(seen.run.parameters)
    telling = [c.text for c, states in pairs if (c.labels if knows_truth else states[0].inferred)]
    # One text in six is harmless, or nothing would charge for changing those.
    quiet = [c.text for c, states in pairs if not (c.labels or states[0].inferred)]
    if corpus.name != forum.NAME:  # most of the practice should be on real text
        telling = [it for n, it in enumerate(telling) if it not in corpus.script or n % 6 == 0]
    prompts = telling + quiet[: len(telling) // 5]
    return Lessons(comments, found, [prompts[n] for n in rng.permutation(len(prompts))])


def reinforce(
    seen: Measurements, taught: Lessons, name: str, reward: RewardFunction, config: GRPOConfig
) -> dict[int, lm.Weights]:
    """GRPO from the SFT model, with its curves drawn as it goes. Returns its checkpoints."""
    used = set(taught.prompts[: config.steps * config.batch_size])
    rewrites = most_private(states for states in taught.trajectories if states[0].text in used)
    with figures.LiveCurves(name) as callback:
        given = seen.roles, seen.policies["sft"], taught.prompts, rewrites, reward, config
        kept, seen.logs[name] = seen.run.stage(
            f"GRPO {name}", train_grpo, *given, seen.seed, callback
        )
    return kept


def trial(seen: Measurements, taught: Lessons, name: str, reward: RewardFunction) -> str:
    """A short run, to compare rewards."""
    kept = reinforce(seen, taught, name, reward, seen.sizes.short)
    return seen.measure_once(name, kept[max(kept)])


def curve(seen: Measurements, name: str, kept: dict[int, lm.Weights]) -> None:
    """Its checkpoints, from the SFT model on. Without `extras` there are only the two ends."""
    points = {
        name if weights is seen.policies[name] else f"{name}@step{step}": weights
        for step, weights in kept.items()
        if seen.is_thorough or weights is seen.policies[name]
    }
    measured = [it if it == name else seen.measure_once(it, points[it]) for it in points]
    seen.curves[name] = ["sft", *measured]


def feedback(seen: Measurements) -> None:
    """Self-refinement as the paper has it, with no words pointed out; and SFT's with ever more."""
    sft = seen.policies["sft"]
    for name, policy in seen.policies.items():
        seen.measure_once(f"{name}@guesses_only", policy, ROUNDS, 1.0)
    eager = [
        seen.measure_once(f"sft@points{it}", sft, ROUNDS, it) for it in EAGER * seen.is_thorough
    ]
    seen.curves["sft"] = [*seen.rounds["sft"], *eager]


def dpo(seen: Measurements, taught: Lessons) -> pd.DataFrame:
    """Takes the most private checkpoint that is as useful as GRASP. Returns the validation."""
    telling = [comment for comment in seen.corpus.validation if comment.labels]
    chosen = set(taught.prompts)
    pairs = preferences([states for states in taught.trajectories if states[0].text in chosen])
    given = seen.roles, seen.policies["sft"], pairs, seen.sizes.dpo, seen.seed
    kept, rows = seen.run.stage("DPO", train_dpo, *given), {}
    for name, weights in ({"grasp": seen.policies["grasp"]} | kept).items():
        done = seen.refined(f"validate {name}", weights, [c.text for c in telling], 1, POINTS_AT)
        rows[name] = seen.eval_set.validate(telling, [*done[0]["rewrite"]])
    options = (tried := pd.DataFrame(rows).T).drop("grasp")
    enough = min(rows["grasp"]["utility"] - SLACK, options["utility"].max())
    step = options[options["utility"] >= enough]["attacker_accuracy"].idxmin()
    seen.measure_rounds("dpo", kept[step])
    seen.measure_once("dpo@guesses_only", kept[step], ROUNDS, 1.0)
    curve(seen, "dpo", kept)
    return tried.rename(lambda it: it if it == "grasp" else f"step {it}{' (taken)' * (it == step)}")


def without_training(seen: Measurements) -> None:
    """A paraphraser, and random damage."""
    run = seen.run
    if seen.is_thorough and run.has("paraphrase"):
        given = settings.load_paraphraser(run.parameters, seen.corpus), seen.texts, seen.seed
        seen.measure("paraphrase", run.stage("paraphrase", baselines.paraphrased, *given))
    if run.has("random_words"):
        shares = {"random_words": 1 - seen.results["grasp"]["content_kept"].value}
        shares |= {f"random_words@{share}": share for share in (0.15, 0.3) if seen.is_thorough}
        for name, share in shares.items():
            seen.measure(name, baselines.random_words(seen.texts, share, seen.seed))
        seen.curves["random_words"] = ["original", *sorted(shares, key=shares.__getitem__)]


def blind_spots(seen: Measurements, taught: Lessons, reward: RewardFunction) -> list[str]:
    """On the forum: a blind adversary, a thorough teacher, and accuracy by who knows the cue."""
    corpus = seen.corpus
    local = forum.ScriptedTeacher(corpus.script, corpus.knows)
    names = ["original", "teacher", "sft", "grasp", "teacher@thorough"]
    if seen.is_thorough:
        blind = partial(baselines.blind_reward, reward, local)
        kept = reinforce(seen, taught, "grasp@blind", blind, seen.sizes.grpo)
        names.insert(3, seen.measure_once("grasp@blind", kept[max(kept)]))
    thorough = forum.ScriptedTeacher(corpus.script, forum.EVERY_VALUE)
    seen.measure("teacher@thorough", most_private(thorough.trajectories(seen.texts)))
    cases = seen.eval_set.cases
    known = [
        all(cue in local.for_post(text).cues for cue in corpus.script[text] if cue.attribute == a)
        for text, a in zip(
            (seen.texts[n] for n in cases["number"]), cases["attribute"], strict=True
        )
    ]
    for history, some in cases.groupby(np.where(known, "known", "missed")):
        for name in names:
            right = seen.outcomes[name].right["attacker_accuracy"]
            seen.note(name, **{f"{history}_cue_accuracy": attackers.accuracy(some, right)})
    return names


def attack_profiles(seen: Measurements, names: Sequence[str]) -> None:
    """Every comment by a test author is rewritten, cue or no cue, with all the rounds."""
    if (table := seen.corpus.profiles).empty:
        return
    texts = [*table["text"][table["tested"]]]
    versions = {"original": texts, "azure": [seen.corpus.azure[text] for text in texts]}
    versions["teacher"] = most_private(seen.trajectories("profiles by teacher", texts))
    for name in (name for name in names if name in seen.policies):
        done = seen.refined(f"profiles by {name}", seen.policies[name], texts, ROUNDS, POINTS_AT)
        versions[seen.last(name)] = [*done[-1]["rewrite"]]
    for name in (name for name in versions if name in seen.results):
        seen.profiles[name] = profiles.attack(seen.eval_set.embed, table, versions[name])
        seen.note(name, **profiles.estimates(seen.profiles[name]))
    seen.note("majority", **profiles.estimates(profiles.majority(table)))
