"""What every plot shares. Importing this module imports Matplotlib."""

import io

import matplotlib
from matplotlib.figure import Figure

# Users' names stay text, even with a $ in them.
matplotlib.rcParams.update({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False})


def new_figure(width: float = 7, height: float = 4.8) -> Figure:
    return Figure((width, height), dpi=110, layout="constrained")


def as_png(figure: Figure) -> bytes:
    figure.savefig(file := io.BytesIO(), format="png", pil_kwargs={"compress_level": 3})
    return file.getvalue()
