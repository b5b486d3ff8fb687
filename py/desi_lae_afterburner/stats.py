"""Robust statistics that several parts of the package share."""

import numpy as np


def nmad(values: np.ndarray, axis: int = -1) -> np.ndarray:
    """The median absolute deviation, scaled to equal a Gaussian's sigma."""
    return 1.4826 * np.median(np.abs(values - np.median(values, axis, keepdims=True)), axis)
