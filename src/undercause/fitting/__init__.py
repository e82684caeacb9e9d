"""A whole fit: preparation, restarts and refits."""
