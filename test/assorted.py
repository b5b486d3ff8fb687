"""Spectra of many kinds, many of them marginal, that do not depend on the simulator."""

import numpy as np

from helpers import WAVES, lae, oii_galaxy, plain


def assorted(size=240):
    rng, rows = np.random.default_rng(2027), []
    for n in range(size):
        z, flux = rng.uniform(2, 3.55), 4 * 20 ** rng.random()
        civ = [(1549.06 * (1 + z), 300, flux * rng.uniform(0, 0.5))]
        choices = (
            lae(z, flux / 3, rng.uniform(20, 250)),
            lae(z, flux, rng.uniform(200, 600)) + civ,
            lae(z, 5 * flux, 1800) + [(wave, 1800, 5 * area) for wave, _, area in civ],
            [(wave, rng.uniform(40, 130), area) for wave, _, area in oii_galaxy(z / 8, flux / 2)],
            [(rest * (z / 1.5 + 0.5), 900, 3 * flux) for rest in (1549.06, 1907.9, 2798.75)],
            [],
        )
        rows.append(choices[n % len(choices)])
    source = plain(rows, seed=2027)
    for arm, wave in WAVES.items():
        source.flux[arm][::5] += (1.5 * (wave / 4500) ** 2).astype("f4")
        source.mask[arm][::7, 900:1000] = 1
    return source
