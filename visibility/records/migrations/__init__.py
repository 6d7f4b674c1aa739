"""Alembic's migrations. Replicas of two releases share a database, so each only adds."""
