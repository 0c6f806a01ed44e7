"""The small tables that rows reduce to. Every metric is a formula over one of them."""
