"""The bootstrap. It imports NumPy, so the verbs import it only when they run."""
