"""`memory`: nearest neighbours among the DINOv2 features of good images."""
