from string import ascii_letters

import numpy as np
import pytest

from privlab import lm
from privlab.grasp import SFTConfig, anonymizer, examples, infilling
from privlab.grasp.comments import Comment
from privlab.grasp.roles import CUE_MARKS, MARKS, NONE, Roles
from privlab.grasp.sft import train_sft
from privlab.grasp.teacher import Cue, ListTeacher
from privlab.lm import encoders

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
    return ListTeacher([Cue(word, "things", "job", JOBS[word], 1.0) for word in ("cows", "essays")])


@pytest.fixture(scope="session")
def make_llm(comments):
    def make(architecture="gpt2", **config):
        spoken = " ".join(["a", "job", "things", *JOBS.values(), NONE, *MARKS, *CUE_MARKS])
        spoken += f" {' '.join(ascii_letters)} {{cows}} Post:"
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
    steps = teacher.trajectories([comment.text for comment in comments])
    made = examples.sft_examples(comments, steps, 2400, True, rng)
    config = SFTConfig(steps=200, batch_size=12, lr=8e-3)
    return roles, train_sft(roles, roles.llm.weights(), made, config, 0)[0]


@pytest.fixture(scope="session")
def tiny_helpers(comments):
    """`Anonymizer.train` gets tiny models in place of those that it would download."""
    helpers = infilling.untrained_helpers([comment.text for comment in comments], 0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(infilling, "load_helpers", lambda _: helpers)
        patch.setattr(anonymizer, "load_encoder", lambda *_: helpers.encoder)
        yield helpers


@pytest.fixture
def by_keywords(monkeypatch):
    """An encoder that counts these words, so that what a probe learns can be told in advance."""
    keywords = "cows", "sheep", "essays", "exams", "books", "hats"

    def embed(_, texts):
        return {text: np.array([word in text for word in keywords], float) for text in texts}

    monkeypatch.setattr(encoders, "embed", embed)
