"""The strings of `bigs/model/reasons.py` and `spelling.py`, in SQL."""

from collections.abc import Mapping

import numpy as np

from bigs.model import spelling
from bigs.model.reasons import LEAST_EFFECT, Reasons, Subject, flag_phrases
from bigs.model.sql.cells import Cells
from bigs.model.sql.dates import SECONDS_BEFORE_1970, Written, instant_and_clock
from bigs.model.sql.dialects import Results, number, total
from bigs.model.sql.query import Query
from bigs.model.terms.plain import Date, Flag, Number
from bigs.model.time_zones import DAY


class ReasonColumns:
    def __init__(self, query: Query, reasons: Reasons) -> None:
        self._query, self._sql, self._reasons = query, query.dialect, reasons
        self._cells = Cells(query, reasons.model.schema)

    def results(self, contributions: Mapping[str, str], output: str, prediction: str) -> Results:
        """`output` is the index of the one that the contributions add to."""
        sql, let, reasons = self._sql, self._query.let, self._reasons
        if not reasons.causes:
            return [(name, "CAST(NULL AS TEXT)") for name in reasons.names]
        down, up = (
            let(self._chosen(output, list(side)), name)
            for side, name in zip(zip(*reasons.endings, strict=True), ("down", "up"), strict=True)
        )
        strengths, texts = [], []
        for cause, priority in zip(reasons.causes, reasons.priorities.tolist(), strict=True):
            name = cause.subjects[0].name
            shares = [f"{number(share)} * {contributions[term]}" for term, share in cause.shares.items()]
            effect = let(total(shares), name, "effect")
            strengths.append(let(f"abs({effect}) * {number(priority)}", name, "strength"))
            pieces = [f"{sql.text(joint)} || {self._phrase(subject)}" for joint, subject in cause.named]
            pieces += [sql.text(cause.others), f"CASE WHEN {effect} > 0 THEN {up} ELSE {down} END"]
            texts.append(let(" || ".join(pieces), name, "reason"))
        results, first = [], let(sql.greatest(strengths), "strongest")
        top, cases = first, " ".join(map("WHEN {} THEN {}".format, strengths, texts))
        for name in reasons.names[: len(strengths)]:
            is_given = f"{prediction} IS NOT NULL AND {top} > {first} * {number(LEAST_EFFECT)}"
            results.append((name, f"CASE WHEN {is_given} THEN CASE {top} {cases} END END"))
            weaker = [f"CASE WHEN {strength} < {top} THEN {strength} ELSE 0 END" for strength in strengths]
            top = let(sql.greatest(weaker), "strongest")
        return results + [(name, "CAST(NULL AS TEXT)") for name in reasons.names[len(strengths) :]]

    def _chosen(self, index: str, texts: list[str]) -> str:
        cases = " ".join(f"WHEN {at} THEN {self._sql.text(text)}" for at, text in enumerate(texts))
        return f"CASE {index} {cases} END"

    def _phrase(self, subject: Subject) -> str:
        sql, cells, term, model = self._sql, self._cells, subject.terms[0], self._reasons.model
        if not isinstance(term, Number):
            return self._chosen(cells.level(term), subject.by_level(model, np.arange(term.width + 1)))
        if subject.tags:
            tags = [
                self._chosen(f"CAST({cells.feature(t)} AS INTEGER)", ["", f", {t.tag}"]) for t in subject.tags
            ]
            listed = f"coalesce(nullif(substr({total(tags, ' || ')}, 3), ''), 'no known tag')"
            return f"{sql.text(f'{subject.name} with ')} || {listed}"
        x = cells.feature(term)
        if isinstance(term, Flag):
            return self._chosen(x, list(flag_phrases(subject)))
        x = self._query.let(f"coalesce({x}, 0)") if model.features.is_indexed else x
        value = self._date(x, term) if isinstance(term, Date) else self._number(x, term.origin)
        known = f"{sql.text(f'{subject.name} of ')} || {value}"
        return f"CASE WHEN {x} IS NULL THEN {sql.text(subject.missing)} ELSE {known} END"

    def _number(self, feature: str, origin: float) -> str:
        sql, let, most = self._sql, self._query.let, spelling.MOST_DECIMALS
        x = f"({feature} + {number(origin)})" if origin else feature
        size = sql.greatest([f"abs({feature})", sql.double(abs(origin) / 10**spelling.DIGITS)])

        def power(sign: int) -> str:
            *powers, last = (10 ** max(sign * (most - at), 0) for at in range(len(spelling.DECADES) + 1))
            steps = zip(spelling.DECADES, powers, [*powers[1:], last], strict=True)
            cases = (f"WHEN {size} < {number(end)} THEN {own}" for end, own, after in steps if own != after)
            return let(f"CAST(CASE {' '.join(cases)} ELSE {last} END AS BIGINT)")

        up, down, fits = power(1), power(-1), f"abs({x}) < {number(spelling.LARGEST)}"
        nearest = sql.floor(f"abs({x}) * {up} / {down} + 0.5e0", "BIGINT")
        rounded = let(f"CASE WHEN {fits} THEN {nearest} * {down} END")
        whole = sql.quotient(rounded, up)
        fraction = f"{10**most} + {rounded} % {up} * {sql.quotient(str(10**most), up)}"
        return (
            f"CASE WHEN {fits} THEN CASE WHEN {x} < 0 AND {rounded} > 0 THEN '-' ELSE '' END"
            f" || CASE WHEN {whole} < {spelling.GROUPED_FROM} THEN CAST({whole} AS TEXT)"
            f" ELSE {sql.with_commas(whole)} END || rtrim('.' || substr(CAST({fraction} AS TEXT), 2), '.0')"
            f" ELSE {sql.text(spelling.TOO_LARGE)} END"
        )

    def _date(self, feature: str, term: Date) -> str:
        sql, let = self._sql, self._query.let
        seconds = let(f"{feature} + {number(term.origin)} + abs({feature}) * {number(spelling.SLACK)}")
        if term.is_time_of_day:
            minutes = let(f"{sql.floor(f'{seconds} / 60')} % {DAY // 60}")
            parts = (sql.quotient(minutes, "60"), f"{minutes} % 60")
            return " || ':' || ".join(f"substr(CAST(100 + {part} AS TEXT), 2)" for part in parts)
        clock = instant_and_clock(self._query, Written(seconds, "0"), term.zone)[1]
        return sql.iso_date(sql.floor(f"({clock} + {SECONDS_BEFORE_1970}) / {DAY}"))
