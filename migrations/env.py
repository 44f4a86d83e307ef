"""Runs migrations on the connection, and in the transaction, that `Ledger.migrate()` hands over."""

from alembic import context

from accounting.store.schema import VERSION_TABLE

context.configure(
    connection=context.config.attributes["connection"],
    version_table=VERSION_TABLE,
    version_table_schema=context.config.attributes["schema"],
)
context.run_migrations()
