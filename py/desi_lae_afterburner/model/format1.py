"""The specification that every model of format 1 has, and that its file does not state.

The numbers are written out, since users' weights depend on them: none may ever change.
"""

from .spec import Cutouts, Gate, Spec

GRID = {"wave_min": 3600.0, "step": 0.8, "npix": 7781, "max": 5550.0}

_REST = {
    "LYA": 1215.67, "NV": 1240.15, "CIV": 1549.06, "HEII": 1640.42, "CIII": 1907.9,
    "MGII": 2798.75, "OII": 3728.6, "HDELTA": 4102.89, "HGAMMA": 4341.68, "HBETA": 4862.68,
    "OIII_4960": 4960.30, "OIII": 5008.24, "HALPHA": 6564.61,
}  # fmt: skip
_COMPANIONS = {
    "LYA": ("NV", "CIV", "HEII", "CIII"),
    "OII": ("HBETA", "OIII_4960", "OIII", "HALPHA"),
    "CIV": ("LYA", "HEII", "CIII", "MGII"),
    "CIII": ("CIV", "MGII", "OII"),
    "MGII": ("OII", "OIII"),
    "OIII": ("OIII_4960", "HALPHA"),
    "HEII": ("CIV",),
    "HBETA": ("HGAMMA", "HALPHA"),
    "HGAMMA": ("HDELTA", "HBETA"),
}
_SKY = (4047.5, 4359.6, 5199.3, 5462.4, 5578.9)
_STELLAR = (
    4862.68, 4341.68, 4102.89, 3971.20, 3890.15, 3836.47, 3798.98, 3771.70, 3934.78, 3969.59,
)  # fmt: skip

#: Its ``channels`` and ``hidden`` are in the file.
SPEC = Spec(
    waves=(3600.0, 5550.0),
    span=(0, 2751),
    gate=Gate(
        max_peaks=4,
        min_separation_pix=16.0,
        min_ew=4.0,
        min_contrast=0.25,
        min_broad_contrast=0.4,
        min_prominence=0.0,
        least_contrast=0.0,
        flank_cells=8,
        broad_discount=1.0,
        lowest_snr=4.5,
    ),
    cutouts=Cutouts(
        scalars=("level_snr", "scatter", "faint_snr", "log_snr", "level", "continuum", "wave"),
        landmarks=((2.5, _SKY), (4.0, _STELLAR), (20.0, _STELLAR)),
        zooms=(1, 4, 24),
        zoom_bins=64,
        whole_range=(-0.42, 1.0),
        whole_bins=256,
        companions=tuple(
            (f"{other} if {line}", _REST[other] / _REST[line])
            for line, others in _COMPANIONS.items()
            for other in others
        ),
        companion_bins=16,
        companion_bin_kms=160.0,
        sideband_pix=48,
        continuum_bins=0,
    ),
    labels=(
        "NOISE", "FEATURE", "LAE", "AGN", "QSO",
        "OII", "OIII", "BALMER", "CIV", "CIII", "MGII", "OTHER",
    ),
    channels=16,
    hidden=192,
    roughness=False,
    continuum_say=0.0,
    mix={
        "lae": 1, "agn": 0.5, "qso": 1, "agn_lowz": 0.3, "qso_lowz": 3, "qso_highz": 0.1,
        "oii": 2, "cosmic": 0.5, "artefact": 0.5, "star": 4, "galaxy": 6, "elg": 81.1,
    },
    enriched={"AGN": 0.08, "OII": 0.125, "OIII": 0.125, "BALMER": 0.125},
)  # fmt: skip
