"""The study's parameters, times, tolerances and colours."""

from privlab.suite import spec
from privlab.suite.spec import REPLIES, TEXTS, Study, Tolerance

ATTACKS = ["attacker_accuracy", "spelling_attacker_accuracy", "retrained_attacker_accuracy"]
ZERO_SHOT = "zero_shot_attacker_accuracy"
ADVERSARY = ["accuracy", "false_alarms", "calibration_error"]
BY_CUE = ["known_cue_accuracy", "missed_cue_accuracy"]
UTILITIES = "content_kept words_kept cosine utility entailed awkward changed"
SHARES = """
    hard_attacker_accuracy unflagged_attacker_accuracy self_passed_attacker_accuracy flagged
    harmless_flagged harmless_changed placeholder_rate hidden hidden_or_flagged hidden_and_unflagged
    profile_accuracy profile_job_accuracy profile_age_accuracy profile_place_accuracy
"""

STUDY = Study(
    "grasp",
    "Hiding what a text implies about its author",
    "02_grasp_anonymization",
    "privlab.studies.grasp.settings",
    defaults={
        **TEXTS,
        "attributes": "",
        "max_words": 30,
        "teacher_knows": 0.5,
        "teacher_model": "",
        "teacher_url": "",
        "adversary_learns": "auto",
        "privacy_weight": 0.7,
        "extras": False,
    },
    paper_data="synthpai",
    verdict_data="synthpai",
    methods={
        "grasp": (),
        "masking": (),
        "azure": (),
        "paraphrase": (),
        "dpo": ("grasp",),
        "random_words": ("grasp",),
    },
    takes=("method",),
    headline=(
        "original attacker_accuracy",
        "sft attacker_accuracy",
        "grasp attacker_accuracy",
        "grasp content_kept",
    ),
    key_figures=("frontier", "room"),
    minutes={"smoke": 1, "laptop": 12},
    tolerances={
        **dict.fromkeys([*ATTACKS, ZERO_SHOT, *ADVERSARY, "overall"], Tolerance(0.06)),
        **dict.fromkeys(UTILITIES.split(), Tolerance(0.04)),
        **dict.fromkeys([*BY_CUE, *SHARES.split()], REPLIES),
        "fluency_ratio": Tolerance(0.05, 0.1),
    },
    colours={
        "original": spec.INK,
        "grasp": spec.BLUE,
        "grasp@no_guards": spec.SKY,
        "grasp@no_utility": spec.ORANGE,
        "grasp@privacy_only": spec.RED,
        "teacher": spec.GREEN,
        "sft": spec.PINK,
        "dpo": spec.ORANGE,
        "masking": "#7a5195",
        "azure": "#003f5c",
        "paraphrase": "#8c6d31",
    },
)
