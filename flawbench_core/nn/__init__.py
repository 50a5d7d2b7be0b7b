"""Convolutions and pooling in the forms that each device computes fastest."""
