import polars as pl
import pytest

from models.errors import InputError
from models.inputs.labels import UNKNOWN_CLASS, UNLABELLED, Labelling


@pytest.mark.parametrize(
    ("counts", "classes", "positive"),
    [
        ({"0": 1, "1": 9}, ["0", "1"], "1"),
        ({"YES": 8, "yes.": 1, "NO": 2, "?": 3}, ["NO", "YES"], "YES"),
        ({"B": 1, "M": 9}, ["B", "M"], "M"),
        ({"left": 2, "right": 9}, ["left", "right"], "left"),
        ({"10": 1, "2": 3, "2.0": 1, "1": 1}, ["1", "2", "10"], None),
    ],
)
def test_classes_keep_their_spelling_and_the_disease_is_found(counts, classes, positive):
    found, index = Labelling({}).classes(counts, None)
    assert (found, None if index is None else found[index]) == (classes, positive)


def test_labels_are_merged_and_blanked_as_asked():
    labelling = Labelling({"2": "1", "3": "1"}, ["9"])
    assert labelling.classes({"0": 4, "1": 1, "2": 1, "3.0": 1, "9": 1}, "0") == (["0", "1"], 0)
    codes = labelling.encode(pl.Series(["0", "3.0", "9", None, "7"]), ["0", "1"])
    assert codes.tolist() == [0, 1, UNLABELLED, UNLABELLED, UNKNOWN_CLASS]


def test_a_misspelt_label_in_the_map_is_refused():
    with pytest.raises(InputError, match="`label_map` names 'sik'"):
        Labelling({"sik": "ill"}).classes({"sick": 2, "well": 2}, None)
