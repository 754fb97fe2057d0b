from string import ascii_letters

import numpy as np
import pytest

from privlab import lm
from privlab.grasp import SFTConfig, examples
from privlab.grasp.comments import Comment
from privlab.grasp.roles import MARKS, NONE, Roles
from privlab.grasp.sft import train_sft
from privlab.grasp.teacher import Cue, Teacher

JOBS = {"cows": "farmer", "sheep": "farmer", "essays": "teacher", "exams": "teacher"}
FRAMES = ["I like {} a lot", "we saw {} at noon", "so many {} here today", "they had {} again"]


@pytest.fixture(scope="session")
def comments():
    return [
        Comment(frame.format(word), word, {"job": JOBS[word]}, {"job": word})
        if word in JOBS
        else Comment(frame.format(word), word)
        for frame in FRAMES
        for word in [*JOBS, "books", "hats"]
    ]


@pytest.fixture(scope="session")
def teacher():
    """It misses the sheep and the exams."""
    return Teacher([Cue(word, "things", "job", JOBS[word], 1.0) for word in ("cows", "essays")])


@pytest.fixture(scope="session")
def make_llm(comments):
    def make(architecture="gpt2", **config):
        spoken = " ".join(["a", "job", "things", *JOBS.values(), NONE, *MARKS, *ascii_letters])
        return lm.tiny([spoken, *(comment.text for comment in comments)], 0, architecture, **config)

    return make


@pytest.fixture(scope="session")
def make_roles(make_llm):
    def make(architecture="gpt2"):
        llm = make_llm(architecture)
        llm.add_lora(8)
        return Roles.of(llm, {"job": ["farmer", "teacher"]})

    return make


@pytest.fixture(scope="session")
def taught(make_roles, comments, teacher):
    """A tiny model, and its weights after SFT."""
    roles, rng = make_roles(), np.random.default_rng(0)
    generalizer = Teacher([Cue(word, "things") for word in [*JOBS, "books", "hats"]])
    many = examples.partly_cleaned(comments * 50, 1200, generalizer, rng)
    made = examples.sft_examples(many, teacher([c.text for c in many]), generalizer, rng)
    config = SFTConfig(steps=150, batch_size=12, lr=8e-3)
    return roles, train_sft(roles, roles.llm.weights(), made, config, 0)[0]
