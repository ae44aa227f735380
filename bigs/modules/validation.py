"""The validation classes that job files name."""

from bigs.errors import BigsError
from bigs.fit.validation.periods import LaterFold, LaterShare
from bigs.fit.validation.splits import Draw, Fold, Split, StratifiedShare
from bigs.parameters import Configurable, parameter
from bigs.wording import counted

__all__ = ["Bootstrapping", "CrossValidation", "Forward", "Holdout", "TimeSeries"]

MAX_SPLITS = 1_000


class Validation(Configurable):
    predict_process: str = parameter("SgdPredict", "The process that predicts the held-out rows.")
    seed: int = parameter(0, "Chooses the splits. Every setting sees the same ones.")

    def splits(self) -> list[Split]:
        raise NotImplementedError

    def describe(self) -> str:
        raise NotImplementedError

    def check(self, table: str, rows: int) -> None:
        """Refuse a table that is too small to be split."""

    def smallest_class(self) -> int:
        """A class with fewer rows is absent from some split's training or held-out rows."""
        return 2


def _check_rows(table: str, rows: int) -> None:
    if rows < 2:
        raise BigsError(
            f'table "{table}" has {counted(rows, "row")}, too few to validate. '
            "Add rows, or set validation: none."
        )


def _check_share(share: float, table: str, rows: int, always_leaves_rows: bool = False) -> None:
    _check_rows(table, rows)
    training = round(share * rows)
    if training == 0 or (training == rows and not always_leaves_rows):
        raise BigsError(
            f'percentageForTraining {share} of the {rows} rows of table "{table}" leaves none to '
            f"{'score' if training else 'train on'}. {'Lower' if training else 'Raise'} it."
        )


class Bootstrapping(Validation):
    """Each bootstrap trains on a random draw of the rows, and is scored on the rows not drawn."""

    number_of_bootstraps: int = parameter(10, "How many draws.", at_least=1, at_most=MAX_SPLITS)
    percentage_for_training: float = parameter(0.9, "The fraction of the rows drawn.", above=0, at_most=1)
    with_replacement: bool = parameter(False, "Whether a row can be drawn more than once.")

    def splits(self) -> list[Split]:
        share, replace = self.percentage_for_training, self.with_replacement
        return [Draw(number, share, replace, self.seed) for number in range(self.number_of_bootstraps)]

    def describe(self) -> str:
        how = ", with replacement" if self.with_replacement else ""
        return f"Bootstrapping, {self.number_of_bootstraps} × {100 * self.percentage_for_training:g}% of the rows{how}"

    def check(self, table: str, rows: int) -> None:
        _check_share(self.percentage_for_training, table, rows, self.with_replacement)


class CrossValidation(Validation):
    """Each fold is scored by a model trained on the others. Folds are stratified by class."""

    number_of_folds: int = parameter(5, "How many folds.", at_least=2, at_most=MAX_SPLITS)

    def splits(self) -> list[Split]:
        return [Fold(fold, self.number_of_folds, self.seed) for fold in range(self.number_of_folds)]

    def describe(self) -> str:
        return f"CrossValidation, {self.number_of_folds} folds"

    def check(self, table: str, rows: int) -> None:
        _check_rows(table, rows)
        if rows < self.number_of_folds:
            raise BigsError(
                f'table "{table}" has {rows} rows, too few for {self.number_of_folds} folds. '
                "Lower CrossValidation.numberOfFolds."
            )

    def smallest_class(self) -> int:
        return self.number_of_folds


class Forward(Validation):
    """Each fold trains on the rows before an origin in the table's time, and is scored on the next quarter of the rows.

    The score is about the error of predicting for a further third of the table's span.
    """

    number_of_folds: int = parameter(
        3,
        "How many origins, evenly from 2/3 to 5/6 of the rows. One is at 3/4.",
        at_least=1,
        at_most=MAX_SPLITS,
    )

    def splits(self) -> list[Split]:
        steps = self.number_of_folds - 1
        origins = [2 / 3 + step / steps / 6 for step in range(steps + 1)] if steps else [3 / 4]
        return [LaterShare(fold, origin, min(origin + 1 / 4, 1)) for fold, origin in enumerate(origins)]

    def describe(self) -> str:
        return f"Forward, {counted(self.number_of_folds, 'fold')}"

    def check(self, table: str, rows: int) -> None:
        _check_rows(table, rows)


class Holdout(Validation):
    """One split: a random one, stratified by class, or the last rows of the file."""

    percentage_for_training: float = parameter(0.8, "The fraction of the rows trained on.", above=0, below=1)
    ordered: bool = parameter(False, "Hold out the last rows in import order, as for a time series.")

    def splits(self) -> list[Split]:
        share = self.percentage_for_training
        return [LaterShare(0, share, 1) if self.ordered else StratifiedShare(share, self.seed)]

    def describe(self) -> str:
        which = "the last" if self.ordered else "a random"
        return f"Holdout of {which} {100 - 100 * self.percentage_for_training:g}%"

    def check(self, table: str, rows: int) -> None:
        _check_share(self.percentage_for_training, table, rows)


class TimeSeries(Validation):
    """Each fold is a later stretch of the rows, and is scored by a model of all those before it."""

    number_of_folds: int = parameter(5, "How many stretches.", at_least=1, at_most=MAX_SPLITS)
    column: str | None = parameter(
        None,
        "A column of dates or numbers that orders the rows. Default: the table's time, or the file's order.",
    )

    def splits(self) -> list[Split]:
        return [LaterFold(fold, self.number_of_folds) for fold in range(self.number_of_folds)]

    def describe(self) -> str:
        return f"TimeSeries, {counted(self.number_of_folds, 'fold')}"

    def check(self, table: str, rows: int) -> None:
        _check_rows(table, rows)
        if rows <= self.number_of_folds:
            raise BigsError(
                f'table "{table}" has {counted(rows, "row")}, too few for {self.number_of_folds} '
                "folds along time. Lower TimeSeries.numberOfFolds."
            )
