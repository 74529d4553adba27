"""How large an image may be, and how many large ones are in memory at once."""

import threading
from contextlib import AbstractContextManager, nullcontext

from PIL import Image

MAX_PIXELS = 256_000_000
MAX_BYTES = 2**30
LARGE_PIXELS = 16_000_000

_one_at_a_time = threading.RLock()
# Pillow's own limit, which its JPEG reader applies, is below what some phones take.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


def room_for(width: int, height: int, bytes_per_pixel: int = 4) -> AbstractContextManager:
    """Refuses an image from its header, or else waits until no other thread decodes a large one."""
    if width * height > min(MAX_PIXELS, most := MAX_BYTES // bytes_per_pixel):
        raise ValueError(f"it has over {min(MAX_PIXELS, most):,} pixels. Shrink it or cut it into tiles")
    if width * height * bytes_per_pixel <= 4 * LARGE_PIXELS:
        return nullcontext()
    # glibc lets each thread keep the freed blocks of up to 32 MB, and Pillow's are 16.
    Image.core.set_block_size(max(Image.core.get_block_size(), 2**26))
    return _one_at_a_time
