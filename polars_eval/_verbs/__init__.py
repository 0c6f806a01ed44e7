"""The verbs that evaluate a log: a file for each, or a folder for a large one."""
