"""The study's parameters, times, tolerances and colours."""

from privlab.suite.spec import (
    BLUE,
    GREEN,
    INK,
    ORANGE,
    PINK,
    RED,
    REPLIES,
    SHARE,
    SKY,
    TEXTS,
    Study,
    Tolerance,
)

STUDY = Study(
    "patch",
    "Patching the circuits that leak PII",
    "03_patch_circuits",
    "privlab.studies.patch.settings",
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
    colours={
        "undefended": INK,
        "patch": BLUE,
        "patch_guarded": BLUE,
        "patch_official": ORANGE,
        "patch_as_written": RED,
        "patch_dp": "#8c6d31",
        "dp": SKY,
        "scrubbing": GREEN,
        "apneap": PINK,
        "early_stopping": "#7a5195",
    },
)
