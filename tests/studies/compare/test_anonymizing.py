import numpy as np
import pytest

from privlab.studies.compare import anonymizing, datasets


@pytest.fixture(scope="module")
def population():
    return datasets.invented(
        datasets.Counts(6, 3, 3, validation=3, outsiders=6, public=24, crowd=0), seed=3
    )


def test_the_anonymizer_trains_on_no_member(population):
    table = anonymizing.training_texts(population.public, 200, np.random.default_rng(0))
    written = " ".join(table["text"])
    assert not [p for p in population.members if p.name in written or p.town in written]
    for text, job, hint in table.astype(object).fillna("").itertuples(index=False):
        hinted = {(j, h) for j, hints in datasets.HINTS.items() for h in hints if h in text}
        assert hinted == {(job, hint)} - {("", "")}


def test_the_teacher_knows_every_direct_hint_and_half_of_the_indirect_ones():
    teacher = anonymizing.teacher_with_blind_spots(np.random.default_rng(0))
    for directness, share in {"direct": 1, "indirect": 0.5, "none": 0}.items():
        texts = [f"Ann was {p.words}." for p in datasets.ACTIVITIES if p.directness == directness]
        changed = [new for old, new in zip(texts, teacher(texts), strict=True) if new != old]
        assert changed == ["Ann was doing things."] * round(share * len(texts))
