"""Each column by itself: its mutual information with the label, over quantile bins."""

from models.selection.ranking import Ranking, Table


def rank(table: Table, keep: int, seed: int) -> Ranking:
    return Ranking((-table.information).argsort(kind="stable"), table.information.clip(0))
