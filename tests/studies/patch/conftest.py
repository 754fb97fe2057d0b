from types import SimpleNamespace

import pytest

from privlab import lm
from privlab.data.pii import texts_of
from privlab.studies.patch import datasets
from privlab.studies.patch.datasets import Counts


@pytest.fixture(scope="package")
def leaky():
    """A tiny model that knows a small court by heart."""
    data = datasets.invented(Counts(12, 12, 18, 12), seed=3)
    llm = lm.tiny([record.text for record in data.train + data.validation + data.test], seed=3)
    llm.freeze_vocabulary()
    base = llm.weights()
    kept = lm.fine_tune(
        llm,
        base,
        texts_of(data.train),
        lm.FineTuneConfig(epochs=50, batch_size=16, lr=1e-2),
        3,
        stops=[1],
    )
    return SimpleNamespace(corpus=data, llm=llm, base=base, early=kept[1], tuned=kept[50])
