"""The shell around the methods: registry, training loop, calibration and metrics."""
