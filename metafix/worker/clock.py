"""Puts one fork's clock back, to see whether a failure follows it."""

from __future__ import annotations

import datetime
import time
from typing import Any


def put_back(days: int) -> None:
    """Before the project is imported, since it may take these names for itself."""
    real = time.time

    def now() -> float:
        return real() - days * 86400

    class StandIn(type):
        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, cls.__mro__[1])

    class Date(datetime.date, metaclass=StandIn):
        @classmethod
        def today(cls) -> Any:
            return cls.fromtimestamp(now())

    class Moment(datetime.datetime, metaclass=StandIn):
        @classmethod
        def now(cls, tz: Any = None) -> Any:
            return cls.fromtimestamp(now(), tz)

        @classmethod
        def utcnow(cls) -> Any:
            return cls.now(datetime.timezone.utc).replace(tzinfo=None)

        @classmethod
        def today(cls) -> Any:
            return cls.now()

    def of_now(convert: Any) -> Any:
        return lambda seconds=None: convert(now() if seconds is None else seconds)

    vars(time).update(time=now, localtime=of_now(time.localtime), gmtime=of_now(time.gmtime))
    vars(datetime).update(date=Date, datetime=Moment)
