"""How the report words things."""

import numpy as np

from ..datamodel.catalog import LYA_CLASSES

LINE_NAMES = {
    "LYA": "Lyα", "NV": "NV", "SIIV": "SiIV", "CIV": "CIV", "HEII": "HeII", "CIII": "CIII]",
    "MGII": "MgII", "OII": "[OII]", "HBETA": "Hβ", "OIII_4960": "[OIII] 4960", "OIII": "[OIII]",
    "HALPHA": "Hα",
}  # fmt: skip
_VERDICTS = {
    "NO_PEAK": "No peak passed the gate",
    "CONTRAST": "Turned down: too low beside the continuum",
    "FINDER": "Turned down by the finder, as not like Lyα",
    "FORCED": "Measured at a given redshift",
}
_LABELS = {
    **LINE_NAMES, "BALMER": "a Balmer line", "OTHER": "another line", "NOISE": "noise",
    "COSMIC": "a cosmic ray", "FLAW": "a flaw of the instrument or the sky subtraction",
    "FEATURE": "a feature of the continuum",
}  # fmt: skip


def counted(count: int | np.integer, noun: str, plural: str = "") -> str:
    """As in "1 LAE" and "1,200 LAEs"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def verdict(stage: str, label: str) -> str:
    """What became of a row's best line, from LINE_STAGE and LINE_LABEL; nothing if it was found."""
    if stage != "IDENTIFIER":
        return _VERDICTS.get(stage, "")
    if label in LYA_CLASSES:
        return "Turned down: likeliest Lyα, but it missed the cut on probability"
    return f"Turned down: identified as {_LABELS.get(label, label)}"
