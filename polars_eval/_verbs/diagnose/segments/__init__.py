"""The parts of `weak_segments`: halve the rows, search one half, and confirm on the other."""
