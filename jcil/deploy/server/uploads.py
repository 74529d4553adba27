"""The images in a request: its body, or the files of a form."""

import asyncio

from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import Message

MOST_FILES = 256
_PATIENCE_SECONDS = 30


async def uploads(request: Request, most_bytes: int) -> list[tuple[str | None, bytes]]:
    """Each file's name, which is only ever repeated back, and its content."""
    too_large = HTTPException(413, f"The upload is over {most_bytes / 1e6:g} MB. Send less, or raise --max-upload.")
    if int(request.headers.get("content-length", 0)) > most_bytes:
        raise too_large
    received = 0

    async def counted() -> Message:
        nonlocal received
        message = await asyncio.wait_for(request.receive(), _PATIENCE_SECONDS)
        received += len(message.get("body", b""))
        if received > most_bytes:
            raise too_large
        return message

    limited = Request(request.scope, counted)
    try:
        if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
            return [(None, await limited.body())]
        async with limited.form(max_files=MOST_FILES) as form:
            files = [
                (each.filename, await each.read()) for _, each in form.multi_items() if isinstance(each, UploadFile)
            ]
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, "The upload stopped before its end.") from None
    if not files:
        raise HTTPException(400, "The form has no files. Attach the images themselves, as in curl -F image=@cat.jpg.")
    return files
