"""Telling what another library's error means for the user: try again, or change something.

Classes are known by name, since importing their libraries would slow every command's start.
"""

from collections.abc import Iterator

from jcil.errors import PassingError, UserError

# Of Python, requests, aiohttp, httpx and google-auth.
_INTERRUPTIONS = {"ConnectionError", "TimeoutError", "Timeout", "ChunkedEncodingError", "ClientConnectionError"}
_INTERRUPTIONS |= {"ClientPayloadError", "TransportError", "ChecksumError"}
_ACCESS_ADVICE = "Check the bucket's name, and your access to it: gcloud auth application-default login."


def http_status(error: BaseException) -> int | None:
    """Of the first error in the chain of causes that has one."""
    for each in _chain(error):
        places = [(getattr(each, "response", None), "status_code"), *[(each, "code")] * _is_any(each, {"HttpError"})]
        for holder, name in places:
            if isinstance(status := getattr(holder, name, None), int):
                return status
    return None


def is_passing(error: BaseException) -> bool:
    if status := http_status(error):
        return status in (408, 429) or status >= 500
    return any(isinstance(each, PassingError) or _is_any(each, _INTERRUPTIONS) for each in _chain(error))


def explained(error: Exception) -> UserError | None:
    """The error as one that the command shows without a traceback. None is for a fault of jcil's own."""
    first_line = str(error).partition("\n")[0].rstrip(".")
    if isinstance(error, UserError):
        return PassingError(str(error)) if is_passing(error) else error
    if is_passing(error):
        return PassingError(f"{type(error).__name__}: {first_line}.\nThis may pass. Run the same command again.")
    if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in first_line or "Out of memory" in first_line:
        return UserError(
            f"Out of memory. {first_line}.\n"
            "Lower train.batch_size, data.image_size or data.memory_budget, or choose a smaller model.backbone."
        )
    if first_line.startswith("Unable to initialize backend"):
        return UserError(f"{first_line}.\nCheck the driver, and that jcil's cuda or tpu extra is installed.")
    if _is_any(error, {"HttpError", "GoogleAuthError"}) or first_line.startswith("Forbidden: "):
        return UserError(f"Cloud Storage refused: {first_line}.\n{_ACCESS_ADVICE}")
    return UserError(str(error)) if isinstance(error, OSError) else None


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def _is_any(error: BaseException, names: set[str]) -> bool:
    return any(kind.__name__ in names for kind in type(error).__mro__)
