"""Fixed views of a batch of [B, S, S, C] images. The views of one image lie side by side, and so on one device."""

import jax
import jax.numpy as jnp

# Whether to mirror, then the shift down and across, in 32nds of the side.
_VIEWS = ((0, 0, 0), (1, 0, 0), (0, 1, 2), (1, -1, 2), (0, 2, -1), (1, -2, -1), (0, -1, 1), (1, 1, -2))


def mirrored_and_shifted(images: jax.Array, count: int) -> jax.Array:
    """[B × count, S, S, C]: the image, its mirror, then small shifts of both. Black comes in from outside."""
    side = images.shape[1]
    step = max(side // 32, 1)
    framed = jnp.pad(images, [(0, 0), (2 * step, 2 * step), (2 * step, 2 * step), (0, 0)])
    views = []
    for is_mirrored, down, across in _VIEWS[:count]:
        top, left = (2 + down) * step, (2 + across) * step
        view = framed[:, top : top + side, left : left + side]
        views.append(view[:, :, ::-1] if is_mirrored else view)
    return _side_by_side(views)


def quarter_turns(images: jax.Array, count: int) -> jax.Array:
    """[B × count, S, S, C]: each image turned 0 to `count` − 1 times."""
    return _side_by_side([jnp.rot90(images, turns, axes=(1, 2)) for turns in range(count)])


def _side_by_side(views: list[jax.Array]) -> jax.Array:
    return jnp.stack(views, axis=1).reshape(-1, *views[0].shape[1:])
