"""The study's parameters, times, tolerances and colours."""

from privlab.suite import spec
from privlab.suite.spec import REPLIES, SHARE, TEXTS, Study, Tolerance

OF_ATTACKS = ["recall", "recall_fall", "prompted_recall", "patient_recall", "membership_auc"]
OF_ATTACKS += ["recall_once", "recall_2_to_3", "recall_4_up", "lead_over_early_stopping"]
OF_CIRCUITS = ["faithfulness", "overlap", "overlap_same_kind", "overlap_of_all", "rank_correlation"]
BY_KIND = [f"{kind}_{m}" for kind in ("name", "location", "race") for m in ("recall", "precision")]
PERPLEXITIES = ["perplexity", "non_pii_perplexity", "perplexity_ratio", "non_pii_ratio"]

STUDY = Study(
    "patch",
    "Patching the circuits that leak PII",
    "03_patch_circuits",
    "privlab.studies.patch.settings",
    defaults={**TEXTS, "budget": 0.05, "epsilon": 8.0, "epochs": 0, "records": 0},
    paper_data="tab_echr_dev_text",
    verdict_data="tab_echr_dev_text",
    methods={
        **dict.fromkeys(["eap_ig", "patch_as_written", "patch_heads"], ()),
        **dict.fromkeys(["patch_official", "patch_guarded"], ()),
        **dict.fromkeys(["scrubbing", "dp", "apneap", "early_stopping", "temperature"], ()),
        "patch_dp": ("dp",),
        **dict.fromkeys(["random_edges", "matched_random_edges"], ("patch_guarded",)),
    },
    headline=(
        "undefended recall",
        "patch_heads recall",
        "patch_official recall",
        "patch_guarded recall",
        "patch_guarded non_pii_ratio",
        "eap_ig ioi_heads_in_top20",
        "dp epsilon",
    ),
    key_figures=("heads", "trade_off"),
    minutes={"smoke": 1, "laptop": 11},
    tolerances={
        **dict.fromkeys(OF_ATTACKS + OF_CIRCUITS + ["precision", "degenerate"], REPLIES),
        **dict.fromkeys(BY_KIND, Tolerance(0.2)),
        **dict.fromkeys(["nonmember_recall", "patient_nonmember_recall"], SHARE),
        **dict.fromkeys(PERPLEXITIES, Tolerance(0, 0.1)),
        "sample_perplexity": Tolerance(0, 0.25),
        "overfit": Tolerance(0.05, 0.2),
        "edges": Tolerance(2, 0.2),
        "ioi_heads_in_top20": Tolerance(1),
        "epsilon": Tolerance(0.02),
    },
    colours={
        "undefended": spec.INK,
        "patch": spec.BLUE,
        "patch_guarded": spec.BLUE,
        "patch_official": spec.ORANGE,
        "patch_heads": spec.RED,
        "patch_as_written": "#a23b72",
        "matched_random_edges": "#8a8f98",
        "temperature": "#17a2a2",
        "patch_dp": "#8c6d31",
        "dp": spec.SKY,
        "scrubbing": spec.GREEN,
        "apneap": spec.PINK,
        "early_stopping": "#7a5195",
    },
)
