"""What the reader builds is what the library does."""

import numpy as np
import pytest
import torch

from privlab.privmedchat import ppo, reward
from privlab.studies.privmedchat import dp_step, exercises
from privlab.studies.privmedchat.spec import STUDY
from privlab.suite import attempts, notebooks


def written(name):
    return attempts.defined(name, notebooks.code(STUDY.notebook))


@pytest.mark.parametrize(
    "library", [dp_step.private_gradient, reward.bradley_terry, ppo.clipped_loss]
)
def test_the_notebooks_function_equals_the_librarys(library):
    given = exercises.UNSEEN[library.__name__](np.random.default_rng(0))
    torch.testing.assert_close(written(library.__name__)(*given), library(*given))


@pytest.mark.parametrize(("clip", "sigma"), [(0.1, 0.0), (1.5, 0.8), (100.0, 2.0)])
def test_the_notebooks_step_equals_opacuss(clip, sigma):
    *problem, noise = dp_step.toy_problem()
    how = {"clip": clip, "sigma": sigma, "batch_size": 5, "lr": 0.1}
    theirs = dp_step.by_opacus(*problem, **how)
    torch.testing.assert_close(written("dp_sgd_step")(*problem, noise(), **how), theirs)
    assert not torch.allclose(dp_step.by_opacus(*problem, **how | {"clip": clip / 2}), theirs)
