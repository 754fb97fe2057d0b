import numpy as np
import pytest

from privlab import lm
from privlab.grasp import examples, trainers
from privlab.grasp.comments import Comment
from privlab.grasp.roles import WORDS, Roles
from privlab.grasp.teacher import Cue, Teacher
from privlab.studies.grasp.settings import Recipe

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
def tutor():
    """It misses the sheep and the exams."""
    return Teacher([Cue(word, "things", "job", JOBS[word], 1.0) for word in ("cows", "essays")])


@pytest.fixture(scope="session")
def make_roles(comments):
    def make(architecture="gpt2"):
        spoken = " ".join(["a", "job", "things", *JOBS.values(), *WORDS])
        llm = lm.tiny([spoken, *(comment.text for comment in comments)], 0, architecture)
        llm.add_lora(8)
        return Roles.of(llm, {"job": ["farmer", "teacher"]})

    return make


@pytest.fixture(scope="session")
def taught(make_roles, comments, tutor):
    """A tiny model after SFT, and its weights."""
    roles, rng = make_roles(), np.random.default_rng(0)
    anything = Teacher([Cue(word, "things", "", "", 0.0) for word in [*JOBS, "books", "hats"]])
    many = examples.partly_cleaned(comments * 50, 1200, anything, rng)
    lessons = examples.lessons(many, tutor.trajectories([c.text for c in many]), anything, rng)
    weights, _ = trainers.sft(roles, roles.llm.weights(), lessons, Recipe(150, 12, 8e-3), 0)
    return roles, weights
