"""A model from an edited table. It records the edits, and keeps no score or interval from before them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bigs.data.schema import Schema
from bigs.errors import BigsError, did_you_mean
from bigs.kernels.layout import Doubles
from bigs.model.table.edited_terms import EditedTerm, base_effects, change_in_words, edited_term, is_same
from bigs.model.table.levels import matched
from bigs.model.table.reading import WrittenRow
from bigs.model.table.rows import BASE, LEAST, MOST, has_factors, table_rows
from bigs.model.table.shares import edited_profile
from bigs.model.terms.feature_map import FeatureMap
from bigs.model.terms.grids import Grid
from bigs.model.terms.plain import Number, OneHot, Words
from bigs.model.terms.scaling import Scaling
from bigs.model.terms.term import Term, placed
from bigs.model.trained import TrainedModel

_MOST_CHANGES = 5
"""Of one term, that the record spells out."""
_NO_BOUND, _NO_LOG_BOUND = 1e30, 69.0
"""Beyond any prediction, and within float32."""


def edited_model(model: TrainedModel, rows: Sequence[WrittenRow], name: str) -> TrainedModel:
    """The same model, if the table is unchanged."""
    listed, written = defaultdict(list), _by_term(model, rows)
    for row in table_rows(model):
        listed[row.term_index].append(row)
    biases, is_bias_set, changes = _biases(model, written[BASE], name)
    bounds, of_bounds = _bounds(model, written)
    changes += of_bounds
    old = model.features
    means = (model.profile.means if model.profile else old.scaling.everywhere[2]).astype(np.float64)
    sources, terms, changed = {term.title: term for term in old.plain_terms}, [], set()
    for index, part in enumerate(old.weighted(model.weights[:, :-1].T, means)):
        title = part.term.title
        if written[title] or not listed[index]:
            terms.append(edited_term(model, part, listed[index], written[title], sources))
            said = terms[-1].changes
        else:
            said = [f"{title} was deleted."]
            if isinstance(part.term, Words):
                del sources[title]
        changes += said[:_MOST_CHANGES]
        if len(said) > _MOST_CHANGES:
            changes.append(f"{title} has {len(said) - _MOST_CHANGES:,} more edited.")
        changed |= {source.column for source in part.term.sources if said}
    if not changes:
        return model
    if not sources:
        raise BigsError(f"{name} leaves the model no column. Keep a row of its text.")
    terms = [_reading(term, sources) for term in terms]
    new = replace(
        model,
        schema=_with_categories(model.schema, sources),
        features=_features(old, tuple(each.term for each in terms), sources),
        weights=np.ascontiguousarray(np.vstack([*(each.weights for each in terms), biases]).T),
        edited=np.concatenate([*(each.is_held for each in terms), [is_bias_set]]),
        edits=(*model.edits, *changes),
        bounds=bounds,
        has_edited_bounds=model.has_edited_bounds or bool(of_bounds),
        fit_bias=model.fit_bias or is_bias_set,
        memory={},
        intervals=None,
        inference=None,
        report=model.report and _without_scores(model.report),
    )
    means = np.concatenate([np.empty(0), *(each.means for each in terms)])
    return replace(new, profile=edited_profile(model, new, means, changed))


def _by_term(model: TrainedModel, rows: Sequence[WrittenRow]) -> dict[str, list[WrittenRow]]:
    titles = [BASE, LEAST, MOST, *(term.title for term in model.features.terms)]
    known = {title: at for at, title in enumerate(titles)}
    found: dict[str, list[WrittenRow]] = {title: [] for title in titles}
    for row in rows:
        if (at := matched(row.term, row, known, {})) is None:
            hint = did_you_mean(row.term, titles) or " Delete the row, or train a model that has the term."
            raise row.error(f'the model has no term "{row.term}".{hint}')
        found[titles[at]].append(row)
    return found


def _biases(model: TrainedModel, rows: Sequence[WrittenRow], name: str) -> tuple[Doubles, bool, list[str]]:
    effects, biases, changes = base_effects(model, rows), model.weights[:, -1].copy(), []
    if np.isnan(effects).any():
        raise BigsError(f"{name} lacks a row {BASE}. Copy it from the exported table.")
    for output, (old, new) in enumerate(zip(biases.tolist(), effects.tolist(), strict=True)):
        if not is_same(model, old, new):
            biases[output] = new
            changes.append(change_in_words(model, "The base", output, old, new))
    return biases, bool(changes or (model.edited is not None and model.edited[-1])), changes


def _bounds(
    model: TrainedModel, written: Mapping[str, Sequence[WrittenRow]]
) -> tuple[tuple[float, float] | None, list[str]]:
    rows, far = [*written[LEAST], *written[MOST]], _NO_LOG_BOUND if has_factors(model) else _NO_BOUND
    if rows and model.target.purpose != "regressor":
        raise rows[0].error("only a model of a number has bounds. Delete the row.")
    bounds, changes = [], []
    for title, old, absent in zip((LEAST, MOST), model.bounds or (None, None), (-far, far), strict=True):
        name = f"The {'least' if title == LEAST else 'greatest'} prediction"
        bound = float(base_effects(model, written[title])[0]) if written[title] else absent
        if old is not None and is_same(model, old, bound):
            bound = old
        elif written[title]:
            changes.append(change_in_words(model, name, 0, old, bound))
        elif old is not None:
            changes.append(f"{name} is no longer bounded.")
        bounds.append(bound)
    if bounds[0] > bounds[1]:
        raise rows[-1].error(f"{MOST} is below {LEAST}. Correct one of them.")
    return (bounds[0], bounds[1]) if rows else None, changes


def _reading(edited: EditedTerm, sources: Mapping[str, Term]) -> EditedTerm:
    """The term on the columns with their new categories, which may have come from another term's rows."""
    term = edited.term
    if isinstance(term, Grid):
        return replace(
            edited, term=Grid.of(*(replace(axis, source=sources[axis.source.title]) for axis in term.axes))
        )
    if not isinstance(term, OneHot):
        return edited
    more = (0, sources[term.title].width - term.width)
    weights = np.pad(edited.weights, [more, (0, 0)])
    return EditedTerm(sources[term.title], weights, np.pad(edited.means, more), np.pad(edited.is_held, more))


def _with_categories(schema: Schema, sources: Mapping[str, Term]) -> Schema:
    columns = (
        replace(column, categories=tuple(sorted(source.categories)))
        if isinstance(source := sources.get(column.name), OneHot)
        else column
        for column in schema.columns
    )
    return replace(schema, columns=tuple(columns))


def _features(old: FeatureMap, terms: tuple[Term, ...], sources: Mapping[str, Term]) -> FeatureMap:
    """A line that was kept keeps its scaling, and a word its idf."""
    lines = {term.title: at.start for term, at in placed(terms) if isinstance(term, Number)}
    moves = {at.start: lines[term.title] for term, at in old.placed if term.title in lines}
    scaling, is_kept = old.scaling, np.isin(old.scaling.features, list(moves))
    features = np.array([moves[feature] for feature in scaling.features[is_kept].tolist()], np.int64)
    width, idf = sum(term.width for term in terms), None
    scaling = Scaling(width, features, scaling.shift[is_kept], scaling.factor[is_kept], scaling.mean[is_kept])
    if old.idf is not None:
        runs = [
            (old.idf[at], sources[term.title])
            for term, at in placed(old.plain_terms)
            if term.title in sources
        ]
        idf = np.concatenate([np.pad(run, (0, source.width - len(run))) for run, source in runs])
    return FeatureMap(terms, scaling, tuple(sources.values()), idf)


def _without_scores(report: dict[str, Any]) -> dict[str, Any]:
    """The keys stay, for a refit."""
    settings: list[dict[str, Any]] = [
        {key: value for key, value in setting.items() if key in ("setting", "values", "in_force")}
        | {"metrics": {}}
        for setting in report["settings"]
    ]
    return report | {"validation": None, "metric": None, "settings": settings}
