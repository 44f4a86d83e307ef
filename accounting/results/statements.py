"""What asking for a statement returns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Statement:
    """x"""
