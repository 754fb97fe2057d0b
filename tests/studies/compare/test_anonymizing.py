import numpy as np

from privlab.studies.compare import anonymizing, datasets


def test_the_anonymizer_practises_on_no_member(town):
    texts = anonymizing.practice_texts(town.population.public, 200, np.random.default_rng(0))
    written = " ".join(comment.text for comment in texts)
    assert not [p for p in town.population.members if p.name in written or p.town in written]
    for comment in texts:
        hinted = {job for job, hints in datasets.HINTS.items() for h in hints if h in comment.text}
        assert hinted == set(comment.labels.values())
