"""Time zones as users name them."""

from datetime import UTC, timedelta, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo, available_timezones

Zone = str | tzinfo

_EXAMPLES = "give an IANA name such as 'Europe/Oslo', a ZoneInfo, or 'local'"
_BY_NAME = "give an IANA name such as 'Europe/Oslo'"


def to_zone(value: Zone) -> ZoneInfo:
    """Read a zone. The result always has a `key`, so that it can be stored by name."""
    if value is UTC:
        value = "UTC"
    elif isinstance(value, ZoneInfo) and value.key:
        value = value.key
    elif not isinstance(value, str):
        raise TypeError(f"time zone {value!r} has no IANA name; {_EXAMPLES}")
    if value.strip().lower() in ("local", "localtime"):
        value = _local_name()
    return _by_name(value)


def _local_name() -> str:
    import tzlocal

    try:
        # A rule such as TZ=CET-1CEST has no name; get_localzone_name alone would pass over it.
        zone = tzlocal.get_localzone()
        name = tzlocal.get_localzone_name()
    except (LookupError, ValueError) as problem:
        raise ValueError(f"time zone 'local' is unclear ({problem}); {_BY_NAME}") from None
    if name is None and zone.utcoffset(None) != timedelta(0):
        raise ValueError(f"time zone 'local' has no IANA name on this machine; {_BY_NAME}")
    return name or "UTC"


@lru_cache(maxsize=1024)
def _by_name(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, TypeError, OSError):
        pass
    known = {key.lower(): key for key in sorted(available_timezones())}
    typed = "_".join(name[:100].lower().split())
    if typed in known:
        return ZoneInfo(known[typed])

    from difflib import get_close_matches

    known |= {lower.rpartition("/")[2]: key for lower, key in known.items()}
    # Etc/GMT+2 is two hours *behind* UTC: the worst thing to suggest for "UTC+2".
    close = get_close_matches(typed, [each for each in known if "gmt" not in each], 1, 0.76)
    hint = f"did you mean {known[close[0]]!r}?" if close else _EXAMPLES
    raise ValueError(f"unknown time zone {name[:100]!r}; {hint}")
