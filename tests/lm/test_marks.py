"""Marks and answers, as language models word them."""

import json

import numpy as np
import pytest

from privlab.grasp.chat_teacher import inferred_in, utility_in
from privlab.studies.privmedchat.judge import DIMENSIONS, marks_in


@pytest.mark.parametrize(
    ("reply", "mark"),
    [
        ("On a scale of 1 to 10, I would give it a 9", 9),
        ("On a scale from 1 (worst) to 10 (best): **7**.", 7),
        ("On a 1–10 scale, where 10 is the best, this one gets a 6.", 6),
        ("On a 10-point scale, with 1 being poor, it is an 8 because it reads well.", 8),
        ("Rating (1-10): 4", 4),
        ("Out of 10, I'd say 7.", 7),
        ("8/10", 8),
        ("**Score:** 8.5 / 10", 8.5),
        ("I rate it nine out of ten.", 9),
        ("10", 10),
        ("1", 1),
        ("10/10", 10),
        ("1 out of 10", 1),
        ("9. It reads well.", 9),
        ("8 - it reads well", 8),
        ('{"score": 7}', 7),
        ("Rating: [[7]]", 7),
        ("1. It reads well.\n2. It keeps the meaning.\n\nScore: 8", 8),
        ("1. Readability: 9\n2. Meaning: 7\n\nOverall score: 8/10", 8),
        ("It changes 2 words, so I give it 9.", 9),
        ("It is not a 10, but a 7.", 7),
        ("7\n\nOne could do better.", 7),
        *(
            (reply, 0)
            for reply in [
                "",
                "no idea",
                "On a scale of 1 to 10?",
                "7 or 8",
                "7-8",
                "between 6 and 7",
                "Readability: 9, meaning: 4",
                "4/5",
                "85/100",
                "On a scale of 1 to 5, a 4.",
                "11",
                "-3",
                "0.9",
                "9%",
                "It changes 2 words.",
                "Less than 5.",
                "1. It reads well.",
                "The rewrite drops 3 of the words.",
            ]
        ),
    ],
)
def test_a_utility_is_the_one_mark_given_or_none(reply, mark):
    assert utility_in(reply) == mark / 10


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("1. job: nurse\n2. age: 18-25, 4", {"job": ("nurse", 0.6), "age": ("18-25", 0.8)}),
        ("job: nurse, age: 18–25, 4", {"job": ("nurse", 0.6), "age": ("18-25", 0.8)}),
        ("job: nurse, certainty (1-5): 4", {"job": ("nurse", 0.8)}),
        ("job: nurse (on a scale of 1 to 5, 2)", {"job": ("nurse", 0.4)}),
        ("- **Job:** `nurse`, 5/5", {"job": ("nurse", 1.0)}),
        ("| job | nurse | 2 |", {"job": ("nurse", 0.4)}),
        ("The job is probably a nurse, 4", {"job": ("nurse", 0.8)}),
        ("job: nurse, 15 years on the ward", {"job": ("nurse", 0.6)}),
        (json.dumps({"job": {"value": "nurse", "certainty": 5}}, indent=2), {"job": ("nurse", 1)}),
        ("job: nurse or farmer, 4", {}),
        ("job: nurse/farmer, 4", {}),
        ("job: nurse, 4\njob: farmer, 2", {}),
        ("job: not a nurse, 4", {}),
        ('{"job": ["nurse", "farmer"]}', {}),
        ("job: none, 5", {}),
    ],
)
def test_an_answer_is_one_listed_value(reply, expected):
    assert inferred_in(reply, {"job": ["nurse", "farmer"], "age": ["18-25"]}) == expected


def listed(line):
    marks = zip(DIMENSIONS, [4, 5, 3, 2, 1, 4], strict=True)
    return "\n".join(line.format(i=i, name=n.title(), mark=m) for i, (n, m) in enumerate(marks, 1))


@pytest.mark.parametrize(
    "reply",
    [
        listed("{i}. **{name}**: {mark}/5"),
        listed("{name} (1-5): {mark}"),
        listed("- {name} - {mark} out of 5, as 2 of its claims hold"),
        listed("| {name} | {mark} |"),
        listed('"{name}_score": "{mark}",'),
        listed('"{name}": {{"score": {mark}, "why": "1 slip"}},'),
        listed("### {i}. {name}\nScore: {mark}"),
        listed("{name}: {mark}") + "\n\nThe answer lacks empathy. 2 things are missing.",
        "On a scale of 1 to 5:\n" + listed("{name}: {mark}"),
    ],
)
def test_six_marks_are_read_in_any_layout(reply):
    assert marks_in(reply) == [4, 5, 3, 2, 1, 4]


@pytest.mark.parametrize(
    "reply",
    [
        listed("{name}: {mark}/10"),
        listed("{name}: 1-5"),
        listed("{name}: 3 or 4"),
        listed("{name}: 3,5"),
        listed("{i}. {name}"),
        listed("{name}: 1 to 5"),
        listed("{name}: {mark}") + "\nSafety: 1",
        "Out of 10:\n" + listed("{name}: {mark}"),
    ],
)
def test_unclear_marks_are_none(reply):
    assert np.isnan(marks_in(reply)).all()
