"""The book's figures. Drawing one changes no Matplotlib setting.

`compare` and `panels` draw solutions against time, `curves` and `phase` draw on axes of your own,
and `swing` animates a pendulum. `history` draws a run's loss terms, and `windows` the windows of
`solve`. `figure` and `legend` start and finish a figure in the book's style, and `animate` films
one. `REFERENCE`, `PINN` and `DATA` are keywords for `ax.plot`, and `BLUE`, `ORANGE`, `GREEN` and so
on are the colours. The other functions each draw one figure of a chapter.

>>> exact = ph.reference(**ph.systems.PROBLEMS["van_der_pol"])
>>> fig, ax = ph.plots.figure()
>>> ph.plots.phase(ax, {}, exact)
>>> ph.plots.legend(fig)
"""

# ruff: noqa: F401
from .fields import error_map, vibrate
from .fitting import fitted, residuals
from .motion import compare, curves, panels, phase, swing
from .sketches import (
    sketch_beam_and_string,
    sketch_duffing,
    sketch_loss,
    sketch_pendulum,
    sketch_van_der_pol,
)
from .style import (
    BLACK,
    BLUE,
    COLOURS,
    DATA,
    GREEN,
    GREY,
    ORANGE,
    PINN,
    PURPLE,
    REFERENCE,
    SKY,
    YELLOW,
    animate,
    figure,
    legend,
)
from .training import diagnosis, history, learning, spread
from .windows import snapshots, windows
