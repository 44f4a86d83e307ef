"""Alembic migrations. They are installed as `accounting.migrations`."""
