"""The specifications of a new model's two submodels, and the mixes on which they learn."""

from dataclasses import dataclass

from ..grid import NBLUE, NPIX
from ..lines import BALMER, CAII, CENTRE, HALPHA, NI_SKY, OIII, SKY_LINES, TELLURIC_BANDS
from ..model.spec import Cutouts, Gate, Spec
from ..scope import DEFAULT_SCOPE, DEFAULT_ZRANGE, WIDEST_ZRANGE, Scope
from ..simulate.emitter import BLUE, RED
from ..simulate.mixes import mix_for


@dataclass(frozen=True)
class Design:
    """How to make one submodel."""

    spec: Spec
    #: Rich in the rare kinds. Every spectrum gives noise peaks, whatever its kind.
    training_mix: dict[str, float]
    natural_mix: dict[str, float]  #: The proportions of the kinds that share a label.
    effort: float  #: Its share of a recipe's spectra.
    #: The purity of class LAE, as LAE_PROB expects it on the simulator, that sets the cut.
    purity: float


_REST = {**CENTRE, "HEPSILON": BALMER[4], "H8": BALMER[5], "NII": 6585.3, "SII": 6725.5}
_RED_ZRANGE = (DEFAULT_ZRANGE[1], WIDEST_ZRANGE[1])
_STELLAR = (*BALMER[1:], *CAII)
_LABELS = (
    "NOISE", "FEATURE", "COSMIC", "FLAW",
    "LAE", "AGN", "QSO",
    "OII", "OIII", "BALMER", "CIV", "CIII", "MGII", "OTHER",
)  # fmt: skip
_GATE = Gate(
    max_peaks=6,
    min_separation_pix=16.0,
    min_ew=4.0,
    min_contrast=0.25,
    min_broad_contrast=0.4,
    min_prominence=2.5,
    least_contrast=0.03,
    flank_cells=8,
    broad_discount=1.0,
    lowest_snr=3.0,
)
#: Either way, so the continuum can move the odds between two labels twentyfold at the most.
_CONTINUUM_SAY = 1.5


def _cutouts(
    companions: dict[str, tuple[str, ...]], landmarks: tuple, whole_range: tuple[float, float]
) -> Cutouts:
    """``companions`` has, for each thing that the peak might be, the lines that would show too."""
    return Cutouts(
        scalars=(
            *("level_snr", "scatter", "faint_snr", "evidence", "log_snr", "level", "wave"),
            *("wiggle", "prominence", "continuum", "brightness", "dilution"),
        ),
        landmarks=landmarks,
        zooms=(1, 4, 24),
        zoom_bins=64,
        whole_range=whole_range,
        whole_bins=256,
        companions=tuple(
            (f"{other} if {line}", _REST[other] / _REST[line])
            for line, others in companions.items()
            for other in others
        ),
        companion_bins=16,
        companion_bin_kms=160.0,
        sideband_pix=48,
        continuum_bins=32,
    )


_BLUE_CUTOUTS = _cutouts(
    {
        "LYA": ("NV", "CIV", "HEII", "CIII"),
        "OII": ("HBETA", "OIII_4960", "OIII", "HALPHA"),
        "CIV": ("LYA", "HEII", "CIII", "MGII"),
        "CIII": ("CIV", "MGII", "OII"),
        "MGII": ("OII", "OIII"),
        "OIII": ("OIII_4960", "HALPHA"),
        "HEII": ("CIV",),
        "HBETA": ("HGAMMA", "HALPHA"),
        "HGAMMA": ("HBETA", "HALPHA"),
        **dict.fromkeys(("HDELTA", "HEPSILON", "H8"), ("HALPHA",)),
        "NEIII": ("OIII",),
    },
    landmarks=(
        (2.5, (*SKY_LINES, NI_SKY[1])),
        (4.0, _STELLAR),
        (20.0, _STELLAR),
        (5.0, (CENTRE["OII"], *OIII)),  # The Milky Way's gas.
        (90.0, (4400.0,)),  # The collimator's dip.
    ),
    whole_range=(-0.42, 1.0),
)
_RED_CUTOUTS = _cutouts(
    {
        "LYA": ("NV", "CIV"),
        "OII": ("MGII", "NEIII", "HGAMMA", "HBETA", "OIII_4960", "OIII"),
        "OIII": ("OII", "HBETA", "OIII_4960", "HALPHA"),
        "OIII_4960": ("OIII",),
        "HALPHA": ("OII", "HBETA", "OIII", "SII"),
        "HBETA": ("OII", "OIII"),
        **dict.fromkeys(("HGAMMA", "HDELTA", "NEIII"), ("OII",)),
        "SII": ("HALPHA",),
        "CIV": ("LYA", "CIII"),
        "CIII": ("LYA", "CIV", "MGII"),
        "MGII": ("CIII", "OII"),
    },
    landmarks=(
        (3.0, (SKY_LINES[-1], 5891.6, 5897.6, 6302.0, 6365.5)),  # The sky's atomic lines.
        (25.0, (5780.0, 7570.0)),  # The joins of the arms.
        (40.0, TELLURIC_BANDS),
        (6.0, (HALPHA, _REST["NII"], 5877.2)),  # Stars' own emission.
    ),
    whole_range=(-1.0, 0.57),
)

DESIGNS = (
    Design(
        Spec(
            waves=BLUE,
            span=(0, NBLUE),
            gate=_GATE,
            cutouts=_BLUE_CUTOUTS,
            labels=_LABELS,
            channels=16,
            hidden=192,
            roughness=True,
            continuum_say=_CONTINUUM_SAY,
            mix=mix_for(DEFAULT_SCOPE),
            # Each is ``mixes.PICKED_TOO`` over the kind's own share of the mix.
            enriched={"AGN": 0.08, "OII": 0.125, "OIII": 0.125, "BALMER": 0.125},
        ),
        training_mix={
            "lae": 29, "agn": 4, "qso": 2.5, "agn_lowz": 3, "qso_lowz": 3, "qso_highz": 0.5,
            "oii": 9, "cosmic": 9, "artefact": 3, "star": 7, "galaxy": 5, "elg": 25,
        },
        natural_mix=mix_for(DEFAULT_SCOPE),
        effort=0.72,
        purity=0.97,
    ),
    Design(
        Spec(
            waves=RED,
            span=(2048, NPIX),  # From 300 Å before the range, for the continuum there.
            gate=_GATE._replace(max_peaks=8),
            cutouts=_RED_CUTOUTS,
            labels=_LABELS,
            channels=16,
            hidden=192,
            roughness=True,
            continuum_say=_CONTINUUM_SAY,
            mix=mix_for(Scope(zrange=_RED_ZRANGE)),
            # Most ELGs have [OII] here already, so those that a band picks add little.
            enriched={"AGN": 0.75, "OII": 0.004, "OIII": 0.004, "BALMER": 0.004},
        ),
        training_mix={
            "lae": 36, "agn": 2, "qso": 1.5, "agn_lowz": 1.5, "qso_lowz": 2, "qso_highz": 0.1,
            "oii": 22, "cosmic": 4, "artefact": 5, "star": 3, "galaxy": 2, "elg": 21,
        },
        natural_mix=mix_for(Scope(0.5, _RED_ZRANGE)),  # The red arms serve samples picked in bands.
        effort=0.28,
        purity=0.987,
    ),
)  # fmt: skip


def design_for(spec: Spec) -> Design:
    """The design whose range holds the start of ``spec``'s."""
    return DESIGNS[spec.waves[0] >= BLUE[1]]
