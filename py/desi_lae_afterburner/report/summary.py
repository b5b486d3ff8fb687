"""What the front page says of the sample, in words and numbers."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .. import targets
from ..io.candidates import Candidates
from .gathering import in_sample
from .names import counted
from .share import Share, shares
from .views import is_forced, is_near_miss

#: Where DESI's clustering catalogs keep ELGs.
ELG_CLUSTERING_Z = (0.8, 1.6)
_GALAXY_Z_MAX = 1.7  # Where Redrock's galaxy templates end.
#: DESI's test of an ELG's redshift: log10([OII] S/N) > ELG_CUT - ELG_SLOPE log10(delta chi-squared)
ELG_CUT, ELG_SLOPE = 0.9, 0.2
#: Each quantity's name, its column and its format.
_QUANTITIES = (
    ("Redshift", "Z_LYA", ".3f"),
    ("S/N", "LYA_SNR", ".1f"),
    ("Flux (10⁻¹⁷ erg/s/cm²)", "LYA_FLUX", ".1f"),
    ("log₁₀ luminosity (erg/s)", "LYA_LOGLUM", ".2f"),
    ("Rest-frame EW (Å)", "LYA_EW", ".0f"),
    ("FWHM (km/s)", "LYA_FWHM", ".0f"),
    ("Skew", "LYA_ASYM", ".2f"),
    ("Peak separation (km/s)", "LYA_PEAKSEP", ".0f"),
    ("Blue peak over red", "LYA_BLUERATIO", ".2f"),
    ("Completeness", "LYA_COMPLETENESS", ".2f"),
)
STATISTICS = ("LAEs", "Measured in", "Median", "Middle 68%", "Range")


@dataclass(frozen=True)
class Remark:
    text: str
    caution: bool = False


def good_elg_redshift(oii_snr: np.ndarray, deltachi2: np.ndarray) -> np.ndarray:
    """A copy of the cut in ``desispec.validredshifts``, which needs whole files of every kind."""
    return oii_snr * np.maximum(deltachi2, 0) ** ELG_SLOPE > 10**ELG_CUT


def remarks(found: Candidates, oii_snr: np.ndarray) -> Iterator[Remark]:
    if (missing := found.header.get("NMISSING", 0)) > 0:
        text = f"The merge left out {counted(missing, 'catalog')}, as missing or stale."
        yield Remark(text, caution=True)
    yield from map(Remark, _counts(found))
    yield from map(_share_remark, shares(found))
    lae = in_sample(found.rows) & (found.rows["LAE_CLASS"] == "LAE")
    if lae.any():
        yield Remark(_as_elgs(found, found.rows[lae], oii_snr[lae]))


def statistics(rows: np.ndarray) -> Iterator[tuple[str, ...]]:
    """A row of STATISTICS for each quantity that some LAE has."""
    laes = rows[in_sample(rows) & (rows["LAE_CLASS"] == "LAE")]
    for name, column, style in _QUANTITIES:
        if len(values := laes[column][is_measured(laes, column)]):
            least, low, median, high, most = (
                format(value, style) for value in np.percentile(values, [0, 16, 50, 84, 100])
            )
            yield name, f"{len(values):,}", median, f"{low} to {high}", f"{least} to {most}"


def is_measured(rows: np.ndarray, column: str) -> np.ndarray:
    ivar = "LYA_FLUX_IVAR" if column == "LYA_SNR" else f"{column}_IVAR"
    return rows[ivar] > 0 if ivar in (rows.dtype.names or ()) else np.isfinite(rows[column])


def _counts(found: Candidates) -> Iterator[str]:
    rows, sample = found.rows, in_sample(found.rows)
    if found.kind == "selection" and not len(rows):
        yield "This selection has no rows."
        return
    lae, model = sample & (rows["LAE_CLASS"] == "LAE"), found.header.get("MODEL", "unknown")
    source = "a selection from " * (found.kind == "selection") + counted(len(found.coadds), "coadd")
    search = "searched at z = {:g}–{:g} by the model {}".format(*found.zrange, model)
    if sample.any():
        yield (
            f"{counted(lae.sum(), 'LAE')} ({np.sum(lae & rows['GOOD_LAE']):,} with no warning) and "
            f"{np.sum(sample & ~lae):,} AGN in {source}, {search}. Each target is counted once."
        )
    else:
        yield f"No candidates were found in {source}, {search}."
    others = [
        counted(chosen.sum(), *nouns)
        for chosen, nouns in (
            (is_near_miss(rows), ("near miss", "near misses")),
            (is_forced(rows), ("forced measurement",)),
            (rows["LAE_CLASS"] == "QSO", ("quasar",)),
            (~rows["LAE_PRIMARY"], ("repeat of a target", "repeats of targets")),
        )
        if chosen.any()
    ]
    if others:
        yield f"The inspection page has {counted(len(rows), 'row')}, with {', '.join(others)}."


def _share_remark(share: Share) -> Remark:
    text = (
        f"Of {counted(share.searched, 'target')} searched at "
        f"z = {share.scope.zrange[0]:g}–{share.scope.zrange[1]:g}, "
        f"about {_percent(share.estimate, share.searched)} are LAEs bright enough to show; "
        f"LAE_PROB assumes {100 * share.scope.lae_share:g}%."
    )
    if not share.is_far:
        return Remark(text)
    low = share.estimate > share.scope.lae_share
    effect = "too low, and faint LAEs are missed" if low else "too high, and false lines get in"
    better = np.clip(share.estimate, 1 / share.searched, 0.99)
    advice = (
        f"That is far off, so LAE_PROB is {effect}: search again with --lae-share {better:.2g}."
    )
    return Remark(f"{text} {advice}", caution=True)


def _percent(share: float, searched: int) -> str:
    shown = 100 * share if share * searched >= 0.5 else 0
    return f"{float(f'{shown:.2g}'):g}%"


def _as_elgs(found: Candidates, laes: np.ndarray, oii_snr: np.ndarray) -> str:
    tested = np.isfinite(oii_snr) & np.isfinite(laes["Z_RR"])
    if not tested.any():
        absent = "Redrock's fit" if np.isfinite(oii_snr).any() else "an [OII] fit in an emline file"
        return f"No LAE has {absent}, so it is not known how many pass as good ELGs."
    z, (low, high) = laes["Z_RR"], ELG_CLUSTERING_Z
    passing = tested & good_elg_redshift(oii_snr, laes["DELTACHI2_RR"]) & (z < _GALAXY_Z_MAX)
    clustered = passing & targets.selected(found.path, laes, "elg") & (z > low) & (z < high)
    return (
        f"DESI's test of ELG redshifts passes {passing.sum():,} of the "
        f"{counted(tested.sum(), 'LAE')} with an [OII] fit, at a wrong, low redshift. That puts "
        f"{counted(clustered.sum(), 'ELG target')} in clustering samples, at z = {low}–{high}."
    )
