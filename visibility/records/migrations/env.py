"""Alembic runs this, with the connection that `connection.migrate` gives it."""

from alembic import context

context.configure(
    connection=context.config.attributes["connection"], version_table="record_schema_version"
)
context.run_migrations()
