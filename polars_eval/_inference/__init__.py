"""From metrics and their rows to estimates and differences. It holds no verb."""
