"""What the application can ask of the connection below it, beyond ASGI."""

from starlette.types import Scope

SCOPE_KEY = "connection"


class Connection:
    """These defaults suit any ASGI server. `uvicorn_adapter` puts a subclass in `scope["state"]`."""

    failure_status: int | None = None  # Set if the connection ends before the response is delivered.

    def coalesce_next_writes(self) -> None:
        """Send the next response's headers and body in one packet."""

    async def drain(self) -> None:
        """Wait until the client has taken most of the response."""


_DEFAULT_CONNECTION = Connection()


def get_connection(scope: Scope) -> Connection:
    try:
        connection: Connection = scope["state"][SCOPE_KEY]
    except KeyError:
        return _DEFAULT_CONNECTION
    return connection
