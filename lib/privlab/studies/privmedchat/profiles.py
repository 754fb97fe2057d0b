"""How much each profile does."""

from dataclasses import dataclass, replace

from privlab.privmedchat import forms, pairs
from privlab.privmedchat.dp_sgd import StageConfig
from privlab.privmedchat.dpo import DPOConfig
from privlab.studies.privmedchat.datasets import MAX_ROWS, Counts
from privlab.studies.privmedchat.twins import TwinConfig


@dataclass(frozen=True, kw_only=True)
class FormConfig(forms.RLHFConfig):
    public: forms.RLHFConfig  # in place of the fields above, for PPO on public prompts
    noiseless_ppo: StageConfig
    hacking: StageConfig
    control: StageConfig  # more SFT, in place of the reward model and PPO
    dpo: StageConfig  # or DPO in their place


@dataclass(frozen=True)
class Sizes:
    """Chosen on seeds 1, 2, 101 and 102, which no reference uses.

    The exception is the learning rate of the hacking run, an illustration that enters no claim.
    """

    model: str = "distilbert/distilgpt2"
    non_expert: str = pairs.NON_EXPERT  # with none, the untuned model
    rank: int = 8
    lora_within: str = ""  # the adapter goes on the layers whose names hold this
    prompt_tokens: int = 48
    answer_tokens: int = 28
    counts: Counts = Counts(generated=6000, test=240, audited=520, canaries=25, public=640)
    form: str = "light"
    sft: StageConfig = forms.SFT
    # It reads as many records as `dp_sft` and the control of the paper's form do together.
    ordinary_sft: StageConfig = StageConfig(batch_size=32, steps=272, lr=4e-3)
    light: FormConfig = FormConfig(
        **vars(forms.LIGHT),
        public=forms.FORMS["light"]["public"],
        noiseless_ppo=StageConfig(batch_size=8, steps=24, lr=25),
        hacking=StageConfig(batch_size=8, steps=16, lr=60),
        control=StageConfig(batch_size=112, steps=48, lr=20),
        dpo=StageConfig(batch_size=64, steps=48, lr=15),
    )
    lora: FormConfig = FormConfig(
        **vars(forms.LORA),
        public=forms.FORMS["lora"]["public"],
        noiseless_ppo=StageConfig(batch_size=16, steps=16, lr=1e-3),
        hacking=StageConfig(batch_size=8, steps=8, lr=2e-2),
        control=StageConfig(batch_size=96, steps=48, lr=4e-3),
        dpo=StageConfig(batch_size=64, steps=32, lr=4e-3),
    )
    dpo_loss: DPOConfig = DPOConfig()
    twins: TwinConfig = TwinConfig()
    small_audit: int = 120  # audited records, of which half are in the small training set
    overfit: StageConfig = StageConfig(batch_size=8, steps=160, lr=4e-3)
    private_overfit: StageConfig = StageConfig(batch_size=20, steps=64, lr=2e-3)
    easy_pairs: int = 96  # test records that get the non-expert's answer
    watched: int = 48  # test records that the explorer shows
    judged: int = 96
    newcomers: int = 6
    sweep: tuple[float, ...] = (1, 3, 5, 7)


def _tiny(form: FormConfig, stage: StageConfig, reward: StageConfig) -> FormConfig:
    few = {"reward": reward, "ppo": stage, "non_expert_records": 24, "drafts": min(form.drafts, 2)}
    rest = dict.fromkeys(["noiseless_ppo", "hacking", "control", "dpo"], stage)
    changes: dict = few | rest | {"public": replace(form.public, **few)}  # type: ignore[arg-type]
    return replace(form, **changes)


LAPTOP = Sizes()
# The invented answers are short and alike, so fewer records do, and a lesson has less time.
LESSON = replace(
    LAPTOP,
    twins=TwinConfig(
        records=650, batch_size=8, private_batch_size=56, private_lr=1e-2, audited=400
    ),
    easy_pairs=64,
    judged=48,
    newcomers=4,
)
_SGD = StageConfig(batch_size=4, steps=4, lr=3, noise=0.48)
_ADAM = StageConfig(batch_size=3, steps=4, lr=2e-3, noise=0.55)
_PAPER = forms.RLHFConfig(
    reward=StageConfig(batch_size=64, steps=250, lr=5e-5),
    ppo=StageConfig(batch_size=16, steps=320, lr=5e-6),
    ppo_loss=replace(forms.LORA.ppo_loss, rollouts=1),
    non_expert_records=MAX_ROWS,
    drafts=0,
)
_PAPER_SFT = StageConfig(batch_size=16, steps=1000, lr=2e-5)
PROFILES = {
    "smoke": replace(
        LAPTOP,
        model="",
        non_expert="",
        rank=4,
        counts=Counts(generated=300, test=16, audited=40, canaries=3, public=96),
        sft=StageConfig(batch_size=24, steps=12, lr=2e-2, noise=0.55),
        ordinary_sft=StageConfig(batch_size=8, steps=12, lr=2e-2),
        light=_tiny(LAPTOP.light, _SGD, StageConfig(batch_size=32, steps=6, lr=0.1, noise=1.2)),
        lora=_tiny(LAPTOP.lora, _ADAM, _ADAM),
        twins=TwinConfig(records=24, epochs=2, batch_size=8, private_batch_size=16, audited=32),
        small_audit=16,
        overfit=StageConfig(batch_size=6, steps=20, lr=2e-2),
        private_overfit=StageConfig(batch_size=6, steps=10, lr=1e-2),
        watched=4,
        judged=4,
        newcomers=2,
        sweep=(1, 7),
    ),
    "laptop": LAPTOP,
    "paper": replace(
        LAPTOP,
        model="meta-llama/Meta-Llama-3-8B-Instruct",
        non_expert="",
        rank=16,
        lora_within="attn",
        prompt_tokens=768,
        answer_tokens=256,
        counts=Counts(generated=6000, test=500, audited=1000, canaries=25, public=640),
        form="lora",
        sft=_PAPER_SFT,
        ordinary_sft=_PAPER_SFT,
        lora=FormConfig(
            **vars(_PAPER),
            public=_PAPER,
            noiseless_ppo=_PAPER.ppo,
            hacking=StageConfig(batch_size=16, steps=80, lr=1e-4),
            control=_PAPER_SFT,
            dpo=_PAPER.reward,
        ),
        twins=TwinConfig(epochs=3, lr=1e-4, private_batch_size=16, private_lr=1e-4),
        overfit=StageConfig(batch_size=16, steps=110, lr=1e-4),
        private_overfit=StageConfig(batch_size=16, steps=110, lr=1e-4),
        easy_pairs=500,
        watched=200,
        judged=200,
    ),
}
