"""Tables 4 and 5: SSIM against MSE, as the training loss and as the test measure."""

from benchmarks.declarations import Column, Panel, Row, Table
from benchmarks.tables.rows import CATEGORIES, IAE, SAE

_ERRORS = Panel(
    "Error on the good test images",
    "The SSIM error is the mean of 1 - SSIM. MSE is on a scale of 0 to 255.",
    "",
    (Column("SSIM error", "reconstruction_error"), Column("MSE", "squared_error")),
)
_DETECTION = Panel(
    "What each loss does to detection",
    "The paper judges this from pictures. Both models are inspected with SSIM.",
    "",
    (Column("patch AUROC", "patch_auroc"), Column("AUPRO", "aupro")),
)


def _trained_with(loss: str, row: Row, *, published_as: str) -> Row:
    label = f"Trained with {loss.upper()}"
    return Row(row.method, label, lambda _: {"loss": loss}, row.seeds, published_as)


TABLES = tuple(
    Table(
        f"{row.method}_table{number}",
        f"Table {number}: reconstruction error of the {name} autoencoder",
        CATEGORIES,
        rows=(
            _trained_with("ssim", row, published_as=row.method),
            _trained_with("mse", Row(row.method), published_as=f"{row.method}_mse"),
        ),
        panels=(_ERRORS, _DETECTION),
    )
    for number, name, row in ((4, "Simple", SAE), (5, "Inception", IAE))
)
