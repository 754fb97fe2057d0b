"""The two random choices on which the guarantee rests: who is in a batch, and the noise."""

import math
import os

import numpy as np
import torch
from torch import Tensor


class Randomness:
    """With no seed, every bit comes from the operating system.

    Whoever knows a seed can draw the noise again and subtract it, so a seeded run is repeatable
    but not private.
    """

    def __init__(self, seed: int | None) -> None:
        self._bytes = os.urandom if seed is None else np.random.default_rng(seed).bytes

    def uniform(self, count: int) -> Tensor:
        """Doubles strictly between 0 and 1."""
        whole = np.frombuffer(self._bytes(8 * count), dtype="<u8") >> np.uint64(12)
        return torch.from_numpy((whole + 0.5) / 2**52)

    def normal(self, shape: tuple[int, ...]) -> Tensor:
        return torch.special.ndtri(self.uniform(math.prod(shape))).reshape(shape)

    def poisson_sample(self, records: int, rate: float) -> list[int]:
        """Each position below `records`, independently, with chance `rate`. It may be empty."""
        return torch.nonzero(self.uniform(records) < rate)[:, 0].tolist()
