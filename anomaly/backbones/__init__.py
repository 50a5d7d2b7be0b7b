"""Pretrained networks in Flax, and the mapping from their published weights."""
