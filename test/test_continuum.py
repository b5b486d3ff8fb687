"""FOREGROUND and BAD_CONTINUUM: which continua can be a galaxy's own."""

import numpy as np
import pytest

from desi_lae_afterburner import LaeWarn
from desi_lae_afterburner.pipeline import measure_at
from helpers import LYA, WAVES, lae, plain

BITS = LaeWarn.FOREGROUND | LaeWarn.BAD_CONTINUUM


def of_magnitude(magnitude, wave):
    """The flux density of a flat spectrum in AB magnitudes."""
    return 10 ** (-0.4 * (magnitude + 48.6)) * 2.998e18 / wave**2 * 1e17


def own(magnitude, slope):
    """A galaxy's continuum behind the mean forest, with the magnitude at rest 1300 Å."""

    def continuum(wave, z):
        rest = wave / (1 + z)
        forest = np.where(rest < LYA, np.exp(-0.00554 * (wave / LYA) ** 3.182), 1) * (rest > 912)
        return of_magnitude(magnitude, 1300 * (1 + z)) * (rest / 1300) ** slope * forest

    return continuum


def blackbody(magnitude, kelvin):
    """With the magnitude at 5000 Å."""

    def continuum(wave, z):
        planck = [w**-5.0 / np.expm1(1.4388e8 / w / kelvin) for w in (wave, 5000)]
        return of_magnitude(magnitude, 5000) * planck[0] / planck[1]

    return continuum


def warnings(model, continuum, redshifts, noise):
    z = np.repeat(redshifts, 10)
    source = plain([lae(one, 60) for one in z], continuum=0, noise=noise)
    for arm, wave in WAVES.items():
        source.flux[arm] += continuum(wave, z[:, None])
    fibermap = np.arange(len(z)).astype([("TARGETID", "i8")])
    return set(measure_at(source, fibermap, z, model)["LAE_WARN"] & BITS)


@pytest.mark.parametrize("noise", [0.15, 1.5])
@pytest.mark.parametrize(("magnitude", "slope"), [(30, -2), (24, -2.5), (23, 0), (21.3, -1)])
def test_a_galaxys_own_continuum_raises_no_warning(model, magnitude, slope, noise):
    assert warnings(model, own(magnitude, slope), [2.0, 2.6, 3.4, 4.5, 6.0, 6.95], noise) == {0}


@pytest.mark.parametrize(
    ("continuum", "redshifts"),
    [
        (blackbody(22, 3200), [2.1, 2.8, 3.4, 5.0]),  # A cool star or a red galaxy.
        (blackbody(19.5, 6000), [2.1, 2.8, 3.4, 5.0]),
        (blackbody(19.5, 20000), [2.1, 2.8, 3.4, 5.0]),
        (blackbody(22.3, 9000), [3.4, 4.5, 6.0]),  # Light from beyond the Lyman limit.
    ],
    ids=["red", "bright", "bright and blue", "no break"],
)
def test_another_objects_continuum_is_foreground(model, continuum, redshifts):
    assert warnings(model, continuum, redshifts, 0.4) == {LaeWarn.FOREGROUND}


@pytest.mark.parametrize(("level", "warning"), [(-0.06, 0), (-0.5, LaeWarn.BAD_CONTINUUM)])
def test_only_a_continuum_far_below_zero_is_bad(model, level, warning):
    assert warnings(model, lambda wave, z: level, [2.1, 3.4, 5.0], 0.3) == {warning}
