"""A cell's figures as they read on a page."""

from benchmarks.cell import Cell
from benchmarks.measures import MEASURES

_THRESHOLDS_LISTED = 3
_PERCENTAGES = ("rate", "share")


def _number(value: float, metric: str) -> str:
    if metric == "ssim_weight":
        return f"{value:g}:1"
    digits = {"fraction": 3, "amount": 1, "setting": 1}
    style = MEASURES[metric].style
    if style == "gain":
        return f"{value:+z.3f}"
    if style in ("count", "size"):
        return f"{value:,.{0 if style == 'size' else 1}f}".removesuffix(".0")
    return f"{100 * value:.1f}" if style in _PERCENTAGES else f"{value:.{digits[style]}f}"


def ours(cell: Cell) -> str:
    if cell.value is None:
        return cell.note.partition(":")[0]
    is_rate = MEASURES[cell.metric].style in _PERCENTAGES
    text = f"**{_number(cell.value, cell.metric)}{'%' * is_rate}**"
    if cell.seed_std is not None and MEASURES[cell.metric].style != "size":
        text += f" ±{_number(cell.seed_std, cell.metric).lstrip('+')}"
    if cell.correct is not None:
        text += f" {round(cell.correct, 1):g}/{cell.n}"
    if cell.low is not None and cell.high is not None:
        ends = (cell.low, cell.high)
        low, high = (f"{100 * end:.0f}" if is_rate else _number(end, cell.metric) for end in ends)
        text += f" ({low}{' to ' if MEASURES[cell.metric].style == 'gain' else '-'}{high})"
    return text


def published(cell: Cell) -> str:
    if cell.paper is None:
        return ""
    if MEASURES[cell.metric].style == "rate":
        return f"{100 * cell.paper:g}%"
    return f"{cell.paper:,.12g}" + (":1" if cell.metric == "ssim_weight" else "")


def thresholds(cell: Cell) -> str:
    texts = dict.fromkeys(f"{threshold:.3g}" for threshold in cell.thresholds)
    if len(texts) > _THRESHOLDS_LISTED:
        return f"{min(cell.thresholds):.3g} to {max(cell.thresholds):.3g}"
    return ", ".join(texts)
