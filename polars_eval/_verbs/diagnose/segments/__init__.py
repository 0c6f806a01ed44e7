"""The parts of `weak_segments`: hold_out the rows, search one half, and confirm on the other."""
