import numpy as np
import pytest

from privlab import lm
from privlab.data.pii import texts_of
from privlab.dp import fine_tuning, training
from privlab.dp.accounting import Stage
from privlab.lm import FineTuneConfig, pii_loss
from privlab.studies.compare import datasets
from privlab.studies.compare.training import with_early_stop

pytestmark = pytest.mark.slow  # they train a model


def test_early_stopping_keeps_the_checkpoint_before_the_first_rise(town):
    train, validation = map(datasets.records, (town.population.members, town.population.validation))
    config, epochs = FineTuneConfig(epochs=16, batch_size=8, lr=1e-2), range(2, 17, 2)
    _, early, share = with_early_stop(town.llm, town.base, train, validation, config, 0)

    def loss(weights):
        with town.llm.using(weights):
            return pii_loss.held_out(town.llm, validation)["loss"].sum()

    every = lm.fine_tune(town.llm, town.base, texts_of(train), config, 0, epochs)
    losses = [loss(every[each]) for each in epochs]
    last = np.flatnonzero(np.diff(losses) >= 0)[0]
    assert share == (last + 1) / 8
    assert loss(early) == pytest.approx(losses[last])


def test_dp_clips_a_persons_records_together(town, monkeypatch):
    """Clipped one by one, five records could move the sum five times as far."""
    seen = {}

    def measure(network, optimiser, loss, units, *_, **__):
        seen["units"], seen["owners"] = units, loss([0, 2]).owners
        without, among = (training.clipped_sum(network, loss, b, 1e-3) for b in ([0, 1], [0, 1, 2]))
        seen["influence"] = float((among - without).norm())

    monkeypatch.setattr(training, "train", measure)
    units = [texts_of(datasets.records([person])) for person in town.population.members]
    units[0] = units[0][:2]
    fine_tuning.dp_fine_tune(town.llm, town.base, units, Stage(1, 0.5, 1), lr=0.1, rank=2, seed=0)
    assert seen["units"] == len(town.population.members)
    assert seen["owners"] == [0] * 2 + [2] * 5
    assert seen["influence"] == pytest.approx(1e-3, rel=0.01)
