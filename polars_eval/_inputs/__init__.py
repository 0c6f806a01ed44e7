"""From a verb's arguments to checked columns."""
