"""`PoolingHead` as it is trained, and the mutual-learning loss. Importing this module imports torch."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from models.arrays import Array
from models.vision.pooling import Pooling, PoolingHead, side_by_side

HIDDEN = 8
VIEWS = 4
DROPOUT = 0.25
PASSES, STEPS = 8, (100, 500)
INSTANCES = (8, 256)
BAGS_PER_STEP = 32
RATE = 0.125  # over the root of the channels: Adam moves every weight alike, and their effects add up
ATTENTION_RATE = 0.03
DECAY_PER_STEP = 3e-3
# Free attention learns to pick out each patient's quirks. So leaving an even spread has a price, by its KL
# divergence, which falls with the root of a bag's size: in a slide, what matters may be one cell in a thousand.
FOCUS_PRICE = 3.0


def mutual_loss(logits: torch.Tensor, y: torch.Tensor, mutual: bool) -> torch.Tensor:
    """For logits [peers, bags, classes]: each peer's cross-entropy, plus KL(the other peer || this one).

    The other peer is held fixed in that term, so the sum's gradient trains each on its own loss.
    """
    log_p = logits.log_softmax(dim=2)
    loss = functional.nll_loss(log_p.flatten(0, 1), y.repeat(len(log_p)), reduction="sum")
    if mutual:
        loss = loss + functional.kl_div(log_p, log_p.flip(0).detach(), log_target=True, reduction="sum")
    return loss / len(y)


class Heads(torch.nn.Module):
    mean: torch.Tensor
    gain: torch.Tensor

    def __init__(
        self,
        pooling: Pooling,
        peers: int,
        mutual: bool,
        classes: int,
        cells: Array,
        bag_size: int,
        random: np.random.Generator,
    ) -> None:
        """`cells` is a sample of instances, by which the channels are standardised."""
        super().__init__()
        self.pooling, self.mutual, self.classes, self.random = pooling, mutual, classes, random
        self._focus_price: float = FOCUS_PRICE / bag_size**0.5
        hidden, views = (HIDDEN, VIEWS) if pooling == "attention" else (0, 0)
        channels, deviation = cells.shape[1], cells.std(axis=0)
        self.register_buffer("mean", torch.tensor(cells.mean(axis=0)))
        # The floor keeps a channel that is nearly dead in training from shouting when it wakes.
        self.register_buffer("gain", torch.tensor(1 / (deviation + 0.05 * deviation.mean() + 1e-6)))
        start = random.normal(0, channels**-0.5, (peers, classes + hidden, channels))
        start[:, :classes] *= 0.1
        self.weights = torch.nn.Parameter(torch.tensor(start).float())
        self.bias = torch.nn.Parameter(torch.zeros(peers, classes + hidden))
        self.views = torch.nn.Parameter(torch.tensor(random.normal(0, 0.1, (peers, hidden, views))).float())

    def _unstandardized(self, gain: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        weights = self.weights * gain
        return weights, self.bias - weights @ self.mean

    def forward(self, cells: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """From [bags, instances, channels], with one set of channels for all peers or one for each.

        Gives logits [peers, bags, classes], and the attention's divergence from an even spread.
        """
        gain, (peers, outputs, channels) = self.gain, self.weights.shape
        if self.training:  # dropping channels from the weights costs nothing per instance, and sets the peers apart
            kept = self.random.random((peers, 1, channels), dtype=np.float32) > DROPOUT
            gain = gain * torch.tensor(kept, device=gain.device) / (1 - DROPOUT)
        weights, bias = self._unstandardized(gain)
        if cells.shape[2] == channels:
            out = weights.flatten(0, 1) @ cells.flatten(0, 1).T
        else:
            out = weights @ cells.reshape(-1, peers, channels).permute(1, 2, 0)
        out = out.reshape(peers, outputs, *cells.shape[:2]) + bias[..., None, None]
        logits, hidden = out.permute(0, 2, 3, 1).tensor_split([self.classes], dim=3)
        if self.pooling != "attention":
            return logits.amax(dim=2) if self.pooling == "max" else logits.mean(dim=2), out.new_zeros(())
        views = (hidden.tanh() @ self.views[:, None]).log_softmax(dim=2)
        attention = views.exp()
        divergence = (attention * (views + math.log(cells.shape[1]))).sum(dim=2).mean(dim=(1, 2)).sum()
        return (attention.mean(dim=3, keepdim=True) * logits).sum(dim=2), divergence

    def loss(self, cells: torch.Tensor, y: Array) -> torch.Tensor:
        logits, divergence = self.forward(cells)
        return (
            mutual_loss(logits, torch.tensor(y, device=cells.device).long(), self.mutual)
            + self._focus_price * divergence
        )

    def served(self, own_networks: bool = False) -> PoolingHead:
        weights, bias = (each.detach().cpu().numpy() for each in self._unstandardized(self.gain))
        weights = (
            side_by_side(weights.swapaxes(1, 2)) if own_networks else np.ascontiguousarray(weights.transpose(2, 0, 1))
        )
        return PoolingHead(pooling=self.pooling, weights=weights, bias=bias, views=self.views.detach().cpu().numpy())


def balanced_batches(y: Array, steps: int, size: int, random: np.random.Generator) -> Iterator[Array]:
    """Rows drawn so that every class is as likely as any other."""
    chances = 1 / np.bincount(y)[y]
    return iter(random.choice(len(y), (steps, size), p=chances / chances.sum()))


def train_heads(bags: Array, y: Array, classes: int, pooling: Pooling, peers: int, mutual: bool, seed: int) -> Heads:
    """A bounded number of steps, each on some instances of some bags, so its cost does not grow with the data."""
    random, bag_size = np.random.default_rng(seed), int(np.median([len(bag.cells) for bag in bags]))
    instances = min(bag_size, int(np.clip(bag_size // 10, *INSTANCES)))
    steps = int(np.clip(PASSES * len(y) * max(1, bag_size // 100) // BAGS_PER_STEP, *STEPS))

    def drawn(rows: Array) -> torch.Tensor:
        places = random.random((len(rows), instances))
        cells = [bag.cells[(place * len(bag.cells)).astype(int)] for bag, place in zip(bags[rows], places, strict=True)]
        return torch.from_numpy(np.stack(cells)).float()

    sample = drawn(next(balanced_batches(y, 1, max(BAGS_PER_STEP, 2048 // instances), random)))
    heads = Heads(pooling, peers, mutual, classes, sample.flatten(0, 1).numpy(), bag_size, random)
    groups: list[dict[str, Any]] = [
        {"params": [heads.weights]},
        {"params": [heads.bias, heads.views], "lr": ATTENTION_RATE, "weight_decay": 0},
    ]
    rate = RATE / sample.shape[2] ** 0.5
    optimizer = torch.optim.AdamW(groups, rate, weight_decay=DECAY_PER_STEP / rate, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for rows in balanced_batches(y, steps, BAGS_PER_STEP, random):
        optimizer.zero_grad()
        torch.autograd.backward(heads.loss(drawn(rows), y[rows]))
        optimizer.step()
        schedule.step()
    return heads
