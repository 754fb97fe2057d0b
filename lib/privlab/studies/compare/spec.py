"""The study's parameters, times, tolerances and colours."""

import math

from privlab.suite.spec import BLUE, EVERY, GREEN, INK, MODEL, SKY, Study, Tolerance

STUDY = Study(
    "compare",
    "Every defence against every attack",
    "06_defences_compared",
    "privlab.studies.compare.settings",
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
    colours={
        "undefended": INK,
        "scrubbing": GREEN,
        "grasp": BLUE,
        "early_stopping": "#7a5195",
        "dp": SKY,
        "patch": BLUE,
        "cipo": BLUE,
        "patch_dp": "#8c6d31",
    },
)
