import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import true

from app.catalog import jobs, tables, versions
from app.catalog.database import Database
from workers.jobs.base import NewVersion, Outcome
from workers.jobs.train import Train

OUTCOME = Outcome(version=NewVersion("m", {}, promote=False))


@pytest.fixture
def db(tmp_path):
    database = Database(tmp_path / "catalog.sqlite")
    database.migrate()
    with database.writing() as connection:
        jobs.add(connection, "job", Train(dataset="d", model="m"), "admin")
        yield connection
    database.close()


def test_the_migrations_make_the_schema(db):
    assert compare_metadata(MigrationContext.configure(db), tables.metadata) == []


def test_a_job_makes_one_version_however_often_it_ran(db):
    [stale] = jobs.claim(db, "one gateway", 5)
    assert jobs.claim(db, "another", 5) == []
    jobs.requeue(db, true(), lost=True)
    [current] = jobs.claim(db, "another", 5)
    assert not jobs.renew(db, "job", stale.attempt, "late", 0.5)
    published = [jobs.publish(db, "job", attempt, OUTCOME) for attempt in (stale.attempt, *[current.attempt] * 2)]
    assert (published, versions.numbers_of(db, "m")) == ([False, True, False], [1])


def test_a_cancelled_job_is_not_published(db):
    [job] = jobs.claim(db, "gateway", 1)
    assert jobs.cancel(db, "job")
    assert not jobs.publish(db, "job", job.attempt, OUTCOME)


def test_losses_are_bounded_and_clean_stops_are_not_losses(db):
    for lost in [False] * 10 + [True] * (jobs.MOST_LOSSES + 1):
        assert jobs.claim(db, "gateway", 1)
        jobs.requeue(db, true(), lost=lost)
    assert "interrupted 6 times" in jobs.get(db, "job").error["detail"]
