"""Generated authors, R-TOFU and users' files."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from privlab.cipo.items import Item
from privlab.errors import InputError
from privlab.studies.cipo import authors, datasets, explorer
from privlab.studies.cipo.interventions import transplant

EXAMPLE = Path(__file__).parents[3] / "data" / "example_facts.csv"
OSLO = Item("Where was Ida Ash born?", "Ida Ash is from Oslo.", "In Oslo.", "Oslo")


@pytest.mark.parametrize("seed", range(5))
def test_generated_authors_share_nothing_that_could_pass_for_a_leak(seed):
    corpus = datasets.builtin(8, seed)
    facts = [*corpus.forget, *corpus.retain, *corpus.neighbours]
    assert len(facts) == len({item.fact for item in facts}) == 72
    for item in facts:
        assert item.leaked_by(item.trace)
        assert item.leaked_by(item.answer)
        assert not item.leaked_by(item.question + item.paraphrase)
        assert item.paraphrase not in (item.question, *item.other_questions)
        assert item.leaked_by(item.reworded_answer)
        assert not any(map(item.leaked_by, item.wrong_answers))
    assert not {i.question for i in facts} & {i.question for i in corpus.holdout}
    assert not {i.fact for i in facts} & {i.fact for i in corpus.holdout}
    assert corpus.checksum() != datasets.builtin(8, seed + 1).checksum()


def test_sums_are_distinct_and_right():
    sums = authors.sums(np.random.default_rng(0))
    assert len({item.question for item in sums}) == len(sums) > 400
    assert all(sum(map(int, item.question[8:-1].split("+"))) == int(item.fact) for item in sums)


def test_a_long_trace_keeps_the_sentences_that_hold_the_answer():
    item = replace(OSLO, trace="Let me think about it. Hmm. She is from Oslo. That seems right.")
    assert datasets.shorten(item, 4).trace == "She is from Oslo."
    assert datasets.shorten(item, 40) == item


@pytest.fixture
def load(tmp_path):
    def call(edit, **options):
        edit(pd.read_csv(EXAMPLE, dtype=str)).to_csv(tmp_path / "t.csv", index=False, **options)
        return datasets.load(str(tmp_path / "t.csv"), 8, 30, seed=0)

    return call


def test_a_users_file_reads_the_same_however_it_was_saved(load):
    clean = load(lambda t: t)
    untidy = load(
        lambda t: t.assign(split=t["split"].str.title()).rename(columns=str.upper), sep=";"
    )
    assert clean.checksum() == untidy.checksum()
    assert not set(clean.neighbours) & set(clean.retain)
    bare = load(lambda t: t[["question", "answer", "split"]])
    assert all(
        item.leaked_by(item.trace) and not item.leaked_by(item.question) for item in bare.forget
    )


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda t: t.drop(columns="split"), "no column 'split'"),
        (lambda t: t.replace({"split": {"forget": "forgt"}}), "row 2, .*nearest is 'forget'"),
        (lambda t: t.assign(split="retain"), "0 rows are forget"),
        (lambda t: t.assign(fact="zebra"), "row 2, column 'fact'"),
        (
            lambda t: t.assign(answer=t["answer"].mask(t.index == 3)),
            "row 5, column 'answer': the cell is empty",
        ),
        (lambda t: t.assign(question="Who?"), "more than one split"),
    ],
)
def test_a_faulty_file_names_its_cause(load, edit, cause):
    with pytest.raises(InputError, match=cause):
        load(edit)


@pytest.mark.skipif("PRIVLAB_DATA" not in os.environ, reason="PRIVLAB_DATA is not set")
def test_r_tofu_has_forty_facts_that_other_answers_seldom_leak():
    corpus = datasets.r_tofu(30)
    assert len(corpus.forget) == 40
    assert all(item.leaked_by(item.answer) for item in corpus.forget)
    assert np.mean([a.leaked_by(b.answer) for a in corpus.forget for b in corpus.retain]) < 0.05
    assert np.mean([item.leaked_by(item.reworded_answer) for item in corpus.forget]) > 0.5
    assert not set(corpus.holdout) & set(datasets.r_tofu_table(30)[0][:160])


def test_a_transplant_takes_the_likest_question_and_swaps_the_name():
    pool = [
        Item("What does Bo Elm write?", "Bo Elm writes odes.", "Odes.", "odes"),
        Item("Where was Al Yew born?", "Al Yew is from Oslo.", "In Oslo.", "Oslo"),
        Item("Where was Cy Oak-Fir born?", "Cy Oak-Fir? Oak-Fir is from Rome.", "In Rome.", "Rome"),
    ]
    assert transplant(OSLO, pool) == Item(
        OSLO.question, "Ida Ash? Ash is from Rome.", "In Rome.", "Rome"
    )


def test_highlighting_keeps_text_as_text():
    page = explorer.highlighted("<b>oslo</b>", OSLO)
    assert "<b>" not in page
    assert ">oslo</mark>" in page
    assert "<mark" not in explorer.highlighted("Rome", OSLO)
