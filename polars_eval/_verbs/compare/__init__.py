"""Verbs that say how sure a number is, and which model is better."""
