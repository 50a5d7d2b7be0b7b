"""Accuracy on images and on pixels."""
