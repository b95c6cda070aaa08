"""Optional dependencies."""

from importlib.util import find_spec

from iris_service.core.errors import MissingExtraError


def require_extra(extra: str, module_name: str, feature: str) -> None:
    """Raise `MissingExtraError` unless `module_name`, which `extra` installs and `feature` needs, can be imported."""
    if find_spec(module_name) is None:
        raise MissingExtraError(f"{feature} needs {module_name}. Install it with: pip install 'iris-service[{extra}]'")
