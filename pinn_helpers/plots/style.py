"""One palette and one kind of figure for the whole book."""

import io
from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass
from html import escape
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

# Okabe and Ito's colours, which readers with the common kinds of colour blindness tell apart.
BLUE, ORANGE, GREEN, PURPLE = "#0072B2", "#D55E00", "#009E73", "#CC79A7"
YELLOW, SKY, GREY, BLACK = "#E69F00", "#56B4E9", "#BBBBBB", "#222222"
COLOURS = [BLUE, ORANGE, GREEN, PURPLE, YELLOW, SKY]

# Keywords for ax.plot: each kind of curve looks the same in every chapter.
REFERENCE: dict[str, Any] = dict(color=GREY, linewidth=4, zorder=1, label="reference")
PINN: dict[str, Any] = dict(color=BLUE, label="PINN")
DATA: dict[str, Any] = dict(color=BLACK, marker="o", markersize=3, linestyle="", label="data")


class Page(Figure):
    """A figure that a notebook shows once, even as the last value of a cell."""

    def _ipython_display_(self) -> None:
        from IPython.display import display

        picture = io.BytesIO()
        self.savefig(picture, format="png")
        display({"image/png": b64encode(picture.getvalue()).decode()}, raw=True)
        plt.close(self)


def figure(rows: int = 1, columns: int = 1, height: float = 0, **options: Any) -> tuple[Any, Any]:
    """`plt.subplots` at the page's width; `height` is in inches."""
    size = (7.2, height or 1.2 + 1.6 * rows)
    fig, axes = plt.subplots(
        rows, columns, figsize=size, dpi=130, layout="constrained", FigureClass=Page, **options
    )
    for ax in fig.axes:
        ax.set_prop_cycle(color=COLOURS)
        ax.spines[["top", "right"]].set_visible(False)
    return fig, axes


def legend(fig: Figure) -> None:
    """One legend for all panels, above them, where it covers nothing."""
    entries: dict[str, Any] = {}
    for ax in fig.axes:
        for handle, label in zip(*ax.get_legend_handles_labels()):
            entries.setdefault(label, handle)
    columns = 5 if sum(map(len, entries)) < 45 else 3
    fig.legend(entries.values(), entries, loc="outside upper center", ncols=columns, frameon=False)


@dataclass(repr=False)
class Animation:
    """A GIF that shows in a notebook and on the site without a kernel."""

    gif: bytes
    alt: str

    def _repr_html_(self) -> str:
        source = f"data:image/gif;base64,{b64encode(self.gif).decode()}"
        return f'<img src="{source}" alt="{escape(self.alt)}" style="max-width:100%">'


def animate(
    fig: Figure, draw: Callable[[int], Any], frames: int, alt: str, milliseconds: int = 80
) -> Animation:
    """Film `fig`, calling `draw(i)` before each frame. `alt` describes it to a screen reader."""
    fig.set_dpi(100)
    pictures = []
    for frame in range(frames):
        draw(frame)
        raw = io.BytesIO()
        fig.savefig(raw, format="rgba", dpi=100)
        fig.set_layout_engine("none")  # or the panels would shift as the titles change
        width, height = fig.canvas.get_width_height()
        pixels = np.frombuffer(raw.getvalue(), np.uint8).reshape(height, width, 4)
        pictures.append(Image.fromarray(pixels[..., :3]))
    plt.close(fig)
    # One small palette for all frames lets the GIF store only what changes.
    palette = pictures[-1].quantize(24, Image.Quantize.MAXCOVERAGE)
    first, *rest = (each.quantize(palette=palette, dither=Image.Dither.NONE) for each in pictures)
    film = io.BytesIO()
    durations = [milliseconds] * (frames - 1) + [1500]
    first.save(film, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)
    return Animation(film.getvalue(), alt)
