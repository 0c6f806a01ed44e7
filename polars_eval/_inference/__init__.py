"""How sure a number is: influences, one variance, limits and contrasts. It holds no verb."""
