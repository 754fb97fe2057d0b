import math

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn
from torch.nn.functional import logsigmoid

from privlab import lm
from privlab.dp.accounting import Stage
from privlab.dp.randomness import Randomness
from privlab.dp.training import Rows, clipped_sum, train


def linear(inputs, outputs=1):
    layer = nn.Linear(inputs, outputs, bias=False, dtype=torch.float64).eval()
    nn.init.zeros_(layer.weight)
    return layer


def along(layer, vectors):
    """A loss for which record i's gradient is `vectors[i]`."""
    vectors = torch.as_tensor(vectors, dtype=torch.float64)
    return lambda records: Rows(layer(vectors[records]).sum(), records)


def influence(layer, loss, batch, added):
    return float(
        (clipped_sum(layer, loss, [*batch, added]) - clipped_sum(layer, loss, batch)).norm()
    )


def descend(layer, loss, records, plan, seed=0, **options):
    optimiser = torch.optim.SGD(layer.parameters(), lr=1)
    return train(layer, optimiser, loss, records, plan, Randomness(seed), **options)


def test_a_step_by_hand():
    layer = linear(2)
    loss = along(layer, [[3, 4], [0.3, 0], [0, -10]])  # clipped to 2: (1.2, 1.6), (0.3, 0), (0, −2)
    descend(layer, loss, 3, Stage(0, 1, 1), clip=2)
    assert layer.weight[0].tolist() == pytest.approx([-1.5 / 3, 0.4 / 3], abs=1e-6)


def test_the_sum_is_divided_by_the_expected_batch_rather_than_the_real_one():
    layer, sizes = linear(1), []

    def loss(records):
        sizes.append(len(records))
        return along(layer, [[0.5]] * 101)(records)

    descend(layer, loss, 101, Stage(0, 0.5, 1))
    assert layer.weight.item() == pytest.approx(-0.5 * sum(sizes) / 50.5)


@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
def test_conversations_in_a_language_model_match_a_loop_over_records(architecture):
    rng = np.random.default_rng(0)
    words = ["fever", "cough", "rest", "water", "since", "Monday"]
    turns = [
        [[" ".join(rng.choice(words, rng.integers(1, 9))) for _ in "qa"] for _ in range(i % 3)]
        for i in range(20)  # more than go through at once, and a third of them with no turn
    ]
    model = lm.tiny(words, 0, architecture)
    model.add_lora(2)
    weights = {name: torch.randn_like(w) / 9 for name, w in model.weights().items()}

    def loss(records):
        owners = [i for i in records for _ in turns[i]]
        examples = [model.example(*turn) for i in records for turn in turns[i]]
        if not examples:
            return None
        return Rows(-sum(t.mean() for t in lm.log_probs(model, examples, one_pass=True)), owners)

    with model.using(weights):
        parameters = list(model.trainable().values())
        each = torch.stack(
            [
                torch.cat([g.flatten() for g in torch.autograd.grad(loss([i]).total, parameters)])
                for i in range(20)
                if turns[i]
            ]
        )
        clip = each.norm(dim=1).median().item()  # so that some are clipped and some are not
        expected = (each * (clip / each.norm(dim=1, keepdim=True)).clamp(max=1)).sum(dim=0)
        found = clipped_sum(model.network, loss, list(range(20)), clip)
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
        assert not clipped_sum(model.network, loss, [0, 3], clip).any()
    assert not any(module.training for module in model.network.modules())


def test_a_pair_is_clipped_once_and_would_move_twice_as_far_as_two_rows():
    layer = linear(2)
    chosen = torch.tensor([[50.0, 0]] * 4, dtype=torch.float64)

    def pairs(records):
        good, bad = layer(torch.cat([chosen[records], -chosen[records]])).chunk(2)
        return Rows(-logsigmoid(good - bad).sum(), records * 2)

    def as_two_rows(records):  # records 2i and 2i + 1 are the two sides of pair i
        return Rows(pairs([i // 2 for i in records[::2]]).total, records[::2] + records[1::2])

    assert influence(layer, pairs, [0, 1], 2) == pytest.approx(1)
    moved = clipped_sum(layer, as_two_rows, [0, 1, 2, 3]) - clipped_sum(layer, as_two_rows, [0, 1])
    assert moved.norm() == pytest.approx(2)


def test_influence_catches_a_loss_that_whitens_across_records():
    layer = linear(1)
    rewards = torch.tensor([*[-1.0, 1.0] * 5, 1000.0], dtype=torch.float64)

    def weighted(whiten):
        def loss(records):
            own = rewards[records]
            advantage = (own - own.mean()) / own.std() if whiten else own
            return Rows((advantage * layer(own.sign()[:, None])[:, 0]).sum(), records)

        return loss

    assert influence(layer, weighted(False), list(range(10)), 10) == pytest.approx(1)
    assert influence(layer, weighted(True), list(range(10)), 10) > 5


def test_two_heads_are_clipped_as_one_vector():
    heads = nn.ModuleList([linear(1), linear(1)])

    def loss(records):
        states = torch.full((len(records), 1), 10.0, dtype=torch.float64)
        return Rows(3 * heads[0](states).sum() + 4 * heads[1](states).sum(), records)

    assert clipped_sum(heads, loss, [0]).tolist() == pytest.approx([0.6, 0.8])


@pytest.mark.parametrize("wild", [math.nan, math.inf, 1e200])
def test_a_wild_record_is_bounded_too(wild):
    layer = linear(2)
    assert influence(layer, along(layer, [[1, 1], [wild, 5]]), [0], 1) <= 1


@pytest.mark.parametrize("records", [1, 40])  # 40 take three passes, but get the noise once
def test_the_noise_is_normal_with_deviation_sigma_times_clip(records):
    layer = linear(20_000)
    descend(layer, along(layer, np.zeros((records, 20_000))), records, Stage(1.5, 1, 1), clip=2)
    noise = layer.weight.detach()[0] * records
    assert noise.std() == pytest.approx(3, rel=0.02)
    assert stats.kstest(noise / 3, "norm").pvalue > 0.001


def test_empty_batches_get_fresh_noise_and_are_counted():
    layer, before = linear(1), []
    plan = Stage(1, 1e-9, 7)
    ran = descend(
        layer, pytest.fail, 3, plan, before_step=lambda _: before.append(layer.weight.item())
    )
    assert ran == plan
    assert len(set(np.diff([*before, layer.weight.item()]).round(3)) - {0}) == 7


def test_each_step_has_a_fresh_poisson_sample_and_one_update():
    layer, batches = linear(1), []

    def loss(records):
        batches[-1] += records
        return along(layer, np.ones((60, 1)))(records)

    optimiser = torch.optim.Adam(layer.parameters())
    plan = Stage(1, 0.25, 400)
    ran = train(layer, optimiser, loss, 60, plan, Randomness(0), 1, lambda _: batches.append([]))
    assert ran.steps == optimiser.state[layer.weight]["step"] == 400
    assert all(len(set(batch)) == len(batch) for batch in batches)
    sizes, visits = list(map(len, batches)), np.bincount(np.concatenate(batches))
    assert np.mean(sizes) == pytest.approx(15, abs=0.6)
    assert np.var(sizes) == pytest.approx(60 * 0.25 * 0.75, rel=0.25)  # fixed batches have none
    assert np.var(visits) == pytest.approx(400 * 0.25 * 0.75, rel=0.6)  # nor do shuffled epochs
    assert layer.weight.grad is layer.weight.summed_grad is None


def test_only_a_seed_makes_the_noise_repeat():
    def noise(seed):
        torch.manual_seed(0)
        layer = linear(5)
        descend(layer, along(layer, np.zeros((1, 5))), 1, Stage(1, 1, 1), seed)
        return layer.weight.tolist()

    assert noise(1) == noise(1) != noise(2)
    assert noise(None) != noise(None)


def test_losses_that_would_mix_records_are_refused():
    layer = linear(1)
    once = along(layer, [[1], [2]])
    with pytest.raises(RuntimeError, match="just once"):
        clipped_sum(layer, lambda r: Rows(once(r).total + once(r[::-1]).total, r), [0, 1])
    with pytest.raises(RuntimeError, match="one row for each"):
        clipped_sum(layer, lambda r: Rows(once(r).total, r[:1]), [0, 1])
    assert clipped_sum(layer, once, [0, 1], clip=9).item() == pytest.approx(3)
