"""What erasing a user's name returns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EraseSummary:
    """x"""
