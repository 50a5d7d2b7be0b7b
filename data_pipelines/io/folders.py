"""Finding images, and their masks, in folders as people keep them."""

import collections
import os
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path

from data_pipelines.io.search import Search, by_name, is_image, is_visible, looks_like_mask
from data_pipelines.io.search import is_stray as is_stray
from flawbench_core.errors import FlawbenchError

_MASK_ENDINGS = ("_mask", "_label", "_gt")


def entries(folder: Path) -> list[Path]:
    """What a folder holds, without hidden and system files, sorted without regard to case."""
    visible = (path for path in folder.iterdir() if is_visible(path.name))
    return sorted(visible, key=by_name)


def subfolders(folder: Path) -> list[Path]:
    return [path for path in entries(folder) if path.is_dir()]


def descend(folder: Path, *names: str) -> Path:
    """`folder / names`, in whatever letter case is on disk. The result need not exist."""
    for name in names:
        found = subfolders(folder) if folder.is_dir() else []
        matches = [path for path in found if path.name.lower() == name.lower()]
        if len(matches) > 1:
            raise FlawbenchError(f"{matches[0]} and {matches[1]} differ only in case; keep one")
        folder = matches[0] if matches else folder / name
    return folder


def search(folder: Path, matches: Callable[[Path], bool], *, depth: int) -> list[Path]:
    """The folder if it matches, else the matching folders up to `depth` levels below it."""
    if matches(folder):
        return [folder]
    below = [path for path in subfolders(folder) if os.access(path, os.R_OK)] if depth else []
    return [match for path in below for match in search(path, matches, depth=depth - 1)]


def list_pictures(folder: Path) -> list[Path]:
    """All at any depth below a folder that may be a picture; none if it doesn't exist."""
    found = Search()
    if folder.is_dir():
        found.add_folder(folder)
    for closed, reason in found.closed.items():
        raise FlawbenchError(f"{closed}: {reason}")
    return found.files


def list_images(folder: Path) -> list[Path]:
    return list(filter(is_image, list_pictures(folder)))


def _stem(path: Path, folder: Path | None = None) -> str:
    inner = path.relative_to(folder) if folder and path.is_relative_to(folder) else path
    # macOS spells an accented letter as two characters, and other systems as one.
    return unicodedata.normalize("NFC", os.path.splitext(inner.as_posix())[0]).lower()


def named_as_masks(images: Sequence[Path], folder: Path | None = None) -> list[Path]:
    """Those whose stem is another's, with an ending like _mask."""
    stems = [_stem(image, folder) for image in images]
    masks = {stem + ending for stem in stems for ending in _MASK_ENDINGS}
    return [image for image, stem in zip(images, stems, strict=True) if stem in masks]


def without_masks(images: Sequence[Path], folder: Path) -> list[Path]:
    masks = set(filter(looks_like_mask, named_as_masks(images, folder)))
    return [image for image in images if image not in masks]


def require_images(folder: Path) -> list[Path]:
    """The photographs below a folder, without any masks that lie beside them."""
    if not folder.is_dir():
        raise FlawbenchError(f"the folder {folder} is missing")
    if not (images := list_images(folder)):
        raise FlawbenchError(f"the folder {folder} holds no images")
    return without_masks(images, folder)


def find_masks(
    images: Sequence[Path], image_folder: Path, mask_folder: Path, candidates: Sequence[Path] = ()
) -> list[Path]:
    """Each image's mask: at the same relative path and stem, perhaps with an ending like _mask."""
    masks_by_stem = collections.defaultdict(list)
    for mask in candidates or list_images(mask_folder):
        masks_by_stem[_stem(mask, mask_folder)].append(mask)

    owners: dict[Path, Path] = {}
    for image in images:
        stems = [_stem(image, image_folder) + ending for ending in ("", *_MASK_ENDINGS)]
        masks = [mask for candidate in stems for mask in masks_by_stem[candidate] if mask != image]
        if len(masks) > 1:
            # One may be a photograph, such as that of the part's label.
            masks = list(filter(looks_like_mask, masks)) or masks
        if not masks:
            raise FlawbenchError(f"{image} has no mask in {mask_folder}")
        if len(masks) > 1:
            raise FlawbenchError(f"{image} has two masks, {masks[0].name} and {masks[1].name}")
        if (owner := owners.setdefault(masks[0], image)) != image:
            raise FlawbenchError(f"{masks[0]} could be the mask of {owner.name} or {image.name}")
    return list(owners)
