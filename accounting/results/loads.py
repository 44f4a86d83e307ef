"""What loading the policy returns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LoadSummary:
    """x"""
