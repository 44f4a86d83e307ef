"""The folder in which the plugins keep their spools by default."""

import os
import tempfile

import pytest

from accounting import Ledger, LedgerError
from accounting.contrib.spools import spool_folder

URL = "postgresql://ada:hunter2@127.0.0.1/ledger"  # Nothing here connects to it.


def test_the_default_spool_is_private_and_one_for_each_ledger(tmp_path, monkeypatch):
    def folder(url):
        return spool_folder(Ledger(url), "celery", None)

    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert folder(URL) == folder(URL.replace("hunter2", "changed")) != folder(f"{URL}2")
    assert folder(URL).parent == tmp_path / "state/accounting-spools"

    folder(URL).parent.chmod(0o777)
    assert folder(URL).parent == tmp_path / f"accounting-spools-{os.getuid()}"
    folder(URL).parent.chmod(0o777)
    with pytest.raises(LedgerError, match="others can write to it"):
        folder(URL)


def test_sources_share_the_default_spool_of_a_database_and_not_of_a_server(tmp_path, monkeypatch):
    """One source's token could not deliver what a process of another has left."""

    def folders(url):
        return {spool_folder(Ledger(url), source, None) for source in ("celery", "dask")}

    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    assert (len(folders(URL)), len(folders("https://127.0.0.1"))) == (1, 2)
