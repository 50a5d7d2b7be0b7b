"""Finding images, and their masks, in folders as people keep them."""

import collections
import os
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from data_pipelines.errors import FlawbenchError

_IMAGE_SUFFIXES = (
    ".png",
    ".jpg",
    ".jpeg",
    ".jfif",
    ".tif",
    ".tiff",
    ".bmp",
    ".webp",
    ".pgm",
    ".ppm",
)
_OTHER_SUFFIXES = (".heic", ".heif", ".avif", ".jp2", ".jxl", ".gif", ".pbm", ".pnm", ".dng")
_STRAY_FILES = {".ds_store", "thumbs.db", "desktop.ini"}
_MASK_ENDINGS = ("_mask", "_label", "_gt")
_SYSTEM_FOLDERS = {"__macosx", "@eadir", "$recycle.bin", "system volume information", "lost+found"}


def is_visible(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in _SYSTEM_FOLDERS


def is_stray(path: Path) -> bool:
    """Whether a system left it there. A shell's `*` names such files too."""
    return path.name.lower() in _STRAY_FILES | _SYSTEM_FOLDERS or path.name.startswith("._")


def entries(folder: Path) -> list[Path]:
    """What a folder holds, without hidden and system files, sorted without regard to case."""
    visible = (path for path in folder.iterdir() if is_visible(path.name))
    return sorted(visible, key=lambda path: (path.name.lower(), path.name))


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


def is_image(path: Path) -> bool:
    return path.suffix.lower() in _IMAGE_SUFFIXES and not path.is_dir()


def is_picture(path: Path) -> bool:
    """Includes formats that may not decode: a user's photograph must not be passed over quietly."""
    return is_image(path) or (path.suffix.lower() in _OTHER_SUFFIXES and not path.is_dir())


def _files(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    # A link may lead back to a folder above it.
    if folder.is_dir() and (real := folder.resolve()) not in above:
        for path in entries(folder):
            yield from _files(path, above | {real}) if path.is_dir() else [path]


def list_images(folder: Path) -> list[Path]:
    """The images at any depth below a folder; none if it doesn't exist."""
    return list(filter(is_image, _files(folder)))


def list_pictures(folder: Path) -> list[Path]:
    return list(filter(is_picture, _files(folder)))


def _stem(path: Path, folder: Path) -> str:
    stem = path.relative_to(folder).with_suffix("").as_posix()
    # macOS spells an accented letter as two characters, and other systems as one.
    return unicodedata.normalize("NFC", stem).lower()


def without_masks(images: Sequence[Path], folder: Path) -> list[Path]:
    masks = {_stem(image, folder) + ending for image in images for ending in _MASK_ENDINGS}
    return [image for image in images if _stem(image, folder) not in masks]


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
        if not masks:
            raise FlawbenchError(f"{image} has no mask in {mask_folder}")
        if len(masks) > 1:
            raise FlawbenchError(f"{image} has two masks, {masks[0].name} and {masks[1].name}")
        if (owner := owners.setdefault(masks[0], image)) != image:
            raise FlawbenchError(f"{masks[0]} could be the mask of {owner.name} or {image.name}")
    return list(owners)
