"""Every table, as a declaration."""

from benchmarks.tables import autoencoder, experiments, leaderboard, parity, tsdnet

TABLES = (
    *autoencoder.COUNT_TABLES,
    *autoencoder.RECONSTRUCTION_TABLES,
    experiments.TABLE_6,
    autoencoder.TABLE_7,
    *autoencoder.PATCH_TABLES,
    *autoencoder.IMAGE_TABLES,
    autoencoder.TABLE_14,
    autoencoder.TABLE_15,
    experiments.GAP_EXPERIMENTS,
    experiments.DEC_ABLATION,
    *tsdnet.TABLES,
    tsdnet.TSDNET_ABLATION,
    leaderboard.LEADERBOARD,
    leaderboard.FALSE_ALARMS,
    leaderboard.STRAY_DEFECTS,
    *parity.TABLES,
)
