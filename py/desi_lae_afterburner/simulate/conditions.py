"""How often things go wrong. None of it depends on the kind of source."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Conditions:
    """The share of spectra that have each trouble."""

    blends: float  #: A second object in the fiber, of any brightness.
    offsets: float  #: A smooth error in each arm, of up to several times the noise.
    flaws: bool = True  #: Masks, dead cameras, misstated errors and chance artefacts.
    on_sky_line: float = 0.0  #: Of the LAEs, those that are put on a sky line on purpose.
    exposure_s: float | None = None  #: Of every spectrum; by default, anything from 40 s to 12 h.
    reuse: int = 1  #: How many spectra share each source, exposure or second object, to save time.


#: A guess at the survey, for mocks and for calibration.
NATURAL = Conditions(blends=0.03, offsets=0.03)
#: For training: so many strange continua that they can say nothing of the label, and enough
#: LAEs on sky lines to tell them from the residuals there.
HARSH = Conditions(blends=0.35, offsets=0.2, on_sky_line=0.03, reuse=4)
FLAWLESS = Conditions(blends=0.0, offsets=0.0, flaws=False)
