"""The settings of a training run. Every model file records its own."""

from dataclasses import dataclass

#: A line above this optimal S/N ought to be found.
CLEAR_SNR = 7


@dataclass(frozen=True)
class Recipe:
    """The defaults make the model that ships in the package."""

    seed: int = 1
    spectra: int = 5_500_000  #: Simulated to train the identifiers; the other steps use fewer.
    epochs: int = 5  #: How often each example is used.
    learning_rate: float = 5e-3
    weight_decay: float = 0.1
    channels: int = 16
    hidden: int = 192


FINE_TUNING = Recipe(spectra=40_000, epochs=10, learning_rate=2e-3, weight_decay=0.01)
