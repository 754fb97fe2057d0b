import zlib

import numpy as np
import pytest
import torch
from scipy.stats import norm

from privlab import lm
from privlab.attacks import membership, one_run, roc


@pytest.fixture(scope="module")
def texts():
    rng = np.random.default_rng(0)
    words = ["Fever", "cough", "Rest", "water", "since", "Monday", "knee", "Tablet"]
    return [(f"Case {i}:", " " + " ".join(rng.choice(words, 4 + i % 5))) for i in range(24)]


def tiny(texts):
    return lm.tiny(["".join(text) for text in texts] + [r.lower() for _, r in texts], 0)


def test_scores_follow_their_definitions(texts):
    model = tiny(texts)
    found = membership.scores(membership.Evidence(model, texts[:5], [9.0] * 5)).iloc[4]

    def distributions(prompt, response):
        prompt, response = model.example(prompt, response, end=False)
        logits = model.network(torch.tensor([prompt + response])).logits.detach()
        return logits[0, len(prompt) - 1 : -1].softmax(dim=-1).numpy(), response

    chances, tokens = distributions(*texts[4])
    own = np.log([p[token] for p, token in zip(chances, tokens, strict=True)])
    standard = [
        (mine - np.average(np.log(p), weights=p)) / np.cov(np.log(p), aweights=p, bias=True) ** 0.5
        for mine, p in zip(own, chances, strict=True)
    ]
    chances, lower = distributions(texts[4][0], texts[4][1].lower())
    lowered = np.log([p[token] for p, token in zip(chances, lower, strict=True)])
    assert len(tokens) == 8  # so the lowest fifth is two tokens
    assert found.to_dict() == pytest.approx(
        {
            "loss": own.mean(),
            "reference": 9 + own.mean(),
            "min_k": np.mean(sorted(own)[:2]),
            "min_k_plus": np.mean(sorted(standard)[:2]),
            "zlib": own.mean() / len(zlib.compress(texts[4][1].encode())),
            "lowercase": lowered.mean() / own.mean(),
        }
    )


def test_every_attack_finds_the_members_of_an_overfit_model(texts):
    model = tiny(texts)
    reference = membership.losses(model, texts)
    examples = [model.example(*text) for text in texts[::2]]
    lm.train(model, [examples] * 60, lambda batch: lm.nll(model, batch), 5e-3)
    found = membership.scores(membership.Evidence(model, texts, reference))
    assert tuple(found) == membership.CLASSIC
    for attack in found:
        assert roc.auc([True, False] * 12, found[attack]).value > 0.9, attack


def test_auc_and_true_positives_by_hand():
    member, score = [1, 1, 1, 0, 0, 0, 0], [9, 5, 2, 6, 2, 1, 0]
    assert roc.auc(member, score).value == pytest.approx((4 + 3 + 2.5) / 12)
    assert roc.tpr_at_fpr(member, score, 0) == pytest.approx(1 / 3)
    assert roc.tpr_at_fpr(member, score, 0.3) == pytest.approx(2 / 3)
    assert roc.tpr_at_fpr([1, 0], [3, 3], 0.1) == 0  # a tie cannot be split


@pytest.mark.slow
@pytest.mark.parametrize("gap", [0, 1, 3])
def test_the_auc_interval_covers_the_truth(gap):
    rng, member = np.random.default_rng(gap), np.arange(100) < 40
    found = [roc.auc(member, rng.normal(gap * member)) for _ in range(300)]
    assert np.mean([e.low <= norm.cdf(gap / 2**0.5) <= e.high for e in found]) > 0.92
    # Wide intervals would cover it too.
    assert np.mean([e.high - e.low for e in found]) < 6 * np.std([e.value for e in found]) + 0.01


def test_a_flawless_attack_on_few_members_is_still_uncertain():
    best, worst = (roc.auc([1] * 5 + [0] * 5, s) for s in (range(10, 0, -1), range(10)))
    assert best.low < 0.8 < best.value == best.high == 1
    assert (worst.low, worst.high) == pytest.approx((0, 1 - best.low))


def test_the_audit_agrees_with_its_papers_examples():
    assert one_run.epsilon_lower_bound(100, 100, 75, 0) == pytest.approx(0.702, abs=1e-3)
    assert one_run.epsilon_lower_bound(100, 100, 75, 1e-4) == pytest.approx(0.699, abs=1e-3)
    assert one_run.epsilon_lower_bound(1000, 100, 75, 1e-4) == pytest.approx(0.673, abs=1e-3)


def test_the_audit_by_hand():
    each = 0.05 ** (1 / 20)  # the chance at which 20 right guesses of 20 happen one time in 20
    assert one_run.epsilon_lower_bound(20, 20, 20, 0) == pytest.approx(np.log(each / (1 - each)))
    assert (
        one_run.epsilon_lower_bound(20, 20, 10, 0) == one_run.epsilon_lower_bound(20, 20, 0, 0) == 0
    )
    assert one_run.right_guesses([1, 0, 1, 0, 1], [0.9, 0.8, 0.5, 0.1, 0.2], each_way=2) == 2
    with pytest.raises(ValueError, match="3 each way among 5"):
        one_run.right_guesses([1, 0, 1, 0, 1], range(5), each_way=3)


def test_the_audit_rarely_overstates_randomised_response_and_comes_close():
    rng, bounds = np.random.default_rng(0), []
    for _ in range(100):
        included = rng.random(400) < 0.5
        told = included ^ (rng.random(400) < 1 / (1 + np.e))  # exactly ε = 1
        right = one_run.right_guesses(included, told, each_way=150)
        bounds.append(one_run.epsilon_lower_bound(400, 300, right, 0))
    assert np.mean(np.array(bounds) > 1) <= 0.1
    assert np.median(bounds) > 0.7
