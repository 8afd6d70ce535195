from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import orjson
from alembic import command
from alembic.config import Config
from sqlalchemy import URL, Connection, Row, Select, Table, create_engine, event, update

from app.catalog.tables import revision

Record = Row[*tuple[Any, ...]]


class Database:
    """`reading` and `writing` each give one transaction. The modules beside this one hold the queries."""

    def __init__(self, file: Path) -> None:
        self._engine = create_engine(
            URL.create("sqlite", database=str(file)),
            connect_args={"timeout": 10, "isolation_level": None},
            json_serializer=lambda value: orjson.dumps(value).decode(),
            json_deserializer=orjson.loads,
            hide_parameters=True,
        )
        self._writer = self._engine.execution_options(writes=True)
        event.listen(self._engine, "connect", _configure)
        event.listen(self._engine, "begin", _begin)

    def reading(self) -> AbstractContextManager[Connection]:
        return self._engine.begin()

    def writing(self) -> AbstractContextManager[Connection]:
        return self._writer.begin()

    def migrate(self) -> None:
        with self.writing() as connection:
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", "app.catalog:migrations")
            command.upgrade(config, "head")

    def close(self) -> None:
        self._engine.dispose()


def _configure(connection: Any, _: object) -> None:
    connection.executescript("PRAGMA journal_mode=WAL; PRAGMA foreign_keys=ON; PRAGMA secure_delete=ON")


def _begin(connection: Connection) -> None:
    # A transaction that reads and then writes must take the lock first, or it fails where it should wait.
    connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.get_execution_options().get("writes") else "BEGIN")


def announce(db: Connection) -> None:
    """Tell every gateway to read the keys, versions, aliases and mappings again."""
    db.execute(update(revision).values(number=revision.c.number + 1))


def page(
    db: Connection, table: Table, query: Select[*tuple[Any, ...]], cursor: int | None, limit: int
) -> tuple[Sequence[Record], str | None]:
    if cursor is not None:
        query = query.where(table.c.position < cursor)
    rows = db.execute(query.order_by(table.c.position.desc()).limit(limit + 1)).all()
    return rows[:limit], str(rows[limit - 1].position) if len(rows) > limit else None
