"""`add(connection=)`: the job is stored if, and only if, the application commits."""

import asyncio
from contextlib import asynccontextmanager
from inspect import isawaitable

import psycopg
import pytest
import sqlalchemy
from psycopg.rows import dict_row
from sqlalchemy.ext.asyncio import (
    AsyncSession,
    async_scoped_session,
    async_sessionmaker,
    create_async_engine,
)
from sqlalchemy.orm import Session, scoped_session, sessionmaker

from tests.postgres.cluster import connect, fresh_store, sql
from tests.postgres.tools import new_database, soon
from tickwork import DuplicateJob, Scheduler, StoreError, after

KINDS = ["psycopg", "psycopg async", "psycopg odd", "psycopg repeatable"]
KINDS += [f"{kind} psycopg" for kind in ("session", "connection", "scoped")]
KINDS += [f"async-{kind} psycopg" for kind in ("session", "connection", "scoped")]
KINDS += ["async-session asyncpg", "session psycopg2"]


async def done(result):
    return await result if isawaitable(result) else result


@asynccontextmanager
async def application(kind, url):
    kind, _, detail = kind.partition(" ")
    engine = None
    if detail == "async":
        connection = await psycopg.AsyncConnection.connect(url)
    elif detail == "odd":
        odd = {"row_factory": dict_row, "cursor_factory": psycopg.RawCursor, "prepare_threshold": 0}
        connection = psycopg.connect(url, client_encoding="LATIN1", **odd)
    elif kind == "psycopg":
        connection = psycopg.connect(url)
        if detail:
            connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
    else:
        make = create_async_engine if "async" in kind else sqlalchemy.create_engine
        engine = make(url.replace("://", f"+{detail}://"))
        connection = await done(
            {
                "session": lambda: Session(engine),
                "scoped": lambda: scoped_session(sessionmaker(engine)),
                "async-session": lambda: AsyncSession(engine),
                "async-scoped": lambda: async_scoped_session(async_sessionmaker(engine), lambda: 1),
            }.get(kind, engine.connect)()
        )
    try:
        yield connection
    finally:
        await done(connection.close())
        await done(engine and engine.dispose())


def make_scheduler(url):
    scheduler = Scheduler(url)
    scheduler.task(name="send")(lambda text="": None)
    return scheduler


@pytest.fixture
def url(postgres_cluster):
    return fresh_store(postgres_cluster.url)


def stored(url):
    return [name for (name,) in sql(url, "SELECT name FROM tickwork_jobs ORDER BY 1")]


@pytest.mark.parametrize("kind", KINDS)
async def test_the_job_follows_the_applications_transaction(postgres_cluster, url, kind):
    scheduler, awkward = make_scheduler(url), "報告 100% %s :x $1 \\ '"

    async with application(kind, postgres_cluster.url) as connection:

        async def add(name, **more):
            await scheduler.add("send", after("1h"), name=name, connection=connection, **more)

        await add("undone")
        await done(connection.rollback())
        await add(awkward, kwargs={"text": awkward}, tags=[awkward])
        with pytest.raises(DuplicateJob):
            await add(awkward)
        await add("second")
        await add("second", replace=True)
        assert stored(url) == []
        await done(connection.commit())
    assert stored(url) == ["second", awkward]


async def test_the_applications_settings_are_as_they_were(url):
    with connect(url, client_encoding="LATIN1") as connection:
        connection.execute("SET LOCAL lock_timeout = '77s'")
        before = connection.execute("SHOW ALL").fetchall()
        await make_scheduler(url).add("send", after("1h"), connection=connection)
        assert connection.execute("SHOW ALL").fetchall() == before
        connection.commit()
        assert connection.execute("SHOW lock_timeout").fetchone() == ("0",)


async def test_autocommit_commits_at_once_except_in_a_block(url):
    scheduler = make_scheduler(url)
    with connect(url, autocommit=True) as connection:
        await scheduler.add("send", after("1h"), name="at once", connection=connection)
        assert stored(url) == ["at once"]
        with connection.transaction(force_rollback=True):
            await scheduler.add("send", after("1h"), name="undone", connection=connection)
    assert stored(url) == ["at once"]


@pytest.mark.parametrize("driver", ["psycopg", "asyncpg"])
async def test_sqlalchemys_autocommit(postgres_cluster, url, driver):
    place = postgres_cluster.url.replace("://", f"+{driver}://")
    engine = create_async_engine(place, isolation_level="AUTOCOMMIT")
    async with engine.connect() as connection:
        await make_scheduler(url).add("send", after("1h"), name="a", connection=connection)
        assert stored(url) == ["a"]
    await engine.dispose()


async def test_a_connection_that_cannot_serve_is_explained(postgres_cluster, url):
    async def refused(connection, kind, message):
        with pytest.raises(kind, match=message):
            await make_scheduler(url).add("send", after("1h"), connection=connection)

    await refused(url, TypeError, "needs a psycopg 3 connection")
    await refused(Session(sqlalchemy.create_engine("sqlite://")), TypeError, "on PostgreSQL")
    with connect(new_database(postgres_cluster)) as connection:
        await refused(connection, ValueError, "is connected to the database 'db_")
        with connection.pipeline():
            await refused(connection, ValueError, "pipeline")
        with pytest.raises(psycopg.Error):
            connection.execute("SELECT 1/0")
        await refused(connection, StoreError, "roll it back")
    await refused(connection, ValueError, "closed")


async def test_a_cancelled_add_leaves_the_connection_usable(postgres_cluster, url):
    scheduler = make_scheduler(url)
    async with (
        application("psycopg async", postgres_cluster.url) as first,
        application("psycopg async", postgres_cluster.url) as second,
    ):
        await scheduler.add("send", after("1h"), name="a", connection=first)
        waiting = asyncio.create_task(
            scheduler.add("send", after("1h"), name="a", connection=second)
        )
        await soon(lambda: sql(url, "SELECT 1 FROM pg_locks WHERE NOT granted"))
        waiting.cancel()
        await first.rollback()
        with pytest.raises(asyncio.CancelledError):
            await waiting
        await scheduler.add("send", after("1h"), name="b", connection=second)
        await second.commit()
    assert stored(url) == ["b"]


async def test_rows_that_the_application_holds_stall_no_other_job(url):
    scheduler, ran, may_end = Scheduler(url + "&call_timeout=1h"), [], asyncio.Event()

    @scheduler.task
    async def note(text):
        ran.append(text)
        await may_end.wait()

    async with scheduler:
        await scheduler.add(note, after(0), name="held", kwargs={"text": "old"})
        await soon(lambda: ran)
        with connect(url) as connection:
            again = {"name": "held", "kwargs": {"text": "new"}, "replace": True}
            await scheduler.add(note, after("1ms"), connection=connection, **again)
            may_end.set()
            async with asyncio.timeout(30):
                for text in "abc":
                    await scheduler.add(note, after(0), kwargs={"text": text})
                    await soon(lambda text=text: text in ran)
        await soon(lambda: "new" in ran)
        assert (await scheduler["held"].history())[-1].outcome == "ok"
    assert ran == ["old", "a", "b", "c", "new"]
