"""Finding the cluster and the credentials for it, in the places where kubectl looks."""

import logging
import os
from typing import Any, NamedTuple

from accounting.errors import InputError, LedgerError
from accounting.wording import option

_USUAL_KUBECONFIG = "~/.kube/config"
_CLIENTS_LOGGERS = ("client", "urllib3")


class Credentials(NamedTuple):
    """Where they are. They are read anew after the server turns them down, as tokens expire."""

    kubeconfig: str | None  # One path, or several as in `$KUBECONFIG`. `None` is a pod's account.
    context: str | None

    def new_client(self) -> Any:
        """An `ApiClient` of the official library. Its process-wide defaults are left alone."""
        from kubernetes import client, config

        configuration = _new_configuration()
        try:
            if self.kubeconfig is None:
                config.load_incluster_config(configuration)
            else:
                config.load_kube_config(
                    self.kubeconfig, self.context, configuration, persist_config=False
                )
        except Exception as error:  # A malformed file can raise nearly anything.
            place = self.kubeconfig or "the pod's service account"
            raise InputError(f"cannot use {place}: {_without_secrets(error)}.") from None
        configuration.retries = False  # The watcher tries again, and says why.
        return client.ApiClient(configuration)


def find_credentials(kubeconfig: str | None, context: str | None) -> Credentials:
    """The credentials that the caller names, or else the usual ones."""
    try:
        import kubernetes  # noqa: F401
    except ImportError:
        raise LedgerError(
            "collecting from Kubernetes needs its client. Run "
            "`pip install 'task-accounting[kubernetes]'`."
        ) from None
    paths = kubeconfig or os.environ.get("KUBECONFIG")
    if paths:
        if not any(map(_exists, paths.split(os.pathsep))):
            raise InputError(f"there is no kubeconfig at {paths}.")
        return Credentials(paths, context)
    if _exists(_USUAL_KUBECONFIG):
        return Credentials(_USUAL_KUBECONFIG, context)
    if "KUBERNETES_SERVICE_HOST" in os.environ and context is None:
        return Credentials(kubeconfig=None, context=None)
    raise InputError(
        f"found no kubeconfig, in $KUBECONFIG or at {_USUAL_KUBECONFIG}. Name one with "
        f"{option('kubeconfig')}, or run in a pod with no {option('context')}."
    )


def _exists(path: str) -> bool:
    return os.path.exists(os.path.expanduser(path))


def _new_configuration() -> Any:
    """A blank `Configuration`. In some releases, making one sets the host's log levels."""
    from kubernetes import client

    levels = {name: logging.getLogger(name).level for name in _CLIENTS_LOGGERS}
    configuration = client.Configuration()
    for name, level in levels.items():
        logging.getLogger(name).setLevel(level)
    return configuration


def _without_secrets(error: Exception) -> str:
    """What is wrong with a kubeconfig. A parser's own message may quote the line with a token."""
    from kubernetes.config import ConfigException

    if isinstance(error, ConfigException | OSError):
        return str(error).rstrip(".")
    if mark := getattr(error, "problem_mark", None):
        return f"the YAML is broken at line {mark.line + 1}"
    return "it is not a valid kubeconfig"
