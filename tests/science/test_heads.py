import math

import numpy as np
import pytest
import torch

from models.arrays import softmax
from models.explanation.heatmap import odds_and_attention, support
from models.shards import Shards
from models.vision.bags import Bag, as_rows
from models.vision.heads import mutual_loss, train_heads
from tests.science.conftest import CHOICES

# Two peers and one bag of class 0: the first says (0.8, 0.2) and the second (0.6, 0.4).
PEERS = [[[0.8, 0.2]], [[0.6, 0.4]]]


def test_the_loss_is_the_papers():
    logits, y = torch.tensor(PEERS).log(), torch.tensor([0])
    first = -math.log(0.8) + 0.6 * math.log(0.6 / 0.8) + 0.4 * math.log(0.4 / 0.2)
    second = -math.log(0.6) + 0.8 * math.log(0.8 / 0.6) + 0.2 * math.log(0.2 / 0.4)
    assert (first, second) == pytest.approx((0.22314 + 0.10465, 0.51083 + 0.09152), abs=1e-5)
    assert mutual_loss(logits, y, mutual=True).item() == pytest.approx(first + second)
    assert mutual_loss(logits, y, mutual=False).item() == pytest.approx(0.22314 + 0.51083, abs=1e-5)


def test_each_peer_holds_the_other_fixed():
    """The gradient on a peer's logits is then (its own - the truth) + (its own - the other's)."""
    logits = torch.tensor(PEERS).log().requires_grad_()
    mutual_loss(logits, torch.tensor([0]), mutual=True).backward()
    np.testing.assert_allclose(logits.grad, [[[-0.2 + 0.2, 0.2 - 0.2]], [[-0.4 - 0.2, 0.4 + 0.2]]], atol=1e-6)


def bags(y, seed, size=20, marked=3):
    """A few instances of each bag carry its class; those of class 0 carry nothing."""
    cells = np.random.default_rng(seed).normal(size=(len(y), size, 24)).astype(np.float32)
    cells[:, :marked] += 4 * np.eye(24)[y][:, None] * (y > 0)[:, None, None]
    return as_rows(Bag(each.mean(axis=0), each[0], each) for each in cells)


@pytest.mark.parametrize("pooling", ["attention", "mean", "max"])
def test_the_served_head_is_the_trained_one(pooling):
    y = np.arange(30) % 3
    rows = bags(y, 0)
    heads = train_heads(rows, y, 3, pooling, 2, True, seed=0).eval()
    cells = torch.tensor(np.stack([bag.cells for bag in rows]))
    expected = heads(cells)[0].softmax(dim=2).mean(dim=0).detach().numpy()
    np.testing.assert_allclose(softmax(heads.served().scores(rows)), expected, atol=1e-5)

    doubled = torch.cat([cells, cells.flip(0)], dim=2)  # as if each peer had a network of its own
    expected = heads(doubled)[0].softmax(dim=2).mean(dim=0).detach().numpy()
    own = as_rows(Bag(None, None, each) for each in doubled.numpy())
    np.testing.assert_allclose(softmax(heads.served(own_networks=True).scores(own)), expected, atol=1e-5)


@pytest.mark.parametrize("choice", [each for each in CHOICES if each.takes == "images"])
def test_every_image_method_learns_rare_classes_repeatably(choice):
    y, new = np.repeat([0, 1, 2], [240, 20, 20]), np.arange(150) % 3
    shards, method = Shards.holding(bags(y, 0, marked=8), y), choice().candidates()[-1]
    scores, again = (method.fit(shards, 3, 0, map).scores(bags(new, 1, marked=8)) for _ in range(2))
    np.testing.assert_array_equal(scores, again)
    assert all((scores.argmax(axis=1)[new == label] == label).mean() > 0.85 for label in range(3))


def test_in_large_bags_attention_finds_what_the_mean_drowns():
    y = np.arange(200) % 2
    training, new = (bags(y, seed, size=2000, marked=20) for seed in (0, 1))
    attention, mean = (train_heads(training, y, 2, pooling, 1, False, 0).served() for pooling in ("attention", "mean"))
    assert (attention.scores(new).argmax(axis=1) == y).mean() > 0.9 > (mean.scores(new).argmax(axis=1) == y).mean()
    assert support(*odds_and_attention(attention, attention.evidence_of(new[1]), 1)).argmax() < 20


def test_mutual_peers_agree_more_than_independent_ones():
    y = np.arange(60) % 2
    rows, new = bags(y, 0, marked=1), torch.tensor(np.stack([bag.cells for bag in bags(y, 1, marked=1)]))
    peers = [
        train_heads(rows, y, 2, "attention", 2, mutual, 0).eval()(new)[0].softmax(dim=2) for mutual in (True, False)
    ]
    mutual, independent = ((first - second).abs().mean().item() for first, second in peers)
    assert mutual < independent
