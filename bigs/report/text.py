"""How the summary and the page write numbers and names."""

import re

METRIC_NAMES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "f1": "F1",
    "auc": "AUC",
    "log_loss": "Log loss",
    "average_precision": "Average precision",
    "deviance": "Deviance",
    "pinball": "Pinball loss",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "mean_cost": "Mean cost",
    "silhouette": "Silhouette",
}
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]")


def number(value: float, digits: int = 4) -> str:
    if 10**digits - 1 < abs(value) < 1e13:
        return f"{value:,.0f}"
    return f"{value:.{digits}g}"


def spell_score(score: float) -> str:
    """With a fixed number of decimals, so that a column of scores lines up."""
    return f"{score:.4f}" if score == 0 or 1e-4 <= abs(score) < 1e6 else f"{score:.4g}"


def score(value: float) -> str:
    return number(value, 3) if abs(value) >= 100 else spell_score(value)


def printable(text: str) -> str:
    """Without the characters that SVG or UTF-8 cannot hold."""
    return _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", text)


def chart_label(text: str, limit: int = 24) -> str:
    """Both ends are kept, since names often differ only in their last part."""
    half = limit // 2
    return printable(text if len(text) <= limit else f"{text[:half]}…{text[1 - half :]}")
