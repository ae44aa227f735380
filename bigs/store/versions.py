"""A table as it was at one time. Replacing or appending makes a new version and leaves jobs the old one."""

import json
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, select

from bigs.errors import BigsError, did_you_mean
from bigs.store.database import Database
from bigs.store.layout import versions
from bigs.table.schema import Schema
from bigs.table.table import Table


@dataclass(frozen=True)
class Version:
    id: int
    table: Table


def outline_of(table: Table) -> str:
    plain = {name: getattr(table, name) for name in ("name", "partitions", "imports", "nbytes", "shuffled")}
    return json.dumps(plain | {"schema": table.schema.to_json()})


def versions_where(connection: Connection, *conditions: ColumnElement[bool]) -> list[Version]:
    query = select(versions.c.id, versions.c.outline).where(*conditions).order_by(versions.c.name)
    found = []
    for version, outline in connection.execute(query).all():
        fields = json.loads(outline)
        fields["schema"] = Schema.from_json(fields["schema"])
        fields["imports"] = tuple(map(tuple, fields["imports"]))
        found.append(Version(version, Table(**fields)))
    return found


def current_version(connection: Connection, name: str) -> Version | None:
    found = versions_where(connection, versions.c.is_current, versions.c.name == name)
    return found[0] if found else None


def require_version(database: Database, name: str) -> Version:
    with database.reading() as connection:
        if version := current_version(connection, name):
            return version
        names = connection.scalars(select(versions.c.name).where(versions.c.is_current)).all()
    remedy = database.absence() or did_you_mean(name, names) or " Import it with: bigs import.file PATH TABLE"
    raise BigsError(f'There is no table "{name}".{remedy}')
