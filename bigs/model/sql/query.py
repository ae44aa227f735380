"""A SELECT in steps, so that a value which is used often is computed once."""

import re

from bigs.errors import BigsError
from bigs.model.sql.dialects import Dialect, identifier

# No name or text holds a NUL, so nothing of a user's can be taken for a value.
_VALUE = re.compile("\0(\\d+)\0")


class Query:
    def __init__(self, dialect: Dialect, table: str) -> None:
        self.dialect, self._table = dialect, table
        self._columns: dict[bytes, str] = {}
        self._values: dict[str, int] = {}
        self._steps: list[int] = []
        """By value, the step that computes it."""

    def column(self, name: str) -> str:
        """For an expression that uses no value."""
        if (other := self._columns.setdefault(self.dialect.identity(name), name)) != name:
            raise BigsError(
                f'{self.dialect.name} takes "{other}" and "{name}" for the same column. '
                "Rename one of them, and train again."
            )
        # SQLite reads an unknown name as text, unless it is qualified.
        return f"t.{identifier(name)}"

    def let(self, expression: str) -> str:
        """What stands for the expression's value in later ones."""
        if expression not in self._values:
            self._values[expression] = len(self._steps)
            self._steps.append(self._step_after(expression))
        return f"\0{self._values[expression]}\0"

    def select(self, results: list[tuple[str, str]]) -> str:
        """Each result is a name and an expression of values."""
        expressions = list(self._values)
        lines = [f"{expression} AS {identifier(name)}" for name, expression in results]
        count = max(1, *map(self._step_after, lines))
        prefix = "part" if self._table.lower().startswith("step") else "step"
        text = self._clause(lines, f"{prefix}{count}")
        steps = []
        for step in reversed(range(count)):
            wanted = sorted({int(value) for line in lines for value in _VALUE.findall(line)})
            lines = [f"{expressions[v]} AS v{v}" if self._steps[v] == step else f"\0{v}\0" for v in wanted]
            source = f"{prefix}{step}" if step else f"{identifier(self._table)} AS t"
            steps.append(f"{prefix}{step + 1} AS (\n{self._clause(lines, source)}{self.dialect.fence}\n)")
        return _VALUE.sub(r"v\1", "WITH " + ", ".join(reversed(steps)) + f"\n{text}\n")

    def _step_after(self, expression: str) -> int:
        return max((self._steps[int(value)] + 1 for value in _VALUE.findall(expression)), default=0)

    def _clause(self, lines: list[str], source: str) -> str:
        if len(lines) > self.dialect.max_columns:
            raise BigsError(
                f"This model needs {len(lines):,} columns at once, and {self.dialect.name} allows "
                f"{self.dialect.max_columns:,}. Use the dialect duckdb, or the format onnx."
            )
        return "SELECT\n  " + ",\n  ".join(lines or ["1 AS unused"]) + f"\nFROM {source}"
