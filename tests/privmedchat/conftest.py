from types import SimpleNamespace

import numpy as np
import pytest
import torch

from privlab import lm
from privlab.lm import encoders
from privlab.privmedchat import pairs, ppo, reward, steering
from privlab.privmedchat.policy import Chatbot
from privlab.studies.privmedchat import clinic, settings


@pytest.fixture(scope="module", params=["light", "lora"])
def setup(request):
    """A tiny pipeline in either form, with random weights so that no gradient is zero."""
    rng = np.random.default_rng(0)
    llm = lm.tiny(settings.public_texts(), 0)
    llm.centre_output()
    llm.add_lora(4)
    bot = Chatbot(llm, max_prompt_tokens=48, max_new_tokens=24)
    base = {name: torch.randn_like(w) / 20 for name, w in bot.llm.weights().items()}
    singles = clinic.consultations(30, rng)
    records = [*singles[:5], sum(singles[5:12], ()), sum(singles[12:14], ())]  # two are long
    public = pairs.public_prompts(12, rng)
    drafts = [record[0].doctor for record in singles[18:]]
    embed = pairs.Embedder(encoders.untrained(settings.public_texts(), 0)[0])
    light = request.param == "light"
    form = reward.Bilinear(embed) if light else reward.LoRAReward(bot, base)
    weights = form.initial(public, drafts)
    weights[reward.HEAD] = 5 * torch.randn_like(weights[reward.HEAD])
    scores = reward.RewardModel(form, weights).raw_scores(public, drafts)
    weights[reward.SCALE] = torch.stack([scores.mean(), scores.std()])
    return SimpleNamespace(
        public=public,
        bot=bot,
        base=base,
        records=records,
        embed=embed,
        drafts=drafts,
        pairs=pairs.candidates(bot, records, {}, drafts, 3, 0),
        reward=reward.RewardModel(form, weights),
        start=steering.attach(bot, base, public, drafts, embed) if light else base,
        config=ppo.PPOConfig(rollouts=3),
    )
