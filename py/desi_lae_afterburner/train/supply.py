"""Simulated examples in shards, the next being made while the last is used."""

import multiprocessing
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch

from ..lines import LYA
from ..model.model import Plan
from ..scope import DEFAULT_ZRANGE, WIDEST_ZRANGE, Scope
from ..simulate.conditions import Conditions
from ..simulate.emitter import BLUE
from ..simulate.mixes import draw_kinds
from ..simulate.sample import simulate
from .examples import Examples, Maker, join

#: A shard of this many spectra takes about 0.6 GB, and up to eight are in memory at a time.
SHARD_SPECTRA = 150_000
_TASK_SPECTRA = 250


@dataclass(frozen=True)
class Supply:
    """Examples from ``size`` new spectra. The number of workers does not change them."""

    make: Maker
    plan: Plan
    mix: Mapping[str, float]
    conditions: Conditions
    size: int
    seed: tuple[int, ...]
    workers: int

    def __len__(self) -> int:
        return -(-self.size // SHARD_SPECTRA)

    def __iter__(self) -> Iterator[Examples]:
        tasks = range(0, self.size, _TASK_SPECTRA)
        edges = np.linspace(0, len(tasks), len(self) + 1).astype(int)
        shards = [tasks[start:stop] for start, stop in pairwise(edges)]
        if self.workers == 1 or len(tasks) == 1:
            yield from (join(map(self.examples, shard)) for shard in shards)
            return
        self.examples(self.size - 1)  # So that the kernels are loaded once, not in each worker.
        with multiprocessing.get_context("fork").Pool(self.workers, _adopt, (self,)) as pool:
            coming = pool.imap(_work, shards[0])
            for following in [*shards[1:], range(0)]:
                ready, coming = coming, pool.imap(_work, following)
                yield join(ready)

    def examples(self, start: int) -> Examples:
        """Those of the spectra from number ``start``."""
        rng = np.random.default_rng([*self.seed, start])
        kinds = draw_kinds(rng, self.mix, min(_TASK_SPECTRA, self.size - start))
        return self.make(simulate(rng, kinds, _scope(self.plan), self.conditions), self.plan, rng)


def _scope(plan: Plan) -> Scope:
    low, high = (DEFAULT_ZRANGE[1] if w == BLUE[1] else w / LYA - 1 for w in plan.waves)
    return Scope(zrange=(low, min(high, WIDEST_ZRANGE[1])))


_worker_supply: list[Supply] = []  # A fork hands it over, where each task would pickle the model.


def _adopt(supply: Supply) -> None:
    torch.set_num_threads(1)
    _worker_supply.append(supply)


def _work(start: int) -> Examples:
    return _worker_supply[0].examples(start)
