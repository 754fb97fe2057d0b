"""The study's parameters, times, tolerances and colours."""

from privlab.suite.spec import (
    BLUE,
    EVERY,
    FILE,
    GREEN,
    MEAN,
    ORANGE,
    PINK,
    RED,
    SHARE,
    SKY,
    Study,
    Tolerance,
)

OWN_TABLE = dict.fromkeys(["types", "target", "desired", "frozen", "drop"], "")
STUDY = Study(
    "counterfactuals",
    "Counterfactual explanations",
    "05_counterfactual_explanations",
    "privlab.studies.counterfactuals.settings",
    defaults={**EVERY, **FILE, "k": 4, **OWN_TABLE},
    chaotic=("gan",),
    key_figures=("definition", "boundary"),
    minutes={"smoke": 1, "laptop": 4, "paper": 10},
    tolerances={
        **dict.fromkeys(["violations", "violations_constrained"], Tolerance(0)),
        **dict.fromkeys(["accuracy", "flip_rate", "causal_change"], Tolerance(0.01)),
        **dict.fromkeys(["usable", "usable_constrained", "coverage", "impossible"], SHARE),
        **dict.fromkeys(["category_distance", "diversity", "zero_slope", "boundary_f1"], SHARE),
        **dict.fromkeys(["survives_retraining", "survives_noise", "convinces_network"], SHARE),
        **dict.fromkeys(["classifier_fooled", "independent_agreement", "optimal", "solved"], SHARE),
        **dict.fromkeys(["features_changed", "numeric_distance", "distance", "cost"], MEAN),
        **dict.fromkeys(["numeric_diversity", "distance_to_data"], MEAN),
        **dict.fromkeys(["pixels_changed", "optimality_gap"], MEAN),
    },
    colours={
        "search": BLUE,
        "dice": RED,
        "dice_published": ORANGE,
        "wachter": PINK,
        "spheres": SKY,
        "nearest": GREEN,
        "no_diversity": "#7a5195",
        "random_init": "#8c6d31",
        "vae": "#006d5b",
        "gan": "#9aa61f",
        "lime": "#3f8f29",
        "lime@one_hot": "#003f5c",
    },
)
