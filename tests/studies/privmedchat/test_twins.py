import numpy as np
import pytest

from privlab.privmedchat.records import Exchange
from privlab.studies.privmedchat import clinic, datasets, profiles, twins, vocabulary


@pytest.mark.parametrize("name", [clinic.NAME, "a file"])
def test_the_coins_decide_membership_and_canaries_have_their_copies(name):
    corpus = datasets.load("builtin", profiles.LAPTOP.counts, 0)
    corpus = datasets.Corpus(**vars(corpus) | {"name": name})
    cohort = twins.cohort(corpus, twins.TwinConfig(), 0)
    train = set(cohort.train)
    assert [record in train for record in cohort.audited] == cohort.included
    assert 250 < sum(cohort.included) < 350
    assert not train & {(exchange,) for exchange in cohort.test}
    planted = [cohort.train.count(clinic.canary_record(it)) for it in cohort.copies]
    assert planted == list(cohort.copies.values())
    assert np.bincount(planted)[[0, 1, 4, 16]].tolist() == [25, 13, 8, 4]


@pytest.mark.parametrize("records", [30, 909, 1109])
def test_both_twins_read_the_records_equally_often(records):
    for stage in (twins.TwinConfig().ordinary(records), twins.TwinConfig().private(records)):
        assert stage.batch_size * stage.steps / records == pytest.approx(4, abs=0.3)


def test_an_answer_is_as_rare_as_its_rarest_condition():
    train = [(Exchange("", said),) for said in ("Gout.", "Gout, gout.", "Asthma and gout.")]
    asked = ["Gout.", "Gout or asthma.", "Eczema.", "Rest."]
    np.testing.assert_equal(
        twins.frequencies(train, asked, vocabulary.public()), [3, 1, np.nan, np.nan]
    )
