"""State, requests and results as bytes: JSON beside raw arrays. Only listed classes are ever built."""

import dataclasses
import json
import operator
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

import numpy as np

from bigs.data.roles import Roles
from bigs.data.schema import Column, Label, Schema
from bigs.errors import BigsError
from bigs.kernels.layout import MixedRows, SparseRows
from bigs.model.inference import Inference
from bigs.model.loss import Loss
from bigs.model.profile import Profile
from bigs.model.target import Target
from bigs.model.terms.feature_map import FeatureMap
from bigs.model.terms.grids import Axis, Grid
from bigs.model.terms.plain import TERMS
from bigs.model.terms.scaling import Scaling
from bigs.model.trained import TrainedModel
from bigs.protocol import Payload

T = TypeVar("T")

_OWN_RUN = 2**16
"""An array of this many bytes is a run by itself, which the store rewrites only when it changes."""
_ALIGNMENT = 8
_PLAIN = {str, int, float, bool, type(None)}
_ROWS: dict[str, type] = {"SparseRows": SparseRows, "MixedRows": MixedRows}
_classes: dict[str, type] = {}
_fields: dict[type, tuple[str, ...]] = {}


def serializable(cls: type[T]) -> type[T]:
    """Let instances of this dataclass be packed."""
    if _classes.setdefault(cls.__name__, cls) is not cls:
        raise TypeError(f"two packable classes are named {cls.__name__}")
    _fields[cls] = tuple(field.name for field in dataclasses.fields(cls))  # type: ignore[arg-type]
    return cls


_OF_FEATURES = (Column, Label, Roles, Schema, Scaling, FeatureMap, Axis, Grid, *TERMS.values())
for _cls in (*_OF_FEATURES, Loss, Inference, Profile, Target, TrainedModel):
    serializable(_cls)


class Serializer:
    """`shared` are objects that every worker builds for itself from the job, and that travel as numbers."""

    def __init__(self, shared: Sequence[object] = ()) -> None:
        self._shared = shared
        self._numbers = {id(item): number for number, item in enumerate(shared)}

    def pack(self, value: Any) -> Payload:
        small, large = bytearray(), []
        met: dict[int, int] = {}  # an object that is met twice is unpacked as one

        def encode(item: Any) -> Any:
            kind = type(item)
            if kind in _PLAIN:
                return item
            if id(item) in self._numbers:
                return {"shared": self._numbers[id(item)]}
            if kind is list:
                return [encode(part) for part in item]
            if kind is tuple or kind.__name__ in _ROWS:
                return {kind.__name__: [encode(part) for part in item]}
            if kind is dict:
                return {"dict": [[encode(key), encode(part)] for key, part in item.items()]}
            if kind is range:
                return {"range": [item.start, item.stop]}
            if isinstance(item, np.generic):
                return item.item()
            if id(item) in met:
                return {"again": met[id(item)]}
            if kind is np.ndarray:
                content = np.ascontiguousarray(item).reshape(-1).view(np.uint8).data
                if item.nbytes >= _OWN_RUN:
                    large.append(content)
                    place = [len(large), 0]
                else:
                    place = [0, len(small)]
                    small.extend(content)
                    small.extend(bytes(-len(small) % _ALIGNMENT))
                encoded = {"array": [item.dtype.str, item.shape, *place]}
            else:
                encoded = {"object": [kind.__name__, [encode(getattr(item, name)) for name in _fields[kind]]]}
            met[id(item)] = len(met)
            return encoded

        return [json.dumps(encode(value), separators=(",", ":")).encode(), bytes(small), *large]

    def unpack(self, payload: Payload) -> Any:
        """Arrays come back read-only, so that no task can change what another reads."""
        met: list[Any] = []

        def decode(tagged: dict[str, Any]) -> Any:
            ((tag, content),) = tagged.items()
            if tag == "array":
                dtype, shape, run, offset = content
                array = np.ndarray(shape, dtype, payload[1 + run], offset)
                array = array if array.flags.aligned else array.copy()
                array.flags.writeable = False
                met.append(array)
            elif tag == "object":
                name, values = content
                if name not in _classes or len(values) != len(_fields[_classes[name]]):
                    raise BigsError(
                        "another version of bigs began this job. Load it again to start it afresh."
                    )
                met.append(_classes[name](**dict(zip(_fields[_classes[name]], values, strict=True))))
            elif tag in ("shared", "again"):
                return (self._shared if tag == "shared" else met)[content]
            elif tag == "range" or tag in _ROWS:
                return _ROWS.get(tag, range)(*content)
            else:
                return tuple(content) if tag == "tuple" else dict(content)
            return met[-1]

        return json.loads(bytes(payload[0]), object_hook=decode)


class Deferred(Sequence[bytes | memoryview], Generic[T]):
    """A payload that holds its value, and makes the bytes only if they are read."""

    def __init__(self, value: T, pack: Callable[[T], Payload], nbytes: int | None = None) -> None:
        self.value, self._pack = value, pack
        self.nbytes = nbytes
        """Of the value's arrays, if that is known."""

    @cached_property
    def _runs(self) -> Payload:
        return self._pack(self.value)

    def __len__(self) -> int:
        return len(self._runs)

    def __getitem__(self, index: Any) -> Any:
        return self._runs[index]


class _Met(dict[int, Any]):
    """By id, the objects met in a value, each with its normal form."""

    nbytes = 0
    """Of the arrays met."""


class Handover(Serializer):
    """Passes values within one process, without bytes. A state must be unpacked only once.

    They arrive as a `Serializer` would give them: arrays read-only and in C order, and NumPy's scalars as
    Python's. Either could change a result's last bits. Cached properties survive, so they must not go stale.
    """

    def __init__(self, shared: Sequence[object] = ()) -> None:
        super().__init__(shared)
        self._frozen: WeakValueDictionary[int, object] = WeakValueDictionary()
        """By id, the frozen objects that are already normal, and need not be gone through again."""
        self._frozen_bytes: dict[int, int] = {}

    def pack(self, value: Any) -> Payload:
        met = _Met()
        return Deferred(self._normal(value, met), super().pack, met.nbytes)

    def unpack(self, payload: Payload) -> Any:
        assert isinstance(payload, Deferred)
        return payload.value

    def _normal(self, item: Any, met: _Met) -> Any:
        """The item itself, unless something in it has to change."""
        kind = type(item)
        if kind is np.ndarray:
            array = item if item.flags.c_contiguous and item.flags.aligned else item.copy()
            array.setflags(write=False)
            met.nbytes += array.nbytes
            return array
        if kind in _PLAIN or kind is range or id(item) in self._numbers:
            return item
        if kind in _fields:
            if id(item) not in met and id(item) in self._frozen:
                met[id(item)] = item, item
                met.nbytes += self._frozen_bytes[id(item)]
            elif id(item) not in met:
                met[id(item)] = item, self._normal_object(item, met)  # the item is held, to keep its id taken
            return met[id(item)][1]
        if isinstance(item, np.generic):
            return item.item()
        if kind not in (list, tuple, dict) and kind.__name__ not in _ROWS:
            raise TypeError(f"{kind.__name__} is not serializable")
        parts = item.values() if kind is dict else item
        normal = [part if type(part) in _PLAIN else self._normal(part, met) for part in parts]
        if all(map(operator.is_, normal, parts)):
            return item
        if kind is dict:
            return dict(zip(item, normal, strict=True))
        return kind(normal) if kind in (list, tuple) else kind(*normal)

    def _normal_object(self, item: Any, met: _Met) -> Any:
        changes, before = {}, met.nbytes
        for name in _fields[type(item)]:
            value = getattr(item, name)
            if type(value) not in _PLAIN and (normal := self._normal(value, met)) is not value:
                changes[name] = normal
        if not item.__dataclass_params__.frozen:
            vars(item).update(changes)
            return item
        item = dataclasses.replace(item, **changes) if changes else item
        self._frozen_bytes[id(item)] = met.nbytes - before
        self._frozen[id(item)] = item
        return item
