import pytest

PARAMETERS = {"profile": "smoke", "seed": 0, "data": "builtin", "model": "", "device": "cpu"}
PARAMETERS |= {"epsilon": 7.0, "delta": 1e-5, "form": "auto", "prompts": "private", "noise": "auto"}
PARAMETERS |= {"prompt_tokens": 0, "answer_tokens": 0, "judge_url": "", "judge_model": ""}
PARAMETERS |= {"columns": "", "unit": ""}


@pytest.fixture
def parameters():
    return dict(PARAMETERS)
