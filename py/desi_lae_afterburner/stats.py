"""Robust statistics that several parts of the package share."""

import numpy as np


def nmad(values: np.ndarray) -> float:
    """The median absolute deviation, scaled to equal a Gaussian's sigma."""
    return 1.4826 * float(np.median(np.abs(values - np.median(values))))
