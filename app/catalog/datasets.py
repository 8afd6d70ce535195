from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Connection, delete, insert, select, update

from app.catalog.database import Record
from app.catalog.tables import datasets
from app.errors import Problem
from models.inputs.description import Description

_description: TypeAdapter[Description] = TypeAdapter(Description)


def add(db: Connection, id: str, name: str) -> None:
    db.execute(insert(datasets).values(id=id, name=name, state="reading"))


def settle(db: Connection, id: str, **values: Any) -> None:
    db.execute(update(datasets).where(datasets.c.id == id).values(values))


def get(db: Connection, id: str, status: int = 404) -> Record:
    if row := db.execute(select(datasets).where(datasets.c.id == id)).first():
        return row
    raise Problem(status, f"There is no dataset {id[:80]!r}. `GET /v1/datasets` lists them.")


def ready(db: Connection, id: str, status: int = 404) -> Record:
    row = get(db, id, status)
    if row.state == "reading":
        raise Problem(409, "The dataset is still being read. Wait until its state is `ready`.")
    if row.state == "failed":
        raise Problem(409, f"The dataset could not be read: {row.error['detail']}")
    return row


def description(db: Connection, id: str) -> Description:
    """Of a dataset that a request's body names."""
    return _description.validate_python(ready(db, id, 422).description)


def remove(db: Connection, id: str) -> None:
    db.execute(delete(datasets).where(datasets.c.id == id))
