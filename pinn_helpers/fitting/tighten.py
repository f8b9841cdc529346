"""From a smooth curve through the data to a solution of the equation, by raising its weight."""

from dataclasses import replace

import numpy as np

from ..solution import ConvergenceError
from .chain import Budget, Chain
from .objective import EXACT, Objective
from .outliers import without_outliers
from .saddle import LEAST_DAMPING, Step
from .samples import Samples

MOST_WINDOWS = 40_000  # for one component; memory grows with the square of their number


def descend(chain: Chain, objective: Objective, keep_signs: bool = False) -> Chain:
    """Levenberg-Marquardt on the weighted loss, until it nearly stops falling."""
    loss, damping = objective(chain), 1e-6
    for _ in range(40):
        chain.budget.spend(Budget.price(chain.weights))
        step = Step(chain, objective, damping, keep_signs)
        for fraction in (1, 0.5, 0.2):
            trial = step.moved(fraction)
            trial_loss = objective(trial)
            if trial_loss < loss or step.torn:
                break
        else:
            damping = max(100 * damping, 1e-3)
            if damping > 1e4:
                break
            continue
        gain, chain, loss = 1 - trial_loss / loss, trial, trial_loss
        if (0 <= gain < 0.003 and damping <= 1e-3) or loss < 1e-16:
            break
        damping = max(damping / 10, LEAST_DAMPING) if fraction == 1 else max(damping, 1e-4) * 3
    return chain


def constrain(chain: Chain, objective: Objective) -> Chain:
    """Gauss-Newton with the equation as a constraint, until the fitted curve stands still."""
    fraction, previous, root = 1.0, np.zeros_like(objective.y), objective.count**0.5
    for iteration in range(80):
        chain.budget.spend(Budget.price(chain.weights))
        step = Step(chain, objective)
        misfit = np.linalg.norm(step.misfit) / root
        move = objective.weights * objective.values(step.weights) / root
        change = np.linalg.norm(move)
        hidden = np.abs(step.weights[..., 0] / objective.size)[chain.active].mean()
        # Where the equation jumps, as with dry friction, the steps shrink no further than this.
        stalled = iteration >= 8 and change > (1 - fraction / 10) * np.linalg.norm(previous)
        enough = 0.03 * misfit + 1e-4 if stalled else 1e-3 * misfit + 1e-9
        if change < enough and hidden < 0.02:
            return step.moved()
        last = np.vdot(previous, previous)
        overshot = 0 < last < change**2 or np.vdot(move, previous) < -last / 2
        fraction = max(fraction / 2, 0.1) if overshot else min(1.3 * fraction, 1)
        chain, previous = step.moved(min(fraction, 1 / max(change, hidden))), move
    raise ConvergenceError("the steps did not settle once the equation was enforced")


def refined(chain: Chain, objective: Objective, allowed: float) -> Chain:
    """`chain` with its rough windows halved; the same object if there are none."""
    rough = objective.roughness(chain) > allowed
    if (rough.size + rough.sum()) * objective.size.size**2 > MOST_WINDOWS:
        raise ConvergenceError("the motion needs more windows than the limit; fit a shorter part")
    return chain.split(rough) if rough.any() else chain


def loosely(chain: Chain, samples: Samples, tightness: float, sift: bool) -> tuple[Chain, Samples]:
    """The best curve for one weight on the equation, with the windows and samples it needs."""
    # While part of the motion is still guesswork, a parameter that changed sign would stay wrong.
    unseen = bool(samples.derivative) or not samples.kept.any(1).all()
    for _ in range(8):
        objective = Objective(chain, samples, tightness)
        coarse = chain = descend(chain, objective, keep_signs=unseen and tightness <= 1)
        if tightness < 1:
            break
        kept = samples.kept
        if sift:
            samples = without_outliers(samples, objective.fitted(chain), final=False)
        if (kept != samples.kept).mean() < 0.005:
            if (chain := refined(chain, objective, 0.02 / tightness**0.5)) is coarse:
                break
    return chain, samples


def exactly(chain: Chain, samples: Samples, sift: bool) -> tuple[Chain, Samples]:
    """Enforce the equation, and halve rough windows until the curve stands still."""
    still, before = 0, np.zeros_like(samples.y)
    for _ in range(25):
        objective = Objective(chain, samples, EXACT)
        chain = constrain(chain, objective)
        after, root = objective.values(chain.weights), objective.count**0.5
        misfit = np.linalg.norm(objective.misfit(chain)) / root
        change = np.linalg.norm(objective.weights * (after - before)) / root
        still, before = still + 1 if change < 0.02 * misfit + 1e-8 else 0, after
        fewer = without_outliers(samples, objective.fitted(chain), final=True) if sift else samples
        finer = refined(chain, objective, 0.003 * misfit / root + 1e-8)
        if still == 2 or (finer is chain and np.array_equal(fewer.kept, samples.kept)):
            return chain, samples
        chain, samples = finer, fewer
    raise ConvergenceError("the result kept changing as the windows were refined")


def tighten(chain: Chain, samples: Samples, tightness: float, sift: bool) -> tuple[Chain, Samples]:
    """Raise the weight tenfold at a time, then make the equation a constraint."""
    # A weight of w holds the curve to the equation for about w radians of the motion.
    while tightness < 3 * chain.pace * chain.edges[-1]:
        chain, samples = loosely(chain, samples, tightness, sift)
        tightness *= 10
    chain, samples = exactly(chain, samples, sift)
    # A lone sample can look wrong only because the curve was fitted without it. Try it again.
    everything = replace(samples, kept=np.isfinite(samples.y))
    if 0 < (dropped := np.sum(everything.kept & ~samples.kept)) <= 3:
        objective = Objective(chain, everything, EXACT)
        usual = np.mean(objective.misfit(chain)[samples.kept] ** 2)
        total = np.sum(objective.misfit(Step(chain, objective).moved()) ** 2)
        if total < usual * (samples.kept.sum() + 36 * dropped * (1 + 20 / samples.kept.sum())):
            return exactly(chain, everything, sift=False)
    return chain, samples
