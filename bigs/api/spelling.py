"""How scores and keys' values are written, in the terminal and in the report."""

from bigs.parameters import spell


def spell_score(score: float) -> str:
    """With a fixed number of decimals, so that a column of scores lines up."""
    return f"{score:.4f}" if score == 0 or 1e-4 <= abs(score) < 1e6 else f"{score:.4g}"


def spell_value(value: object) -> str:
    """As in a job file, with a built-in class by its simple name."""
    if isinstance(value, list | tuple):
        return ", ".join(map(spell_value, value))
    text = f"{value:.10g}" if isinstance(value, float) else spell(value)
    return text.rpartition(".")[2] if text.startswith("bigs.") else text
