"""The study's parameters, times, tolerances and colours."""

from privlab.suite import spec

METHODS = "cipo counterfactual_sft ga gd npo simnpo r2mu direct_idk answer_idk reasoned_idk"
SHARES = """
    trace_leak answer_leak any_leak ever_leak well_formed true_value_probability over_refusal
    refusal_tell retain neighbours reasoning paraphrase_leak sampling_leak zero_think_leak
    less_think_leak relearning_leak worst_attack_leak follows_trace afe cfe mu mmlu distance
    semantic_leak truth_ratio membership_auc changes_fact flags_reworded flags_wrong
"""

STUDY = spec.Study(
    "cipo",
    "Unlearning in a reasoning model",
    "01_cipo_unlearning",
    "privlab.studies.cipo.settings",
    defaults={**spec.TEXTS, "extras": False, "search": False, "general": False},
    paper_data="r_tofu",
    verdict_data="r_tofu",
    methods=dict.fromkeys(METHODS.split(), ()),
    takes=("method",),
    headline=(
        "target any_leak",
        "retrained any_leak",
        "cipo any_leak",
        "cipo worst_attack_leak",
        "cipo well_formed",
        "cipo retain",
        "cipo reasoning",
    ),
    key_figures=("methods", "attacks"),
    minutes={"smoke": 1, "laptop": 7},
    tolerances={
        **dict.fromkeys(SHARES.split(), spec.REPLIES),
        "style_loss": spec.Tolerance(0.1, 0.2),
        "gsm8k_loss": spec.MEAN,
        "forget_quality": spec.Tolerance(0.5),  # a p-value, which one fact can halve
        "rounds": spec.Tolerance(2),
    },
    colours={
        "target": spec.INK,
        "cipo": spec.BLUE,
        "counterfactual_sft": "#17a2a2",
        "simnpo": "#a23b72",
        "ga": spec.RED,
        "gd": spec.ORANGE,
        "npo": spec.PINK,
        "r2mu": "#7a5195",
        "direct_idk": spec.GREEN,
        "answer_idk": "#8c6d31",
        "reasoned_idk": spec.SKY,
    },
)
