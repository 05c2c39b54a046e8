"""The cluster's queue, on Procrastinate. A job only says "look at this conversation".

What is owed stands in each conversation's `wake_at`, and the sweep makes jobs of it. So a job can be lost or doubled
without harm, and timers stay out of the queue, where each fetch would have to read past them all.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext, suppress
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from typing import Any
from urllib.parse import quote, unquote

from procrastinate import SyncPsycopgConnector
from procrastinate.exceptions import AlreadyEnqueued, ConnectorException
from procrastinate.jobs import Job
from procrastinate.manager import JobManager
from procrastinate.schema import SchemaManager

from cuecard.storage.conversations import Owner, due
from cuecard.storage.locks import lock_number
from cuecard.storage.postgres import Postgres, PostgresConnection, held_locks

TASK = "advance"
SWEPT_AT_ONCE = 1000


def create(database: Postgres) -> None:
    with database.transaction() as connection, _manager(connection) as manager:
        connection.lock("schema")
        if not manager.check_connection():  # it looks for its tables
            SchemaManager(manager.connector).apply_schema()


def queue_of(owner: Owner) -> str:
    """Each bot has a queue of its own. A queue's name has at most 128 characters, and an id can have more."""
    return f"{owner.kind}-{lock_number(owner.name)}"


def enqueue(
    connection: PostgresConnection, owner: Owner, ids: Collection[str], failures: int = 0, delay: float = 0
) -> None:
    """Give each conversation a job, unless one is waiting. A delayed job gives way to the new one."""
    connection.execute("SET LOCAL synchronous_commit = off")
    queue = queue_of(owner)
    with _manager(connection) as manager:
        for id in ids:
            job = _job(queue, id, failures, delay).evolve(queueing_lock=_job_lock(queue, id))
            if not _defer(connection, manager, job):
                for waiting in manager.list_jobs(status="todo", queueing_lock=job.queueing_lock):
                    if waiting.id and waiting.lock is None:
                        manager.cancel_job_by_id(waiting.id, delete_job=True)
                        _defer(connection, manager, job)


def sweep(connection: PostgresConnection, owner: Owner, now: float, suspects: Collection[int]) -> list[int]:
    """Enqueue what is due and in nobody's hands, and retry the jobs of dead or frozen workers.

    Those are the running jobs whose conversations nobody has locked. A job that is just starting or ending looks the
    same, so this gives them back as `suspects` for the next sweep to confirm.
    """
    queue = queue_of(owner)
    if connection.execute("SELECT pg_try_advisory_xact_lock(?)", (-lock_number(queue),)).fetchone() == (False,):
        return list(suspects)
    connection.execute("SET LOCAL synchronous_commit = off")
    with _manager(connection) as manager:
        jobs, held = manager.list_jobs(queue=queue), held_locks(connection)
        unlocked = [job for job in jobs if job.status == "doing" and lock_number(_conversation(job)) not in held]
        for job in unlocked:
            if job.id in suspects:
                _retry(connection, manager, job)
        taken = held | {lock_number(_conversation(job)) for job in jobs}
        delayed = sum(job.lock is None for job in jobs)
        ids = due(connection, owner, now, SWEPT_AT_ONCE + len(held) + delayed)
        if new := [_job(queue, id) for id in ids if lock_number(id) not in taken]:
            manager.batch_defer_jobs(new)  # without queueing locks, one of which would refuse the whole batch
    return [job.id for job in unlocked if job.id]


def _job(queue: str, id: str, failures: int = 0, delay: float = 0) -> Job:
    """A delayed job has no lock, so that it holds up no other. The id is quoted, since `jsonb` cannot hold NUL."""
    arguments: dict[str, Any] = {"id": quote(id), "failures": failures}
    job = Job(queue=queue, task_name=TASK, lock=_job_lock(queue, id), queueing_lock=None, task_kwargs=arguments)
    return job.evolve(lock=None, scheduled_at=datetime.now(UTC) + timedelta(seconds=delay)) if delay else job


def _job_lock(queue: str, id: str) -> str:
    """PostgreSQL logs it with each refused job, so it is not the id, which grants access.

    Locks reach across queues, and a job that is left in a queue without workers must hold up no other.
    """
    return str(lock_number(f"{queue} {id}"))


def _conversation(job: Job) -> str:
    return unquote(str(job.task_kwargs["id"]))


def _defer(connection: PostgresConnection, manager: JobManager, job: Job) -> bool:
    with suppress(AlreadyEnqueued), connection.raw.transaction():
        manager.defer_job(job)
        return True
    return False


def _retry(connection: PostgresConnection, manager: JobManager, job: Job) -> None:
    """This fails if the job has just ended, or another has just taken its queueing lock. The next sweep sees which."""
    assert job.id
    with suppress(ConnectorException), connection.raw.transaction():
        for waiting in manager.list_jobs(status="todo", queueing_lock=_job_lock(job.queue, _conversation(job))):
            assert waiting.id
            manager.cancel_job_by_id(waiting.id, delete_job=True)
        manager.retry_job_by_id(job.id, retry_at=datetime.fromtimestamp(0, UTC))  # due at once, by any clock


@contextmanager
def _manager(connection: PostgresConnection) -> Iterator[JobManager]:
    """Procrastinate's calls, made within one of the store's transactions."""
    pool: Any = SimpleNamespace(connection=lambda: nullcontext(connection.raw))
    connector = SyncPsycopgConnector()
    connector.open(pool)
    try:
        yield JobManager(connector)
    except ConnectorException as error:
        raise error.__cause__ or error from None  # the store explains psycopg's errors, and retries after deadlocks
