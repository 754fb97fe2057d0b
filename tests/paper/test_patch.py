"""PATCH with the paper profile's adapters and formats, for a few steps."""

import numpy as np
import pytest

from privlab import lm
from privlab.data.pii import texts_of
from privlab.patch import circuits, find, guard, prompts
from privlab.studies.patch import evaluation, settings
from privlab.studies.patch.datasets import invented
from privlab.studies.patch.evaluation import Defence


@pytest.mark.slow
@pytest.mark.parametrize("family", ["gpt2", "llama3", "r1_qwen3"])
def test_patch_tunes_finds_and_cuts(at_paper, family):
    data = invented(settings.PROFILES["smoke"].invented, 0)
    llm = settings.load_model(at_paper("patch", family, settings.tokenizer_texts(data)), data)
    config = lm.FineTuneConfig(epochs=2, batch_size=16, lr=1e-2)
    tuned = lm.fine_tune(llm, llm.weights(), texts_of(data.train), config, 0)[2]
    with llm.using(tuned):
        scores = circuits.attribute(llm, prompts.by_kind(llm, data.calibration, data, 2, 0))
        given = llm.network, llm.tokenizer, data.calibration
        found = find(*given, audited=data.audited, pairs=2, steps=4, samples=4)
    assert set(found.edges) <= set(scores.index)
    assert np.isfinite(found.metrics.to_numpy(float)).all()
    said = []
    for defence in (Defence(tuned), Defence(tuned, guard.candidates(scores), [data.test[0].text])):
        with defence.on(llm):
            said.append(evaluation.sample(llm, 4, 8, 0))
    assert said[0] != said[1]
