"""The classifiers. To add one, write its module and name it in `AnyChoice`."""

from typing import Annotated

from pydantic import Field

from models.classifiers.auto import Auto
from models.classifiers.dml import Dml
from models.classifiers.logistic import Logistic
from models.classifiers.mil import Mil
from models.classifiers.resnet50 import Resnet50
from models.classifiers.svm import Svm

AnyChoice = Annotated[Auto | Logistic | Svm | Dml | Mil | Resnet50, Field(discriminator="method")]
DEFAULTS: dict[str, AnyChoice] = {"table": Auto(), "images": Dml()}
