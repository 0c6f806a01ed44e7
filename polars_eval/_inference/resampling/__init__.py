"""The bootstrap, with each resample as a weighting of the distinct rows."""
