"""The right answer for each peak, from the truth about its spectrum."""

import numpy as np

from ..grid import pixel_of, wave_of
from ..lines import BALMER, C_KMS, CENTRE, LYA, NEIII, OIII
from ..model.spec import Spec
from ..search.detect import offset_unit
from ..simulate.emitter import BLUE
from ..simulate.sample import Sample

ANSWER = np.dtype(
    [
        ("label", "i8"),  # An index of the specification's labels.
        ("is_lya", "?"),
        ("of_other", "?"),  # It is a line or a feature of a second object in the fiber.
        ("offset", "f4"),  # To the true top, in the networks' units; NaN if there is none.
        ("kind", "U9"),
        ("snr", "f4"),
        ("true_snr", "f4"),
        ("log_kept", "f4"),  # ln of the share of such peaks kept, of those that are not Lya.
        ("complete", "?"),  # For the identifier: nearly all the spectrum has data.
    ]
)

_MIN_VISIBLE_SNR = 2.0
_MAX_NOISE_SNR, _MAX_NOISE_WIGGLE = 6.5, 1.4
_MIN_NAMED_SNR = 5.0  # A fainter peak at a weak line's place is more likely noise.
_HIT_REACH_PIX = 20
_OTHER_LINES = (
    1033.8,
    2326.4,
    2423.8,
    3426.8,
    NEIII,
    3934.8,
    4687.0,
    5877.2,
    6585.3,
    6718.3,
    6732.7,
)
_NAMED_WAVES, _NAMES = map(
    np.array,
    zip(
        *[(CENTRE[name], name) for name in ("OII", "CIV", "CIII", "MGII")],
        *[(wave, "OIII") for wave in OIII],
        *[(wave, "BALMER") for wave in BALMER],
        *[(CENTRE[name], "OTHER") for name in ("NV", "SIIV", "HEII")],
        *[(wave, "OTHER") for wave in _OTHER_LINES],
    ),
)


def is_lya(peaks: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Which peaks are the Lyman alpha of their rows of ``truth``."""
    apart_kms = C_KMS * np.abs(wave_of(peaks["pixel"]) / (LYA * (1 + truth["Z_LYA"])) - 1)
    reach_kms = np.where(truth["KIND"] == "qso", 3000, np.maximum(1500, 2 * truth["SIGMA"]))
    # A peak far stronger than the line is something else beside it. An inspected line has no
    # true S/N (NaN), and counts as visible.
    hidden = truth["LYA_SNR"] < np.maximum(peaks["snr"] / 3 - 1, _MIN_VISIBLE_SNR)
    # Beyond the line's own reach, only a second peak counts, and noise must not pass for one.
    beside = (apart_kms > 700 + 2 * truth["SIGMA"]) & (peaks["snr"] < _MIN_NAMED_SNR)
    return (apart_kms < reach_kms) & ~hidden & ~beside


def answers_for(peaks: np.ndarray, sample: Sample, spec: Spec) -> np.ndarray:
    """An ANSWER for each peak."""
    truth = sample.truth[peaks["row"]]
    answers, lya = np.zeros(len(peaks), ANSWER), is_lya(peaks, truth)
    names, of_other = _other_labels(peaks, truth, sample)
    names, answers["of_other"] = np.where(lya, np.char.upper(truth["KIND"]), names), of_other & ~lya
    # An older specification has fewer ways of being no line.
    places = {name: n for n, name in enumerate(spec.labels)}
    answers["label"] = [places.get(name, places["FEATURE"]) for name in names.tolist()]
    answers["is_lya"], answers["kind"] = lya, truth["KIND"]
    answers["snr"], answers["true_snr"] = peaks["snr"], truth["LYA_SNR"]
    offset = (pixel_of(LYA * (1 + truth["Z_LYA"])) - peaks["pixel"]) / offset_unit(peaks)
    answers["offset"] = np.where(lya & np.isfinite(truth["LYA_SNR"]), offset, np.nan)
    return answers


def _other_labels(
    peaks: np.ndarray, truth: np.ndarray, sample: Sample
) -> tuple[np.ndarray, np.ndarray]:
    """What each peak is if it is not Lyman alpha, and whether it is a second object's."""
    kind, wave, strong = truth["KIND"], wave_of(peaks["pixel"]), peaks["snr"] > _MIN_NAMED_SNR
    quiet = (peaks["snr"] < _MAX_NOISE_SNR) & (peaks["wiggle"][:, 0] < _MAX_NOISE_WIGGLE)
    names = np.where(quiet & ~(strong & (kind == "none")), "NOISE", "FEATURE")
    names[strong & (kind == "artefact")] = "FLAW"
    emits = (kind == "oii") | (kind == "elg") & (wave > BLUE[1])
    own = _line_at(wave, truth["Z"], truth["SIGMA"])
    own[~(emits | strong & (~quiet | (kind != "elg")))] = ""
    of_other = np.zeros(len(peaks), bool)
    if sample.extras is not None:
        extras = sample.extras[peaks["row"]]
        own[np.abs(peaks["pixel"] - extras["hit_pixel"]) < _HIT_REACH_PIX] = "COSMIC"
        others = _line_at(wave, extras["other_z"], extras["other_sigma_kms"])
        names = np.where(strong & (others != ""), others, names)
        of_other = np.isfinite(extras["other_sigma_kms"]) & ~np.isin(names, ["NOISE", "FLAW"])
    return np.where(own != "", own, names), of_other & (own == "")


def _line_at(wave: np.ndarray, z: np.ndarray, sigma_kms: np.ndarray) -> np.ndarray:
    """The label of the line that a source at ``z`` has at ``wave``, or an empty string."""
    apart_kms = C_KMS * np.abs(wave[:, None] / (1 + z[:, None]) / _NAMED_WAVES - 1)
    apart_kms[np.isnan(apart_kms)] = np.inf  # The redshift may be unknown.
    near = apart_kms.min(axis=1) < 300 + 1.5 * sigma_kms
    return np.where(near, _NAMES[apart_kms.argmin(axis=1)], "")
