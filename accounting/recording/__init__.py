"""What a scheduler master calls."""
