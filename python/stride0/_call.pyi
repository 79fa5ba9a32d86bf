from collections.abc import Callable
from typing import Any

class Function:
    def __init__(
        self,
        call: int | Callable[[int, int], int],
        call_shapes: int | Callable[[int, int], int],
        last_error: int,
        arguments: int,
        results: int,
        adapter: object,
        /,
    ) -> None: ...
    def __call__(
        self, *arguments: Any, out: Any = None, threads: int = 0, stream: int | None = None
    ) -> Any: ...
    def _keeping(self, kept: list[int], given: int, /) -> Function: ...
    def shapes(self, *arguments: Any) -> list[list[int]]: ...

def is_packed(capsule: object, /) -> bool: ...
def with_type(capsule: object, code: int, bits: int, /) -> object: ...
