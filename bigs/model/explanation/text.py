"""How to read an explanation, in words that the terminal and the report share."""

from bigs.model.explanation import Explanation


def how_to_read(explanation: Explanation) -> str:
    outputs, label = explanation["outputs"], explanation["label"]
    if explanation["classes"]:
        whose = f'"{outputs[0]}"' if len(outputs) == 1 else "the class that is named, against a typical one"
        what = f"multiply the odds of {whose}" if explanation["ratio"] else f"add to the score of {whose}"
    else:
        what = f'{"multiply" if explanation["ratio"] else "add to"} the predicted "{label}"'
    return f"Effects {what}, with the other columns held as they are."
