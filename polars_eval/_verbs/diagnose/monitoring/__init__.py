"""The steps of `monitor`: its windows, their limits, and what the scores alone say."""
