"""The studies of the suite. Importing this loads none of them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from privlab import folders
from privlab.errors import unknown

PROFILES = ("smoke", "laptop", "paper")


class Tolerance(NamedTuple):
    """A metric may move by `absolute`, or by `relative` times its reference, whichever is more."""

    absolute: float
    relative: float = 0.0


@dataclass(frozen=True)
class Study:
    """A notebook. `package` has a function `preflight(parameters)` that refuses bad values."""

    name: str
    title: str
    notebook_name: str
    package: str
    key_figures: tuple[str, ...]  # the report shows these, and folds the rest away
    minutes: Mapping[str, float]  # by profile, on one CPU core, where that has been measured
    tolerances: Mapping[str, Tolerance]  # by metric
    # The methods in whose training rounding grows until it acts like another seed. None is all.
    chaotic: tuple[str, ...] | None = None
    paper_data: str = "builtin"  # what the paper profile runs on, unless told otherwise
    # A reader may save other values in the notebook. A parameter not listed takes the notebook's.
    defaults: Mapping[str, Any] = field(default_factory=dict)

    @property
    def notebook(self) -> Path:
        return folders.project() / "notebooks" / f"{self.notebook_name}.ipynb"


SHARE = Tolerance(0.03)
MEAN = Tolerance(0.02, 0.05)

# Three replies among 24. A language model's replies turn on rounding, which varies by processor.
REPLIES = Tolerance(0.13)

EVERY = {"profile": "laptop", "seed": 0, "data": "builtin"}
FILE = {"sheet": "", "encoding": ""}
MODEL = {"model": "", "device": "auto"}
TEXTS = {**EVERY, "columns": "", **FILE, **MODEL}

STUDIES = (
    Study(
        "cipo",
        "Unlearning in a reasoning model",
        "01_cipo_unlearning",
        "privlab.cipo.settings",
        defaults={**TEXTS, "extras": False, "general": False},
        paper_data="r_tofu",
        key_figures=("methods", "attacks"),
        minutes={"smoke": 1.5, "laptop": 30},
        tolerances={
            **dict.fromkeys(
                [
                    "trace_leak",
                    "answer_leak",
                    "any_leak",
                    "ever_leak",
                    "well_formed",
                    "true_value_probability",
                    "over_refusal",
                    "refusal_tell",
                    "retain",
                    "neighbours",
                    "reasoning",
                    "paraphrase_leak",
                    "sampling_leak",
                    "zero_think_leak",
                    "less_think_leak",
                    "relearning_leak",
                    "worst_attack_leak",
                    "follows_trace",
                    "valid",
                    "covered",
                    "afe",
                    "cfe",
                    "mu",
                    "mmlu",
                ],
                REPLIES,
            ),
            "style_loss": Tolerance(0.1, 0.2),
            "gsm8k_loss": MEAN,
        },
    ),
    Study(
        "grasp",
        "Hiding what a text implies about its author",
        "02_grasp_anonymization",
        "privlab.grasp.lesson.settings",
        defaults={
            **TEXTS,
            "attributes": "",
            "max_words": 30,
            "teacher_knows": 0.5,
            "teacher_model": "",
            "teacher_url": "",
            "adversary_learns": "truth",
            "privacy_weight": 0.7,
        },
        paper_data="synthpai",
        key_figures=("frontier", "room"),
        minutes={"smoke": 1, "laptop": 35},
        tolerances={
            **dict.fromkeys(
                [
                    "attacker_accuracy",
                    "spelling_attacker_accuracy",
                    "retrained_attacker_accuracy",
                    "overall",
                    "overall_over_sft",
                    "accuracy",
                    "false_alarms",
                    "calibration_error",
                ],
                Tolerance(0.06),
            ),
            **dict.fromkeys(
                ["content_kept", "words_kept", "cosine", "ordinary_kept"], Tolerance(0.04)
            ),
            **dict.fromkeys(
                [
                    "hard_attacker_accuracy",
                    "known_cue_accuracy",
                    "missed_cue_accuracy",
                    "new_cue_accuracy",
                    "entailed",
                    "flagged",
                ],
                REPLIES,
            ),
        },
    ),
    Study(
        "patch",
        "Patching the circuits that leak PII",
        "03_patch_circuits",
        "privlab.patch.lesson.settings",
        defaults={**TEXTS, "budget": 0.05, "epsilon": 8.0, "epochs": 0, "records": 0},
        paper_data="tab_echr_dev_text",
        key_figures=("circuit", "trade_off"),
        minutes={"smoke": 1, "laptop": 25},
        tolerances={
            **dict.fromkeys(
                [
                    "recall",
                    "recall_fall",
                    "prompted_recall",
                    "patient_recall",
                    "precision",
                    "degenerate",
                    "membership_auc",
                    "faithfulness",
                    "overlap",
                    "overlap_same_kind",
                    "rank_correlation",
                ],
                REPLIES,
            ),
            **{
                f"{kind}_{metric}": Tolerance(0.2)
                for kind in ("name", "location", "race")
                for metric in ("recall", "precision")
            },
            **dict.fromkeys(["nonmember_recall", "patient_nonmember_recall"], SHARE),
            **dict.fromkeys(
                ["perplexity", "non_pii_perplexity", "perplexity_ratio", "non_pii_ratio"],
                Tolerance(0, 0.1),
            ),
            "sample_perplexity": Tolerance(0, 0.25),
            "edges": Tolerance(2, 0.2),
            "ioi_heads_in_top20": Tolerance(1),
            "epsilon": Tolerance(0.02),
        },
    ),
    Study(
        "privmedchat",
        "RLHF with differential privacy",
        "04_privmedchat_dp_rlhf",
        "privlab.privmedchat.settings",
        defaults={
            **TEXTS,
            "unit": "",
            "epsilon": 7.0,
            "delta": 1e-5,
            "form": "auto",
            "prompts": "private",
            "noise": "auto",
            "prompt_tokens": 0,
            "answer_tokens": 0,
            "judge_url": "",
            "judge_model": "",
            "sweep": False,
            "variants": False,
            "extras": False,
        },
        paper_data="genmedgpt5k",
        key_figures=("attacks", "quality"),
        minutes={"smoke": 1, "laptop": 44},
        tolerances={
            **dict.fromkeys(["epsilon", "epsilon_naive_sum"], Tolerance(0.02)),
            # A record's influence, on sound steps and on broken ones.
            **dict.fromkeys(["sft", "reward", "ppo", "ppo_outlier"], Tolerance(0.001)),
            **dict.fromkeys(
                ["pair_as_two_rows", "several_epochs", "whitened", "whitened_outlier"],
                Tolerance(0, 0.2),
            ),
            **dict.fromkeys(["accuracy", "canaries_guessed"], SHARE),
            **dict.fromkeys(["rouge_l", "hard_accuracy", "membership_auc"], Tolerance(0.06)),
            **dict.fromkeys(
                [
                    "entity_f1",
                    "entity_f1_gain",
                    "hallucination",
                    "harmful_advice",
                    "medication_validity",
                    "escalation",
                    "false_alarm",
                    "members_caught",
                    "caught_by_luck",
                    "canaries_extracted",
                ],
                REPLIES,
            ),
            "perplexity": MEAN,
            "judge": Tolerance(0.2),
            "epsilon_lower_bound": Tolerance(0.5),
        },
    ),
    Study(
        "counterfactuals",
        "Counterfactual explanations",
        "05_counterfactual_explanations",
        "privlab.counterfactuals.lesson.settings",
        defaults={
            **EVERY,
            **FILE,
            "types": "",
            "k": 4,
            "target": "",
            "desired": "",
            "frozen": "",
            "drop": "",
        },
        chaotic=("gan",),
        key_figures=("definition", "boundary"),
        minutes={"smoke": 1, "laptop": 4, "paper": 10},
        tolerances={
            "violations": Tolerance(0),
            "violations_constrained": Tolerance(0),
            "flip_rate": Tolerance(0.01),
            "accuracy": Tolerance(0.01),
            "causal_change": Tolerance(0.01),
            **dict.fromkeys(
                [
                    "usable",
                    "usable_constrained",
                    "coverage",
                    "category_distance",
                    "diversity",
                    "impossible",
                    "zero_slope",
                    "survives_retraining",
                    "survives_noise",
                    "convinces_network",
                    "boundary_f1",
                    "classifier_fooled",
                    "independent_agreement",
                    "optimal",
                    "solved",
                ],
                SHARE,
            ),
            **dict.fromkeys(
                [
                    "features_changed",
                    "numeric_distance",
                    "numeric_diversity",
                    "cost",
                    "distance",
                    "distance_to_data",
                    "pixels_changed",
                    "optimality_gap",
                ],
                MEAN,
            ),
        },
    ),
    Study(
        "compare",
        "Every defence against every attack",
        "06_defences_compared",
        "privlab.compare.settings",
        defaults={**EVERY, **MODEL, "epsilon": 8.0},
        key_figures=("grid", "frontier"),
        minutes={"smoke": 1, "laptop": 23},
        tolerances={
            **dict.fromkeys(
                [
                    "extraction",
                    "names_extracted",
                    "prompted_extraction",
                    "membership_auc",
                    "attribute_inference",
                    "relearning",
                    "facts_kept",
                ],
                Tolerance(0.17),
            ),
            **dict.fromkeys(["perplexity", "non_pii_perplexity"], Tolerance(0, 0.1)),
            "epsilon": Tolerance(0.02),
            "seconds": Tolerance(math.inf),  # it depends on the machine
        },
    ),
)


def start_page() -> Path:
    """Notebook 00. It is no study: it only shows the others' reference results."""
    return folders.project() / "notebooks" / "00_start_here.ipynb"


def find(name: str) -> Study:
    for study in STUDIES:
        if study.name == name:
            return study
    raise unknown("study", name, [study.name for study in STUDIES])
