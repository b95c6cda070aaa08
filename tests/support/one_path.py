"""`python one_path.py asgi|direct COMMAND ...` runs the command with scoring on only that path."""

import runpy
import sys

import iris_service.cli  # noqa: F401
from iris_service.core.errors import ConflictError
from iris_service.service.http import scoring, uvicorn_adapter


async def refuse_request(self, scope, receive, send):
    raise ConflictError("This request took the ASGI path.")


if __name__ == "__main__":
    _, path_name, *sys.argv = sys.argv
    if path_name == "asgi":
        uvicorn_adapter.ScoringProtocol._accept_request = lambda self: False
    else:
        scoring.ScoringResponse.__call__ = refuse_request
    runpy.run_path(sys.argv[0], run_name="__main__")
