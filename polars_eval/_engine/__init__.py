"""From a reading of a log to a table of metrics. It holds no verb."""
