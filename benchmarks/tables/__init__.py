"""Every table, as a declaration."""

from benchmarks.tables import (
    ablation,
    accuracy,
    clustering,
    counts,
    experiments,
    leaderboard,
    parity,
    reconstruction,
    tsdnet,
)

TABLES = (
    *counts.TABLES,
    *reconstruction.TABLES,
    experiments.TABLE_6,
    accuracy.TABLE_7,
    *accuracy.PATCH_TABLES,
    *accuracy.IMAGE_TABLES,
    accuracy.TABLE_14,
    accuracy.TABLE_15,
    experiments.GAP_EXPERIMENTS,
    clustering.DEC_ABLATION,
    *tsdnet.TABLES,
    ablation.TSDNET_ABLATION,
    leaderboard.LEADERBOARD,
    leaderboard.FALSE_ALARMS,
    leaderboard.STRAY_DEFECTS,
    *parity.TABLES,
)
