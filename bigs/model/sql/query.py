"""A SELECT in steps, so that a value which is used often is computed once."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from bigs.data.schema import Schema, tidied
from bigs.errors import BigsError
from bigs.model.sql.dialects import Dialect, Results, identifier

# No name or text holds a NUL, so nothing of a user's can be taken for a value.
_VALUE = re.compile("\0(\\d+)\0")
_NAME_BYTES = 44
"""Of a value's subject. With its role and a count, that is within PostgreSQL's 63."""


class Query:
    def __init__(self, dialect: Dialect, table: str, schema: Schema) -> None:
        self.dialect, self._table = dialect, table
        self._by_identity: dict[bytes, list[str]] = defaultdict(list)
        self._by_case: dict[str, list[str]] = defaultdict(list)
        self._written = {tidied(name): name for name in schema.untidy_names}
        for name in dict.fromkeys([*schema.file_columns, *schema.inputs]):
            self._by_identity[dialect.identity(name)].append(name)
            self._by_case[name.casefold()].append(name)
        self._values: dict[str, int] = {}
        self._steps: list[int] = []
        """By value, the step that computes it."""
        self._labels: list[tuple[str, str]] = []
        """By value, what it is about, which is mostly a column, and its role."""

    def cell(self, name: str) -> str:
        if len(alike := self._by_identity[self.dialect.identity(name)]) > 1:
            raise BigsError(
                f'{self.dialect.name} takes "{alike[0]}" and "{alike[1]}" for the same column. '
                "Rename one of them, and train again."
            )
        is_exact = len(self._by_case[name.casefold()]) > 1
        return self.let(self.dialect.cell(self._written.get(name, name), is_exact, self.let), name, "cell")

    def let(self, expression: str, subject: str = "", role: str = "") -> str:
        """What stands for the expression's value in later ones. It has its operands' subject, if they share one."""
        if _VALUE.fullmatch(expression):
            return expression
        if expression not in self._values:
            self._values[expression] = len(self._steps)
            self._steps.append(self._step_after(expression))
            subjects = {self._labels[int(value)][0] for value in _VALUE.findall(expression)} - {""}
            self._labels.append((subject or (subjects.pop() if len(subjects) == 1 else ""), role))
        return f"\0{self._values[expression]}\0"

    def select(self, keep: Sequence[str], results: Results) -> str:
        """The kept columns of the table, and then the results, which are expressions of values."""
        table = identifier(self._table)
        kept = [(name, f"t.{identifier(name)}") for name in dict.fromkeys(keep)]
        if self.dialect.first_source(table):
            kept = [(name, self.let(cell, name, "cell")) for name, cell in kept]
        return self.dialect.statement(table, kept, results, self._in_steps) + "\n"

    def _in_steps(self, lines: list[str]) -> str:
        expressions, names = list(self._values), self._names()
        count = max(1, *map(self._step_after, lines))
        prefix = "part" if self._table.lower().startswith("step") else "step"
        text = self._clause(lines, f"\nFROM {prefix}{count}")
        steps = []
        for step in reversed(range(count)):
            wanted = sorted({int(value) for line in lines for value in _VALUE.findall(line)})
            lines = [
                f"{expressions[v]} AS {names[v]}" if self._steps[v] == step else f"\0{v}\0" for v in wanted
            ]
            source = f"\nFROM {prefix}{step}" if step else self.dialect.first_source(identifier(self._table))
            steps.append(f"{prefix}{step + 1} AS (\n{self._clause(lines, source)}{self.dialect.fence}\n)")
        query = "WITH " + ", ".join(reversed(steps)) + f"\n{text}"
        return _VALUE.sub(lambda value: names[int(value[1])], query)

    def _names(self) -> list[str]:
        """Quoted, and distinct whatever their letter case."""
        names, counts = [], Counter[str]()
        for subject, role in self._labels:
            # DuckDB reads a backslash in an alias as a pattern. Without a #, no name ends as a count does.
            words = re.sub(r"[^\w*]+", " ", subject).encode()[:_NAME_BYTES].decode(errors="ignore")
            name = f"{words.strip()} {role}".strip() or "value"
            counts[name.casefold()] += 1
            count = counts[name.casefold()]
            names.append(identifier(name if role and count == 1 else f"{name} #{count}"))
        return names

    def _step_after(self, expression: str) -> int:
        return max((self._steps[int(value)] + 1 for value in _VALUE.findall(expression)), default=0)

    def _clause(self, lines: list[str], source: str) -> str:
        if len(lines) > self.dialect.max_columns:
            raise BigsError(
                f"This model needs {len(lines):,} columns at once, and {self.dialect.name} allows "
                f"{self.dialect.max_columns:,}. Use the dialect duckdb, or the format onnx."
            )
        return "SELECT\n  " + ",\n  ".join(lines or ["1 AS unused"]) + source
