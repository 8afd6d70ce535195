"""Keys, datasets, jobs, model versions and aliases."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _required(name: str, kind: Any = sa.String, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, **options)


def _table(name: str, key: list[str], *columns: Any, **options: Any) -> sa.Table:
    return op.create_table(name, *columns, sa.PrimaryKeyConstraint(*key, name=f"pk_{name}"), **options)


def _listed(name: str, unique: list[list[str]], *columns: Any) -> None:
    common = _required("position", sa.Integer), _required("created_at", sa.Double)
    constraints = [sa.UniqueConstraint(*each, name=f"uq_{name}_{each[0]}") for each in unique]
    _table(name, ["position"], *common, *columns, *constraints, sqlite_autoincrement=True)


def upgrade() -> None:
    _listed(
        "keys",
        [["id"], ["digest"]],
        *map(_required, ["id", "name", "role"]),
        _required("digest", sa.LargeBinary),
    )
    _listed(
        "datasets",
        [["id"]],
        *map(_required, ["id", "name", "state"]),
        sa.Column("parent", sa.String),
        sa.Column("attempt", sa.Integer),
        *(sa.Column(name, sa.JSON) for name in ["description", "error"]),
    )
    _listed(
        "jobs",
        [["id"], ["idempotency_key"]],
        *map(_required, ["id", "kind", "state", "stage"]),
        *(_required(name, sa.JSON) for name in ["request", "artifacts"]),
        *(_required(name, sa.Integer) for name in ["attempt", "losses"]),
        _required("fraction", sa.Double),
        sa.Column("version", sa.Integer),
        *(sa.Column(name, sa.String) for name in ["dataset", "model", "idempotency_key", "owner"]),
        *(sa.Column(name, sa.JSON) for name in ["result", "error"]),
        *(sa.Column(name, sa.Double) for name in ["lease_until", "started_at", "ended_at"]),
    )
    op.create_index("ix_datasets_parent", "datasets", ["parent"])
    op.create_index("ix_jobs_state", "jobs", ["state"])
    op.create_index("ix_jobs_dataset", "jobs", ["dataset"])
    _table("models", ["name"], _required("name"), _required("last_version", sa.Integer))
    _listed(
        "versions",
        [["model", "version"]],
        *map(_required, ["model", "job"]),
        *(_required(name, sa.Integer) for name in ["version", "attempt"]),
        _required("page", sa.JSON),
        sa.ForeignKeyConstraint(["model"], ["models.name"], name="fk_versions_model"),
    )
    _table(
        "aliases",
        ["model", "alias"],
        *map(_required, ["model", "alias"]),
        _required("version", sa.Integer),
        sa.ForeignKeyConstraint(["model", "version"], ["versions.model", "versions.version"], name="fk_aliases_model"),
    )
    counter = _table("revision", ["number"], _required("number", sa.Integer, autoincrement=False))
    op.bulk_insert(counter, [{"number": 0}])
