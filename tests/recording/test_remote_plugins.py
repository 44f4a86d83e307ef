"""The plugins record through a server, in a real worker and a real scheduler."""

from datetime import UTC, datetime

import pytest

from support.books import eventually
from support.celery_site import Site, outcomes, shut_down
from support.installed import package, program
from support.serving import served


@pytest.fixture
def accounts(sqlite_books):
    sqlite_books.set(datetime.now(UTC))
    with served(sqlite_books.ledger) as server:
        yield server


def test_celery_needs_only_the_url_and_a_token(sqlite_books, accounts, tmp_path, monkeypatch):
    package("celery")
    package("redis")
    program("redis-server")
    monkeypatch.setenv("ACCOUNTING_TOKEN", accounts.token(record="celery"))
    with Site(tmp_path, accounts.url) as site:
        worker = site.worker("--pool=solo")
        site.submit("work.apply_async([0], task_id='one')")
        site.await_ends(one=1)
        shut_down(worker)
        eventually(lambda: outcomes(sqlite_books) == {"one": ["completed"]})


def test_dask_takes_the_clients_token_to_the_scheduler(
    sqlite_books, accounts, tmp_path, monkeypatch
):
    package("distributed")
    from accounting.contrib.dask import LedgerPlugin
    from dask_cluster import Cluster

    token = accounts.token(record="dask")
    monkeypatch.setenv("ACCOUNTING_TOKEN", token)
    with Cluster(tmp_path / "dask", environment={"ACCOUNTING_TOKEN": ""}) as cluster:
        cluster.start_worker("only", "--nthreads", "1")
        cluster.client.register_plugin(LedgerPlugin(accounts.url))
        assert cluster.client.submit(abs, -1, key="one").result() == 1
        eventually(lambda: outcomes(sqlite_books) == {"one": ["completed"]})
    assert token not in cluster.log.read_text()
