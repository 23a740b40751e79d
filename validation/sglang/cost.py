"""How long the stand-in GPU takes over a batch.

The curves differ on purpose from the linear formulas that Spillway fits: work is
rounded up to tiles, small batches are inefficient, and every pass is noisy.
"""

import math
import os
import random
from collections.abc import Sequence
from dataclasses import dataclass, fields

PREFILL_TILE = 64
DECODE_TILE = 8


@dataclass(frozen=True)
class Cost:
    """Each field can be set by the variable SPILLWAY_RIG_<FIELD NAME>."""

    prefill_tokens_per_s: float = 20_000
    decode_step_s: float = 0.010
    host_load_tokens_per_s: float = 400_000
    noise: float = 0.02

    @classmethod
    def from_environment(cls) -> "Cost":
        names = {f.name: f"SPILLWAY_RIG_{f.name.upper()}" for f in fields(cls)}
        return cls(**{f: float(os.environ[v]) for f, v in names.items() if v in os.environ})

    def prefill_s(self, pieces: Sequence[tuple[int, int]]) -> float:
        """Time of a pass over (tokens already in KV, new tokens), one pair a request.

        A 2,048-token pass with no context runs within 1% of prefill_tokens_per_s.
        """
        new = sum(n for _, n in pieces)
        tiled = math.ceil(new / PREFILL_TILE) * PREFILL_TILE
        # The hypotenuse has a floor for small batches and no fixed overhead for large.
        dense = 0.96 * math.hypot(tiled, 160)
        attention = sum(n * (context + n / 2) for context, n in pieces) / 40_000
        return (dense + attention + 8 * len(pieces)) / self.prefill_tokens_per_s

    def decode_s(self, requests: int, kv_tokens: int) -> float:
        tiled = math.ceil(requests / DECODE_TILE) * DECODE_TILE
        return self.decode_step_s * (0.92 + 0.015 * math.pow(tiled, 0.8) + kv_tokens / 400_000)

    def host_load_s(self, tokens: int) -> float:
        return tokens / self.host_load_tokens_per_s

    def jitter(self, seconds: float, rng: random.Random) -> float:
        return seconds * rng.lognormvariate(-(self.noise**2) / 2, self.noise)
