"""Where and when a model fails."""
