"""A log's whole evaluation as one chart."""
