"""The cluster's queue, in Procrastinate's tables. A job only says "look at this conversation".

What is owed stands in each conversation's `wake_at`, and the sweep makes jobs of it. So a job can be lost or doubled
without harm, and timers stay out of the queue, where each fetch would have to read past them all.
"""

from __future__ import annotations

from collections.abc import Collection

from procrastinate.schema import SchemaManager

from cuecard.storage.database import Connection
from cuecard.storage.locks import lock_number
from cuecard.storage.postgres import Postgres, held_locks

TASK = "advance"
SWEPT_AT_ONCE = 1000

# Below, `status::text` and `OFFSET 0` leave the planner no way to a conversation's jobs but our index.
_JOBS_OF = "procrastinate_jobs WHERE args->>'id' ="
_ENQUEUE = f"""
WITH hastened AS (DELETE FROM {_JOBS_OF} ANY($2::text[]) AND status::text = 'todo' AND lock IS NULL)
SELECT set_config('synchronous_commit', 'off', true), procrastinate_defer_jobs_v1(ARRAY(
    SELECT (
        $1::text, '{TASK}', 0, CASE WHEN $4::float8 = 0 THEN name END, NULL,
        jsonb_build_object('id', name, 'failures', $3::int), CASE WHEN $4 > 0 THEN now() + $4 * interval '1s' END
    )::procrastinate_job_to_defer_v1
    FROM unnest($2) name
    WHERE NOT EXISTS (SELECT FROM {_JOBS_OF} name AND status::text = 'todo' AND lock IS NOT NULL OFFSET 0)
))"""


def create(database: Postgres) -> None:
    with database.transaction() as connection:
        connection.lock("schema")
        if connection.execute("SELECT to_regclass('procrastinate_jobs')").fetchone() == (None,):
            connection.raw.execute(SchemaManager.get_schema())
            connection.execute("CREATE INDEX jobs_by_conversation ON procrastinate_jobs ((args->>'id'))")


def enqueue(connection: Connection, kind: str, ids: Collection[str], failures: int = 0, delay: float = 0) -> None:
    """Give each conversation a job, unless one is waiting. A delayed job has no lock, so that it holds up no other."""
    connection.execute(_ENQUEUE, (kind, list(ids), failures, delay))


def sweep(connection: Connection, kind: str, now: float, suspects: Collection[int]) -> list[int]:
    """Enqueue what is due and in nobody's hands, and replace the jobs of dead or frozen workers.

    Those are the running jobs whose conversations nobody has claimed. A job that is just starting or ending looks the
    same, so this gives them back as `suspects` for the next sweep to confirm.
    """
    if connection.execute("SELECT pg_try_advisory_xact_lock(?)", (-lock_number(kind),)).fetchone() == (False,):
        return list(suspects)
    query = "SELECT id, args->>'id' FROM procrastinate_jobs WHERE status = 'doing' AND queue_name = ?"
    running, held = connection.execute(query, (kind,)).fetchall(), held_locks(connection)
    unclaimed = {job: id for job, id in running if lock_number(id) not in held}
    stalled = {job: id for job, id in unclaimed.items() if job in suspects}
    if stalled:
        connection.execute("DELETE FROM procrastinate_jobs WHERE id = ANY(?)", (list(stalled),))
    query = (
        "SELECT id FROM conversations c WHERE wake_at <= ? AND kind = ?"
        f' AND NOT EXISTS (SELECT FROM {_JOBS_OF} c.id COLLATE "default" OFFSET 0) ORDER BY wake_at LIMIT ?'
    )
    due = connection.execute(query, (now, kind, SWEPT_AT_ONCE + len(held)))
    if ids := [*stalled.values(), *(id for (id,) in due if lock_number(id) not in held)]:
        enqueue(connection, kind, dict.fromkeys(ids))
    return list(unclaimed)
