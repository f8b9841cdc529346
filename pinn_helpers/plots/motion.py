"""Pictures of solutions: against time, in the phase plane, and as a swinging pendulum."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..solution import Solution
from . import style


def _colour(label: str, position: int) -> str:
    fixed = {"PINN": style.BLUE, "plain network": style.ORANGE, "spline": style.GREEN}
    return (fixed | {"reference": style.GREY}).get(label, style.COLOURS[position % 6])


def curves(
    ax: Any, solutions: Mapping[str, Any], exact: Any = None, data: Any = None, component: int = 0
) -> None:
    """Draw one component of each labelled solution on `ax`, over the reference and the data."""
    known = [each for each in (exact, *solutions.values()) if isinstance(each, Solution)]
    if exact is not None:
        t = known[0].grid()
        ax.plot(t, np.atleast_2d(exact(t))[component], **style.REFERENCE)
    for position, (label, each) in enumerate(solutions.items()):
        t = (each if isinstance(each, Solution) else known[0]).grid()
        ax.plot(t, np.atleast_2d(each(t))[component], color=_colour(label, position), label=label)
    if data is not None:
        size = 3 if np.size(data[0]) < 100 else 1.5
        ax.plot(data[0], np.atleast_2d(data[1])[component], **style.DATA | {"markersize": size})


def compare(
    solutions: Mapping[str, Any],
    exact: Any = None,
    data: Any = None,
    *,
    labels: Sequence[str] | None = None,
    time: str = "time $t$",
    errors: bool = False,
) -> Figure:
    """One panel for each component. `errors` adds the distance from `exact`, on a log scale."""
    first = next(each for each in (*solutions.values(), exact) if isinstance(each, Solution))
    m = first.components
    labels = labels or (["$u$"] if m == 1 else [f"$u_{{{i + 1}}}$" for i in range(m)])
    fig, axes = style.figure(m + errors, sharex=True, squeeze=False)
    for component, ax in enumerate(axes[:m, 0]):
        curves(ax, solutions, exact, data, component)
        ax.set_ylabel(labels[component])
    if errors:
        for position, (label, each) in enumerate(solutions.items()):
            t = (each if isinstance(each, Solution) else first).grid()
            distance = np.abs(np.atleast_2d(each(t)) - exact(t)).max(0)
            axes[-1, 0].semilogy(t, distance, color=_colour(label, position), linewidth=1)
        # Where a curve crosses the reference its error dives; the dives are of no interest.
        floor = min(np.percentile(line.get_ydata(), 3) for line in axes[-1, 0].lines)
        axes[-1, 0].set_ylim(bottom=floor / 3 or None)
        axes[-1, 0].set_ylabel("absolute error")
    axes[-1, 0].set_xlabel(time)
    style.legend(fig)
    return fig


def panels(
    cases: Mapping[str, tuple[Any, ...]], *, label: str = "$u$", time: str = "time $t$"
) -> Figure:
    """One titled panel for each case, given as (solutions, exact) or (solutions, exact, data)."""
    fig, axes = style.figure(len(cases), sharex=True, squeeze=False)
    for ax, (title, case) in zip(axes.flat, cases.items()):
        curves(ax, *case)
        ax.set_title(title, fontsize=10)
        ax.set_ylabel(label)
    ax.set_xlabel(time)
    style.legend(fig)
    return fig


def phase(
    ax: Any, solutions: Mapping[str, Solution], exact: Solution | None = None, component: int = 0
) -> None:
    """Draw rate against value for one component on `ax`."""
    if exact is not None:
        t = exact.grid()
        ax.plot(exact(t)[component], exact(t, 1)[component], **style.REFERENCE)
    for position, (label, each) in enumerate(solutions.items()):
        t, colour = each.grid(), _colour(label, position)
        ax.plot(each(t)[component], each(t, 1)[component], color=colour, linewidth=1, label=label)


def swing(solution: Solution, exact: Solution, alt: str, frames: int = 100) -> style.Animation:
    """A pendulum with one arm of unit length for each angle, over its reference."""
    fig, (stage, trace) = style.figure(1, 2, height=3.2, width_ratios=[1, 1.4])
    reach = solution.components + 0.15
    stage.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    stage.axis("off")
    (ghost,) = stage.plot([], [], "o-", color=style.GREY, linewidth=7, markersize=13)
    (arms,) = stage.plot([], [], "o-", color=style.BLUE)
    for component in range(solution.components):
        curves(trace, {solution.method: solution}, exact, component=component)
    trace.set(xlabel="time (s)", ylabel="angles (rad)")
    cursor = trace.axvline(solution.t_span[0], color=style.BLACK, linewidth=0.8)
    style.legend(fig)
    times = np.linspace(*solution.t_span, frames)

    def draw(frame: int) -> None:
        for line, source in ((ghost, exact), (arms, solution)):
            angles = source(times[frame])
            line.set_data(np.cumsum([0, *np.sin(angles)]), -np.cumsum([0, *np.cos(angles)]))
        cursor.set_xdata([times[frame]] * 2)

    return style.animate(fig, draw, frames, alt, milliseconds=60)
