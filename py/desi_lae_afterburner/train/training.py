"""Making a model from nothing."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, replace

import torch
from desiutil.log import get_logger

from .._version import __version__
from ..model.model import Model, Plan, Submodel
from ..model.networks import Identifier
from ..model.odds import Thresholds
from ..simulate.conditions import HARSH, NATURAL, Conditions
from .calibrate import calibrate_finder, calibrate_identifier
from .designs import DESIGNS, Design, design_for
from .examples import Examples, Maker, finder_examples, identifier_examples, join, lenient_plan
from .fit import Lesson, fit
from .recipe import Recipe
from .supply import SHARD_SPECTRA, Supply
from .tune import tune
from .user_examples import UserExamples

#: The identifier learns from peaks this far below the finder's cut too, and so how the odds fall.
FINDER_MARGIN = 1.0
#: Those that no step of the training sets.
THRESHOLDS = Thresholds(
    gate_snr=4.7,  # At 1% LAEs, a fainter peak is next to never likely enough.
    maybe_cosmic=0.025,
    rough_penalty=3.5,  # Odds of 30: training puts a third of its LAEs on other objects.
)
_LEAST_SPECTRA = 1000
# The spectra for each step, beside those that train the identifier.
_FINDER_SHARE, _FINDER_CUT_SHARE, _CALIBRATION_SHARE, _JUDGING_SHARE = (
    1 / 10,
    1 / 100,
    1 / 20,
    1 / 8,
)

#: Gives the examples in a user's spectra for a plan.
UserSupply = Callable[[Plan], UserExamples]


@dataclass
class _Simulator:
    """Independent supplies for one design."""

    design: Design
    recipe: Recipe
    workers: int
    streams: int = 0

    def supply(self, make: Maker, plan: Plan, conditions: Conditions, share: float) -> Supply:
        self.streams += 1
        size = max(round(self.recipe.spectra * self.design.effort * share), _LEAST_SPECTRA)
        seed = (self.recipe.seed, DESIGNS.index(self.design), self.streams)
        return Supply(make, plan, self.design.training_mix, conditions, size, seed, self.workers)


def train(recipe: Recipe, user: UserSupply, trials: int, workers: int) -> Model:
    """A submodel for each design. Any tuning is done on the first."""
    submodels: list[Submodel] = []
    real_examples = 0
    for design in DESIGNS:
        get_logger().info("Training for %.0f-%.0f A", *design.spec.waves)
        simulator = _Simulator(design, recipe, workers)
        submodel = _with_finder(simulator)
        plan = lenient_plan(submodel, design.spec.gate.lowest_snr, FINDER_MARGIN)
        own = user(plan)
        if trials and not submodels:
            recipe = _tuned(simulator, plan, own, trials)
        supply = simulator.supply(identifier_examples, plan, HARSH, 1)
        submodel = _with_identifier(submodel, _mixed(supply, own), len(supply), recipe)
        unseen = simulator.supply(
            identifier_examples,
            lenient_plan(submodel, plan.thresholds.gate_snr, 0),
            NATURAL,
            _CALIBRATION_SHARE,
        )
        calibrate_identifier(submodel, unseen, design.training_mix, design.purity)
        submodels.append(submodel)
        real_examples += len(own.training)
    return Model(submodels, record(recipe, real_examples, trials))


def record(recipe: Recipe, real_examples: int, trials: int) -> dict:
    """What a model file says of how it was made."""
    about = {"version": __version__, "real_examples": real_examples, "tuning_trials": trials}
    return asdict(recipe) | about


def _with_finder(simulator: _Simulator) -> Submodel:
    torch.manual_seed(simulator.recipe.seed)
    spec = simulator.design.spec
    submodel = replace(Submodel.untrained(spec), thresholds=THRESHOLDS)
    plan = lenient_plan(submodel, spec.gate.lowest_snr, 0)
    supply = simulator.supply(finder_examples, plan, HARSH, _FINDER_SHARE)
    fit(submodel.finder, map(Lesson.for_finder, supply), len(supply), simulator.recipe)
    unseen = simulator.supply(finder_examples, plan, NATURAL, _FINDER_CUT_SHARE)
    calibrate_finder(submodel, join(unseen))
    return submodel


def _with_identifier(
    submodel: Submodel, shards: Iterable[Examples], count: int, recipe: Recipe
) -> Submodel:
    torch.manual_seed(recipe.seed)
    spec = replace(submodel.spec, channels=recipe.channels, hidden=recipe.hidden)
    identifier = Identifier(spec)
    fit(
        identifier,
        (Lesson.for_identifier(shard, design_for(spec)) for shard in shards),
        count,
        recipe,
    )
    return replace(submodel, spec=spec, identifier=identifier)


def _mixed(supply: Supply, own: UserExamples) -> Iterator[Examples]:
    """Each shard, with its part of the user's examples."""
    for n, shard in enumerate(supply):
        yield join([shard, own.training[n :: len(supply)]]) if len(own.training) else shard


def _tuned(simulator: _Simulator, plan: Plan, own: UserExamples, trials: int) -> Recipe:
    """Every trial learns from the same examples: a shard at the most."""
    share = min(SHARD_SPECTRA / simulator.recipe.spectra, 1)
    examples = join([*simulator.supply(identifier_examples, plan, HARSH, share), own.training])
    unseen = simulator.supply(identifier_examples, plan, HARSH, share * _JUDGING_SHARE)
    return tune(
        lambda recipe: _with_identifier(plan.submodel, [examples], 1, recipe),
        Lesson.for_identifier(join([*unseen, own.held_out]), simulator.design),
        simulator.recipe,
        trials,
        resize=True,
    )
