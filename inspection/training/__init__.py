"""Training any method: its inputs, the loop, checkpoints and pretrained weights."""
