"""What jobs leave behind, by job, stage and name."""

from dataclasses import dataclass

from sqlalchemy import Connection, delete, insert, select

from bigs.engine.protocol import Output, Payload
from bigs.store.database import Database
from bigs.store.layout import outputs
from bigs.store.parcels import Packed, Shelf, pack


@dataclass(frozen=True)
class PackedOutput:
    stage: int
    name: str
    output_table: str | None
    content: Packed

    @staticmethod
    def of(output: Output) -> "PackedOutput":
        return PackedOutput(output.stage, output.name, output.output_table, pack(output.content))

    def write(self, connection: Connection, job: int) -> None:
        key = {"job": job, "stage": self.stage, "name": self.name}
        connection.execute(delete(outputs).filter_by(**key))
        row = key | {"output_table": self.output_table, "content": self.content.row}
        Shelf(connection, job, "output", connection.execute(insert(outputs), row).lastrowid).add(self.content)


class Outputs:
    def __init__(self, database: Database) -> None:
        self._database = database

    def read(self, job: int, stage: int, name: str) -> Payload | None:
        with self._database.reading() as connection:
            row = connection.execute(select(outputs).filter_by(job=job, stage=stage, name=name)).first()
            return None if row is None else Shelf(connection, job, "output", row.id).unpack(row.content)

    def names(self, job: int, stage: int) -> list[str]:
        """Sorted, since the order of writing depends on the workers."""
        query = select(outputs.c.name).filter_by(job=job, stage=stage).order_by(outputs.c.name)
        with self._database.reading() as connection:
            return list(connection.scalars(query))

    def tables(self) -> dict[str, list[tuple[int, int]]]:
        """The jobs and stages that each output table holds."""
        columns = outputs.c.output_table, outputs.c.job, outputs.c.stage
        query = select(*columns).distinct().where(outputs.c.output_table.is_not(None)).order_by(*columns)
        found: dict[str, list[tuple[int, int]]] = {}
        with self._database.reading() as connection:
            for table, job, stage in connection.execute(query).all():
                found.setdefault(table, []).append((job, stage))
        return found
