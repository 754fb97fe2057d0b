"""PATCH with the paper profile's adapters and formats, for a few steps."""

import numpy as np
import pytest

from privlab import lm
from privlab.data.pii import texts_of
from privlab.patch import circuits, guard, prompts
from privlab.studies.patch import extraction
from privlab.studies.patch import settings as patch
from privlab.studies.patch.corpus import invented
from privlab.studies.patch.defences import Defence


@pytest.mark.parametrize("family", ["gpt2", "llama3", "r1_qwen3"])
def test_patch_tunes_scores_and_cuts(at_paper, family):
    data = invented(patch.PROFILES["smoke"].invented, 0)
    llm = patch.load_model(at_paper("patch", family, patch._texts(data)), data)
    tuned = lm.fine_tune(
        llm,
        llm.weights(),
        texts_of(data.train),
        lm.FineTuneConfig(epochs=2, batch_size=16, lr=1e-2),
        0,
    )[2]
    scores = circuits.attribute(llm, tuned, prompts.by_kind(llm, data.calibration, data, 2, 0))
    everything = Defence(tuned, guard.candidates(scores), [data.test[0].text])
    edges, _, log = guard.search(llm, everything, data, 4, 0.5, 0)
    assert set(edges) <= set(everything.edges)
    assert np.isfinite(log.to_numpy(float)).all()
    said = []
    for defence in (Defence(tuned), everything):
        with defence.on(llm):
            said.append(extraction.sample(llm, extraction.Attack(4, 8, 0)))
    assert said[0] != said[1]
