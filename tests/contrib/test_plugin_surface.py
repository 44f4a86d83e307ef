"""Programs that use a plugin keep working. These names may gain arguments, and never lose any."""

import inspect

from support.installed import package


def defaults_of(function):
    """Each of a function's parameters, with its default, or `...` if it is required."""
    return {
        name: ... if parameter.default is parameter.empty else parameter.default
        for name, parameter in inspect.signature(function).parameters.items()
    }


def test_the_dask_plugin_has_the_names_on_record():
    package("distributed")
    from accounting.contrib import dask

    assert dask.__all__ == ["LedgerPlugin", "dask_setup"]
    assert defaults_of(dask.LedgerPlugin) == {
        "db": ...,
        "source": "dask",
        "resource_pool": "default",
        "spool": None,
        "heartbeat_every": 1,
    }
    flags = {flag for option in dask.dask_setup.params for flag in option.opts}
    names = ("db", "schema", "source", "resource-pool", "spool", "heartbeat-every")
    assert flags == {f"--ledger-{name}" for name in names}


def test_the_celery_plugin_has_the_names_on_record():
    package("celery")
    from accounting.contrib import celery

    assert celery.__all__ == ["install"]
    assert defaults_of(celery.install) == {
        "app": ...,
        "db": ...,
        "source": "celery",
        "spool": None,
        "heartbeat_every": 5,
    }
