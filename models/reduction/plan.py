"""What a list of reductions means for a dataset, decided from its description alone."""

from collections.abc import Sequence

from models.errors import InputError
from models.inputs.description import Description
from models.reduction.options import Reduction


def settled(reductions: Sequence[Reduction], dataset: Description, columns: int, classes: int) -> list[Reduction]:
    """The reductions with `over` filled in, once they are shown to be possible. `columns` is a table's width."""
    found: list[Reduction] = []
    for options in reductions:
        if found and found[-1].over == "channels":
            raise InputError("A set whose channels are reduced cannot be reduced again. Reduce its root instead.")
        allowed = ("channels", "images") if dataset.kind == "images" and not found else ("rows",)
        if (over := options.over or allowed[0]) not in allowed:
            raise InputError(f"`over` must be {' or '.join(f'`{each}`' for each in allowed)} for this dataset.")
        rows, labels = dataset.rows, classes
        if dataset.kind == "images" and over != "rows":
            if dataset.slides:
                raise InputError("Whole slides cannot be reduced.")
            columns = dataset.bands * (1 if over == "channels" else options.size**2)
            if over == "channels":
                rows, labels = dataset.pixels, len(dataset.pixel_classes) or classes
        options.check_shape(rows, columns, labels)
        found.append(options.model_copy(update={"over": over}))
        columns = (
            options.components
            if isinstance(options.components, int)
            else options.most_components(rows, columns, labels)
        )
    return found
