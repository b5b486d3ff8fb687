"""Vacuum wavelengths, in Å, of the lines that more than one module needs."""

from typing import Any

C_KMS = 299792.458
FWHM_PER_SIGMA = 2.3548

LYA = 1215.67
NV = (1238.82, 1242.80)
CIV = (1548.20, 1550.78)
HEII = 1640.42
CIII = (1906.68, 1908.73)
MGII = (2796.35, 2803.53)
OII = (3727.09, 3729.88)
NEIII = 3869.86
OIII = (4960.30, 5008.24)
HALPHA, HBETA, HGAMMA, HDELTA = 6564.61, 4862.68, 4341.68, 4102.89
BALMER = (HALPHA, HBETA, HGAMMA, HDELTA, 3971.20, 3890.15, 3836.47, 3798.98, 3771.70)
CAII = (3934.78, 3969.59)

#: One wavelength for each line or close doublet.
CENTRE = {
    "LYA": LYA,
    "NV": 1240.15,
    "SIIV": 1399.0,
    "CIV": 1549.06,
    "HEII": HEII,
    "CIII": 1907.9,
    "MGII": 2798.75,
    "OII": 3728.6,
    "NEIII": NEIII,
    "HDELTA": HDELTA,
    "HGAMMA": HGAMMA,
    "HBETA": HBETA,
    "OIII_4960": OIII[0],
    "OIII": OIII[1],
    "HALPHA": HALPHA,
}

#: Night-sky emission in the B arm. The line at 5199 Å is the stronger of nitrogen's doublet.
NI_SKY = (5199.3, 5201.7)
SKY_LINES = (4047.5, 4359.6, 5199.3, 5462.4, 5578.9)
#: The middles of the air's absorption bands: oxygen's B and A, and water's.
TELLURIC_BANDS = (6885.0, 7230.0, 7620.0, 8220.0, 9380.0)


def forest_depth(wave: Any) -> Any:
    """The mean optical depth of the Lyman-alpha forest at an observed wavelength."""
    return 0.00554 * (wave / LYA) ** 3.182
