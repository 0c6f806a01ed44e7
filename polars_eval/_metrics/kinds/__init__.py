"""The kinds of metric, a module each. A kind says what it reads, and how its values follow."""
