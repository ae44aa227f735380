"""How to read an explanation, in words that the terminal and the report share."""

from bigs.model.explanation import Explanation
from bigs.model.explanation.sentences import spell_number


def how_to_read(explanation: Explanation) -> str:
    outputs, label = explanation["outputs"], explanation["label"]
    if explanation["classes"]:
        whose = f'"{outputs[0]}"' if len(outputs) == 1 else "the class that is named, against a typical one"
        what = f"multiply the odds of {whose}" if explanation["ratio"] else f"add to the score of {whose}"
    elif explanation["ratio"] == "odds":
        what = f'multiply the odds p / (1 − p) of the predicted "{label}"'
    else:
        what = f'{"multiply" if explanation["ratio"] else "add to"} the predicted "{label}"'
    return f"Effects {what}, with the other columns held as they are."


def bounds_in_words(explanation: Explanation) -> list[str]:
    """A sentence, if the model has bounds."""
    if not explanation["bounds"]:
        return []
    least, most = explanation["bounds"]
    digits = next((n for n in range(4, 17) if spell_number(least, n) != spell_number(most, n)), 4)
    added = " and the ".join(role for role in ("offset", "exposure") if role in explanation["roles"])
    return [
        f"Predictions are held between {spell_number(least, digits)} and {spell_number(most, digits)}"
        + (f", before the {added}." if added else ".")
    ]
