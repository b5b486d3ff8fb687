"""The settings of a training run. Every model file records its own."""

from dataclasses import dataclass

#: A line above this optimal S/N ought to be found.
CLEAR_SNR = 7
#: Rich in the rare kinds, yet largely plain noise, whose rare high peaks limit the purity.
TRAINING_MIX = {
    "lae": 16.0, "agn": 5, "qso": 3, "agn_lowz": 4, "qso_lowz": 4, "qso_highz": 1,
    "oii": 7, "cosmic": 6, "artefact": 3, "star": 8, "galaxy": 3, "elg": 40,
}  # fmt: skip


@dataclass(frozen=True)
class Recipe:
    """The defaults make the model that ships in the package."""

    seed: int = 1
    spectra: int = 4_000_000  #: Simulated to train the identifier; the other steps use fewer.
    epochs: int = 10
    learning_rate: float = 3e-3
    weight_decay: float = 0.1
    channels: int = 16
    hidden: int = 192
    purity: float = 0.99  #: The purity, on the reference mix, that sets the cut on LAE_PROB.


FINE_TUNING = Recipe(spectra=100_000, epochs=12, learning_rate=2e-3, weight_decay=0.01)
