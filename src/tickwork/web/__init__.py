"""The dashboard, as an ASGI app. It needs the `web` extra."""

from tickwork._wording import needs_web_extra

try:
    from tickwork.web._app import dashboard
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(needs_web_extra(error), name=error.name) from None

__all__ = ["dashboard"]
