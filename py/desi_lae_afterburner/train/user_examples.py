"""Training examples from users' coadds and labels, with a share of the targets held out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from ..inject.backgrounds import Backgrounds
from ..model.model import Model, Plan
from ..pipeline import search_unnamed
from ..scope import Scope
from ..simulate.emitter import Waves
from ..simulate.mixes import draw_kinds
from ..simulate.sources import KINDS
from .examples import Examples, identifier_examples, join

HELD_OUT_SHARE = 0.2
# An unlabelled row this likely to hold Lyman alpha might be an LAE: it teaches nothing.
_SUSPECT_PROB = 0.3
_LABEL_COPIES = 24
_INJECTED_MIX = {"lae": 8, "agn": 1.5, "qso": 0.5}


@dataclass
class UserExamples:
    """Examples to learn from, and those of other targets to judge by."""

    training: Examples = field(default_factory=lambda: join([]))
    held_out: Examples = field(default_factory=lambda: join([]))


def is_held_out(targetids: np.ndarray) -> np.ndarray:
    """A fixed choice by TARGETID, so that all of a target's coadds fall on one side."""
    mixed = targetids.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing.
    return mixed >> np.uint64(48) < HELD_OUT_SHARE * 2**16


def user_examples(
    rng: Generator, chunks: Iterable[Backgrounds], plan: Plan, screen: Model, scope: Scope
) -> UserExamples:
    """Examples for ``plan``. ``screen`` weeds out the backgrounds' own unlabelled LAEs."""
    training: list[Examples] = []
    held_out: list[Examples] = []
    for chunk in chunks:
        catalog = search_unnamed(chunk.sample().source, len(chunk), screen, scope)
        chunk = chunk[(catalog["LAE_PROB"] < _SUSPECT_PROB) | (chunk.truth["KIND"] != "")]
        held = is_held_out(chunk.targetids)
        for side, part, copies in ((training, ~held, _LABEL_COPIES), (held_out, held, 0)):
            variants = filter(len, _variants(rng, chunk[part], copies, plan.waves))
            side += [identifier_examples(variant.sample(), plan, rng) for variant in variants]
    return UserExamples(join(training), join(held_out))


def _variants(
    rng: Generator, chunk: Backgrounds, copies: int, waves: Waves
) -> Iterator[Backgrounds]:
    """The spectra as they are, the labelled ones with new noise, and the empty ones with a line."""
    yield chunk
    kind, faint = chunk.truth["KIND"], chunk.faint()
    labelled, empty = chunk[kind != ""], np.flatnonzero(faint & (kind == ""))
    # Lines go into the labelled non-LAEs too: an artefact must not veto the rest of its spectrum.
    yield _with_lines(
        rng,
        chunk[faint & ((kind == "none") | (kind == "") & (rng.random(len(chunk)) < 0.3))],
        waves,
    )
    for _ in range(copies):
        yield labelled.noisier(rng)
        # As many true lines as false ones, or the network learns to distrust these coadds.
        if len(empty):
            yield _with_lines(
                rng, chunk[rng.choice(empty, np.sum(kind == "none"))].noisier(rng), waves
            )


def _with_lines(rng: Generator, hosts: Backgrounds, waves: Waves) -> Backgrounds:
    kinds = draw_kinds(rng, _INJECTED_MIX, len(hosts))
    return hosts.injected([KINDS[name](rng, waves) for name in kinds], kinds)
