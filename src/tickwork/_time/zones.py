"""Time zones as users name them."""

from datetime import UTC, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo, available_timezones

Zone = str | tzinfo

_EXAMPLES = "give an IANA name such as 'Europe/Oslo', a ZoneInfo, or 'local'"


def to_zone(value: Zone) -> ZoneInfo:
    """Read a zone. The result always has a `key`, so that it can be stored by name."""
    if value is UTC:
        value = "UTC"
    elif isinstance(value, ZoneInfo) and value.key:
        value = value.key
    elif not isinstance(value, str):
        raise TypeError(f"time zone {value!r} has no IANA name; {_EXAMPLES}")
    if value.strip().lower() in ("local", "localtime"):
        import tzlocal

        value = tzlocal.get_localzone_name() or "UTC"
    return _by_name(value)


@lru_cache(maxsize=1024)
def _by_name(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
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
