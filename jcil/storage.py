"""Files that are either whole or as they were, whatever happens to the process or the disk."""

import os
import re
from typing import Any

import msgspec
from etils import epath

from jcil.errors import UserError


def locate(path: str | os.PathLike) -> epath.Path:
    """An absolute local path, or a gs:// one."""
    return epath.Path(path if is_remote(path) else os.path.abspath(os.path.expanduser(path)))


def is_remote(path: str | os.PathLike) -> bool:
    return os.fspath(path).startswith("gs://")


def write_atomically(path: epath.Path, content: bytes) -> None:
    if is_remote(path):
        path.write_bytes(content)  # An object appears only once it is whole.
        return
    draft = path.with_name(f".{path.name}.draft")
    try:
        with open(draft, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: epath.Path, content: Any) -> None:
    write_atomically(path, msgspec.json.format(msgspec.json.encode(content)) + b"\n")


def read_json(path: epath.Path, newest_format: int, kind: Any = dict) -> Any:
    """A JSON file of jcil's own, all of which state their format."""
    try:
        content = msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
        check_format(path, content, newest_format)
        return msgspec.convert(content, kind)
    except msgspec.MsgspecError as error:
        raise UserError(f"{path} is damaged, or jcil did not write it: {error}.") from error


def check_format(path: epath.Path, content: dict[str, Any], newest_format: int) -> None:
    if not isinstance(content.get("format"), int):
        raise UserError(f"{path} was not written by jcil. Choose another folder.")
    if content["format"] > newest_format:
        raise UserError(f"{path} has format {content['format']}, which is newer than this jcil. Upgrade jcil.")


def spreadsheet_text(text: str) -> str:
    """A CSV cell that no spreadsheet runs as a formula. Plain numbers, such as -1, stay as they are."""
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(r"[+-][\d.]*", text)
    return f"'{text}" if is_formula else text
