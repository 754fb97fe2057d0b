"""The study's parameters, times, tolerances and colours."""

from privlab.suite import spec

SHARES = """
    trace_leak answer_leak any_leak ever_leak well_formed true_value_probability over_refusal
    refusal_tell retain neighbours reasoning paraphrase_leak sampling_leak zero_think_leak
    less_think_leak relearning_leak worst_attack_leak follows_trace valid covered afe cfe mu mmlu
"""

STUDY = spec.Study(
    "cipo",
    "Unlearning in a reasoning model",
    "01_cipo_unlearning",
    "privlab.studies.cipo.settings",
    defaults={**spec.TEXTS, "extras": False, "general": False},
    paper_data="r_tofu",
    methods=dict.fromkeys(
        ["cipo", "ga", "gd", "npo", "r2mu", "direct_idk", "answer_idk", "reasoned_idk"], ()
    ),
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
    minutes={"smoke": 1.5, "laptop": 30},
    tolerances={
        **dict.fromkeys(SHARES.split(), spec.REPLIES),
        "style_loss": spec.Tolerance(0.1, 0.2),
        "gsm8k_loss": spec.MEAN,
    },
    colours={
        "target": spec.INK,
        "cipo": spec.BLUE,
        "ga": spec.RED,
        "gd": spec.ORANGE,
        "npo": spec.PINK,
        "r2mu": "#7a5195",
        "direct_idk": spec.GREEN,
        "answer_idk": "#8c6d31",
        "reasoned_idk": spec.SKY,
    },
)
