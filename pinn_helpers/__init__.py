"""The library of the book Physics-Informed Neural Networks for Oscillating Systems."""

from . import plots, systems
from .files.public import public_pendulum
from .files.recordings import read_recording
from .files.tables import data_path, study
from .fitting.fit import fit
from .fitting.fitted import Fit
from .forcing import interpolate
from .ode import ODE
from .solution import ConvergenceError, Solution, error
from .solving.reference import reference
from .solving.solve import solve
from .training.conditions import Condition
from .training.family import Family
from .training.losses import Term
from .training.minimise import minimise
from .training.model import Model
from .training.optimisers import LBFGS, Adam, GaussNewton
from .training.train import train

# The reference appendix follows this order.
__all__ = [
    "ODE", "interpolate", "solve", "reference", "Solution", "error", "ConvergenceError",
    "read_recording", "fit", "Fit",
    "train", "Adam", "LBFGS", "GaussNewton", "Condition", "Family", "Model", "Term", "minimise",
    "systems", "plots", "study", "data_path", "public_pendulum",
]  # fmt: skip
