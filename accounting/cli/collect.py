"""Fetch records from a running scheduler."""

from accounting.cli import collect_flyte, collect_kubernetes

EXAMPLES = f"{collect_kubernetes.EXAMPLES}\n{collect_flyte.EXAMPLES}"

SUBCOMMANDS = {"kubernetes": collect_kubernetes, "flyte": collect_flyte}
