"""Opens the embedded SQLite or a PostgreSQL, and brings its schema up to date."""

import sqlite3
import threading
import zlib
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection, Engine, QueuePool, create_engine, event, func, select

from visibility.model.names import APP
from visibility.records.queries import UnavailableError

READERS = 4
_POOL = {"pool_size": 2, "max_overflow": READERS, "hide_parameters": True}
# A server that has gone without a word is given up after about half a minute.
_DEFAULTS = {
    "application_name": APP,
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "4",
    "tcp_user_timeout": "30000",
}
_MIGRATING = threading.Lock()


def sqlite_engine(directory: Path) -> Engine:
    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(
            directory / "records.sqlite", 30, check_same_thread=False, isolation_level=None
        )
        # Readers then never wait for the writer.
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = NORMAL")
        # The container has no other directory to write in.
        connection.execute("PRAGMA temp_store = MEMORY")
        return connection

    engine = create_engine("sqlite://", creator=connect, poolclass=QueuePool, **_POOL)
    # Python's driver would leave a migration's statements outside the transaction.
    event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))
    return engine


def postgresql_engine(url: str) -> Engine:
    """Takes whatever libpq does. Nothing is checked until the first connection."""
    import psycopg
    from psycopg.conninfo import conninfo_to_dict

    def connect() -> object:
        try:
            given = conninfo_to_dict(url)
        except psycopg.ProgrammingError:
            given = {}
        if not given:
            # libpq's own message would quote it, password and all.
            raise UnavailableError("its URL is not like postgresql://USER:PASSWORD@HOST/DATABASE")
        return psycopg.connect(**_DEFAULTS | given)  # type: ignore[arg-type]

    def begin(connection: Connection) -> None:
        # A replica that is paused in a transaction must not keep its locks from the others.
        connection.exec_driver_sql(
            "SELECT set_config('statement_timeout', '60s', true), set_config('jit', 'off', true), "
            "set_config('idle_in_transaction_session_timeout', '20s', true)"
        )

    engine = create_engine("postgresql+psycopg://", creator=connect, pool_pre_ping=True, **_POOL)
    event.listen(engine, "begin", begin)
    return engine


def migrate(connection: Connection) -> None:
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(zlib.crc32(APP.encode()))))
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", f"{__package__}:migrations")
    try:
        # Alembic keeps its context in a global.
        with _MIGRATING:
            command.upgrade(config, "head")
    except CommandError as error:
        raise UnavailableError(f"its schema is of a later release: {error}") from None
