from types import SimpleNamespace

import pytest

from privlab import lm
from privlab.patch.lesson import corpus, tuning
from privlab.patch.lesson.corpus import Counts


@pytest.fixture(scope="package")
def leaky():
    """A tiny model that knows a small court by heart."""
    data = corpus.invented(Counts(12, 12, 18, 12), seed=3)
    llm = lm.tiny([record.text for record in data.train + data.validation + data.test], seed=3)
    tuning.prepare(llm)
    base = llm.weights()
    kept = tuning.fine_tune(llm, base, data.train, tuning.Recipe(50, 16, 1e-2), 3, stops=[1])
    return SimpleNamespace(corpus=data, llm=llm, base=base, early=kept[1], tuned=kept[50])
