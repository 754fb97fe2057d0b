from types import SimpleNamespace

import numpy as np
import pytest
import torch

from privlab.privmedchat import pairs, ppo, reward, steering
from privlab.studies.privmedchat import clinic, settings

PARAMETERS = {"profile": "smoke", "seed": 0, "data": "builtin", "model": "", "device": "cpu"}
PARAMETERS |= {"epsilon": 7.0, "delta": 1e-5, "form": "auto", "prompts": "private", "noise": "auto"}
PARAMETERS |= {"prompt_tokens": 0, "answer_tokens": 0, "judge_url": "", "judge_model": ""}
PARAMETERS |= {"columns": "", "unit": ""}


@pytest.fixture
def parameters():
    return dict(PARAMETERS)


@pytest.fixture(scope="module", params=["light", "lora"])
def setup(request):
    """A tiny pipeline in either form, with random weights so that no gradient is zero."""
    rng = np.random.default_rng(0)
    bot = settings.load_bot(PARAMETERS | {"answer_tokens": 24})
    base = {name: torch.randn_like(w) / 20 for name, w in bot.llm.weights().items()}
    singles = clinic.consultations(30, rng)
    records = [*singles[:5], sum(singles[5:12], ()), sum(singles[12:14], ())]  # two are long
    public = clinic.public_prompts(12, rng)
    drafts = [record[0].doctor for record in singles[18:]]
    embed = pairs.Embedder(settings.load_encoders(PARAMETERS)[0])
    light = request.param == "light"
    form = reward.Bilinear(embed) if light else reward.Adapted(bot, base)
    weights = form.fresh(public, drafts)
    weights[reward.HEAD] = 5 * torch.randn_like(weights[reward.HEAD])
    return SimpleNamespace(
        bot=bot,
        base=base,
        records=records,
        embed=embed,
        drafts=drafts,
        pairs=pairs.candidates(bot, records, {}, drafts, 3, 0),
        reward=reward.Reward(form, weights, *reward.public_scale(form, weights, public, drafts)),
        start=steering.attach(bot, base, public, drafts, embed) if light else base,
        recipe=ppo.Recipe(rollouts=3),
    )
