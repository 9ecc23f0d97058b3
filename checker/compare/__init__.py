"""Running two programs on the same inputs, and deciding whether they differ."""
