"""Training examples from users' coadds and labels, with a share of the targets held out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ..inject.backgrounds import Backgrounds
from ..model.model import Model, Submodel
from ..model.odds import probabilities
from ..model.spec import LYA_LABELS
from ..pipeline import search_unnamed
from ..simulate.sample import draw_kinds
from ..simulate.sources import KINDS
from .examples import Examples, identifier_examples, join
from .recipe import CLEAR_SNR

HELD_OUT_SHARE = 0.2
# An unlabelled row this likely to hold Lyman alpha might be an LAE: it teaches nothing.
_SUSPECT_PROB = 0.3
_LABEL_COPIES = 24
_INJECTED_MIX = {"lae": 8, "agn": 1.5, "qso": 0.5}


@dataclass
class RealExamples:
    """Examples to learn from, and those of other targets to judge by."""

    training: list[Examples]
    held_out: list[Examples]


def is_held_out(targetids: np.ndarray) -> np.ndarray:
    """A fixed choice by TARGETID, so that all of a target's coadds fall on one side."""
    mixed = targetids.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing.
    return mixed >> np.uint64(48) < HELD_OUT_SHARE * 2**16


def real_examples(
    rng: Generator, chunks: Iterable[Backgrounds], model: Model, screen: Model
) -> RealExamples:
    """Examples for ``model``. ``screen`` weeds out the backgrounds' own unlabelled LAEs."""
    examples = RealExamples([], [])
    for chunk in chunks:
        suspect = (
            search_unnamed(chunk.sample().source, len(chunk), screen)["LAE_PROB"] > _SUSPECT_PROB
        )
        chunk = chunk[~suspect | (chunk.truth["KIND"] != "")]
        held = is_held_out(chunk.targetids)
        for side, part, copies in (
            (examples.training, ~held, _LABEL_COPIES),
            (examples.held_out, held, 0),
        ):
            for variant in _variants(rng, chunk[part], copies):
                if len(variant) and len(made := identifier_examples(variant.sample(), model)):
                    side.append(made)
    return examples


def _variants(rng: Generator, chunk: Backgrounds, copies: int) -> Iterator[Backgrounds]:
    """The spectra as they are, the labelled ones with new noise, and the empty ones with a line."""
    yield chunk
    kind, faint = chunk.truth["KIND"], chunk.faint()
    labelled, empty = chunk[kind != ""], np.flatnonzero(faint & (kind == ""))
    # Lines go into the labelled non-LAEs too: an artefact must not veto the rest of its spectrum.
    yield _with_lines(
        rng, chunk[faint & ((kind == "none") | (kind == "") & (rng.random(len(chunk)) < 0.3))]
    )
    for _ in range(copies):
        yield labelled.noisier(rng)
        # As many true lines as false ones, or the network learns to distrust these coadds.
        if len(empty):
            yield _with_lines(rng, chunk[rng.choice(empty, np.sum(kind == "none"))].noisier(rng))


def _with_lines(rng: Generator, hosts: Backgrounds) -> Backgrounds:
    kinds = draw_kinds(rng, _INJECTED_MIX, len(hosts))
    return hosts.injected([KINDS[name](rng) for name in kinds], kinds)


def held_out_figures(model: Submodel, held_out: list[Examples]) -> dict[str, str]:
    """Counts of peaks that ``model`` takes for Lyman alpha, out of each sort."""
    examples = join(held_out)
    output = model.run(model.identifier, examples.inputs)
    accepted = (
        probabilities(output.logits, model.calibration)[:, model.spec.columns(LYA_LABELS)].sum(
            axis=1
        )
        >= model.thresholds.min_prob
    )
    lya, snr = examples.answers["is_lya"], examples.answers["true_snr"]
    sorts = {
        "labelled Lya found": lya & np.isnan(snr),
        "labelled false lines accepted": examples.answers["kind"] == "none",
        f"injected lines above S/N {CLEAR_SNR} found": lya & (snr > CLEAR_SNR),
    }
    return {name: f"{np.sum(accepted & sort)} of {np.sum(sort)}" for name, sort in sorts.items()}
