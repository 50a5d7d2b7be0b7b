"""From a request to cached runs."""
