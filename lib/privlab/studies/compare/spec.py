"""The study's parameters, times, tolerances and colours."""

import math

from privlab.suite.spec import (
    BLUE,
    CHOICES,
    EVERY,
    GREEN,
    INK,
    MODEL,
    ORANGE,
    RED,
    SKY,
    Study,
    Tolerance,
)

STUDY = Study(
    "compare",
    "Every defence against every attack",
    "06_defences_compared",
    "privlab.studies.compare.settings",
    defaults={**EVERY, **MODEL, **CHOICES, "epsilon": 8.0},
    methods=dict.fromkeys(
        [
            *("scrubbing", "grasp", "early_stopping", "dp", "scrubbing_dp"),
            *("patch_guarded", "cipo_no_trace", "loss_matching", "self_distillation"),
        ],
        (),
    ),
    takes=("method", "attack"),
    headline=(
        "undefended prompted_extraction",
        "retrained prompted_extraction",
        "dp membership_auc",
        "dp epsilon",
        "dp population_accuracy",
        "patch_guarded membership_auc",
        "cipo_no_trace membership_auc",
        "loss_matching prompted_extraction",
        "self_distillation membership_auc",
        "self_distillation facts_kept",
    ),
    key_figures=("grid", "frontier"),
    minutes={"smoke": 1, "laptop": 14},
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
                "strongest_auc",
                "population_accuracy",
            ],
            Tolerance(0.17),
        ),
        **dict.fromkeys(["perplexity", "non_pii_perplexity"], Tolerance(0, 0.1)),
        "epsilon": Tolerance(0.02),
        "seconds": Tolerance(math.inf),  # it depends on the machine
    },
    colours={
        "undefended": INK,
        "scrubbing": GREEN,
        "grasp": BLUE,
        "early_stopping": "#7a5195",
        "dp": SKY,
        "patch_guarded": BLUE,
        "scrubbing_dp": "#006d5b",
        "cipo_no_trace": ORANGE,
        "loss_matching": "#b5179e",
        "self_distillation": RED,
    },
)
