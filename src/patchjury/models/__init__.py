"""Requests to models: retries, limits and cost."""
