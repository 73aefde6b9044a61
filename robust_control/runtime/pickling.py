"""Carrying lambdas and local functions through the standard pickler."""

from typing import Any


class Portable:
    """Unpickles as `value` itself."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        return cloudpickle.loads, (cloudpickle.dumps(self.value),)
