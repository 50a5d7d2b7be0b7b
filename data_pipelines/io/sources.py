"""The images that a user names: files, folders, glob patterns or frames, alone or in a list."""

import collections
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePath
from typing import IO, Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from data_pipelines.io import folders, frames, search
from data_pipelines.io.images import Picture
from flawbench_core.errors import FlawbenchError

Source: TypeAlias = Path | Picture
AnyPath = TypeVar("AnyPath", bound=PurePath)

MASK, UNREADABLE = "mask of a photograph", "can't be read as an image"
_MISSING, _EMPTY = "no such file or folder", "no images found"
_NAMES_PER_REASON = 3


class Sources(NamedTuple):
    """Images in order, each once, and an account of all else that was given.

    Attributes:
        root: The deepest folder that holds all that was named, as an absolute path.
        searched: The folders that were searched for images.
        skipped: The files and folders that are left out, each with one of a few reasons.
        errors: Those among the images that must not be opened, and why.
    """

    images: list[Source]
    root: Path
    searched: list[Path]
    skipped: dict[Path, str]
    errors: dict[Path, str]

    @property
    def files(self) -> list[Path]:
        return [image for image in self.images if isinstance(image, Path)]

    def name(self, path: Path) -> str:
        """A file's path from the root, or an array's name."""
        inside = os.path.lexists(path) and self.root in absolute(path).parents
        return (absolute(path).relative_to(self.root) if inside else path).as_posix()

    def without(self, reasons: Mapping[Path, str]) -> "Sources":
        """With those images among the skipped."""
        return self._replace(
            images=[image for image in self.images if path_of(image) not in reasons],
            skipped={**self.skipped, **reasons},
            errors={path: why for path, why in self.errors.items() if path not in reasons},
        )


# An array is anything that NumPy can convert, such as a JAX array or a Pillow image.
Images: TypeAlias = str | os.PathLike[str] | np.ndarray | IO[bytes] | Iterable[Any] | Sources


def skipped_note(sources: Sources) -> list[str]:
    """A sentence with the count and the first few names for each reason, if there are any."""
    paths, parts = collections.defaultdict(list), []
    for path, reason in sources.skipped.items():
        paths[reason].append(path)
    for reason, own in paths.items():
        names = ", ".join(map(sources.name, own[:_NAMES_PER_REASON]))
        more = ", ..." if len(own) > _NAMES_PER_REASON else ""
        parts.append(f"{reason}: {len(own)} ({names}{more})")
    return [f"Skipped {len(sources.skipped)}, by reason: {'; '.join(parts)}."] if parts else []


def user_path(text: str | os.PathLike[str]) -> Path:
    """`Path.expanduser` would fail on a name such as ~old, which is no user's."""
    return Path(os.path.expanduser(text))


def absolute(path: Path) -> Path:
    """Links stay as they are: a folder of links is laid out as the user sees it."""
    return Path(os.path.abspath(path))


def path_of(source: Source) -> Path:
    return source if isinstance(source, Path) else source.path


def common_folder(paths: Sequence[AnyPath]) -> AnyPath:
    """Of those on the first one's drive, since nothing holds two of Windows' drives."""
    common = paths[0]
    for path in dict.fromkeys(paths):
        holders = (folder for folder in (common, *common.parents) if path.is_relative_to(folder))
        common = next(holders, common)
    return common


def _is_mask(path: Path) -> bool:
    try:
        return search.looks_like_mask(path)
    except Exception:  # It gets its `error` when it is read.
        return False


def _is_left_over(path: Path) -> bool:
    """Whether it is a system's, and no image. A shell's `*` names those too."""
    return search.is_stray(path) and os.path.lexists(path) and not search.decodes(path)


class _Finding:
    """Takes the user's items in turn. Files are keyed by their absolute paths, to come once."""

    def __init__(self, noun: str, *, repeats: bool, forgiving: bool) -> None:
        self._noun, self._repeats, self._forgiving = noun, repeats, forgiving
        self._found: dict[Path | int, Source] = {}
        self._named: set[Path] = set()
        self._starts: list[Path] = []
        self._searched: list[Path] = []
        self._skipped: dict[Path, tuple[Path, str]] = {}
        self._errors: dict[Path, str] = {}
        self._absences: list[FlawbenchError] = []

    def add(self, number: int, item: Any, *, copy: bool, is_alone: bool = False) -> None:
        if not isinstance(item, str | os.PathLike):
            self._add_frame(number, item, copy=copy)
        elif not os.fspath(item):
            self._add_absent(Path('""'), _MISSING, "an image path is empty")
        elif _is_left_over(path := user_path(item)) and not is_alone:
            self._skipped[absolute(path)] = (path, search.hidden_reason(path))
        elif os.path.isdir(path) or not os.path.lexists(path):
            self._add_search(path)
        else:
            self._add_file(number, path)

    def _add_frame(self, number: int, item: Any, *, copy: bool) -> None:
        name = Path(f"{self._noun} {number}")
        try:
            content = frames.content_of(item, copy=copy)
        except Exception as error:  # Any kind, since the item may be anything.
            content, self._errors[name] = np.empty(0), str(error) or type(error).__name__
        self._found[number] = Picture(name, content)

    def _add_file(self, number: int, path: Path) -> None:
        key = absolute(path)
        self._starts.append(key.parent)
        self._named.add(key)
        self._found.setdefault(number if self._repeats and key in self._found else key, path)
        if search.is_special(path):
            self._errors[path] = search.SPECIAL

    def _add_search(self, path: Path) -> None:
        found, start = search.Search(), path
        if os.path.isdir(path):
            found.add_folder(path)
        elif wild := [n for n, name in enumerate(path.parts) if search.is_pattern(name)]:
            start = Path(*path.parts[: wild[0]])
            found.add_matches(start, path.parts[wild[0] :])
        else:
            self._add_absent(path, _MISSING, f"{path} does not exist")
            return
        self._searched += found.folders
        self._skipped |= {absolute(x): (x, reason) for x, reason in found.skipped.items()}
        if found.files:
            self._starts.append(absolute(start))
            self._errors |= found.closed
            for file in (*found.files, *found.closed):
                self._found.setdefault(absolute(file), file)
        elif found.closed:
            for folder, reason in found.closed.items():
                self._add_absent(folder, reason, f"{folder}: {reason}")
        else:
            note = skipped_note(Sources([], absolute(start), [], found.skipped, {}))
            self._add_absent(path, _EMPTY, ". ".join([f"no images were found in {path}", *note]))

    def _add_absent(self, path: Path, reason: str, message: str) -> None:
        if not self._forgiving:
            raise FlawbenchError(message)
        if absolute(path) not in self._found:
            self._found[absolute(path)], self._errors[path] = path, reason
            self._absences.append(FlawbenchError(message))

    def require_some(self) -> None:
        if len(self._found) == len(self._absences):
            raise next(iter(self._absences), FlawbenchError(f"no {self._noun}s were given"))

    def sources(self, *, are_masks: bool = False, judges_named: bool = True) -> Sources:
        found = self._found
        files = [x for x in found if isinstance(x, Path) and path_of(found[x]) not in self._errors]
        for key in () if are_masks else folders.named_as_masks(files):
            if not (judges_named and key in self._named) and _is_mask(key):
                self._skipped[key] = (path_of(found.pop(key)), MASK)
        skipped = dict(entry for key, entry in self._skipped.items() if key not in found)
        root = common_folder(self._starts or [Path.cwd()])
        return Sources(list(found.values()), root, self._searched, skipped, self._errors)


def find(
    images: Images,
    noun: str = "image",
    *,
    are_masks: bool = False,
    judges_named: bool = False,
    repeats: bool = False,
    forgiving: bool = False,
) -> Sources:
    """All that must get a verdict or an `error`. A frame is named "<noun> <number>".

    Masks that lie beside their photographs are skipped, but with `judges_named` not those that
    are named. With `repeats`, a file that is named twice comes twice. With `forgiving`, a path
    that gives no image is among the errors, and is raised only if no other path gives one.
    """
    if isinstance(images, Sources):
        return images
    finding = _Finding(noun, repeats=repeats, forgiving=forgiving)
    is_stream, items = frames.is_stream(images), frames.items_of(images)
    is_alone = isinstance(items, list | tuple) and len(items) == 1
    for number, item in enumerate(items):
        finding.add(number, item, copy=is_stream, is_alone=is_alone)
    finding.require_some()
    return finding.sources(are_masks=are_masks, judges_named=judges_named)


def find_each(images: Images) -> Iterator[Sources]:
    """For a stream: an item is asked for only once the last is done with, and none is kept."""
    number = -1
    for number, item in enumerate(frames.items_of(images)):
        finding = _Finding("image", repeats=True, forgiving=True)
        finding.add(number, item, copy=True)
        yield finding.sources()
    if number < 0:
        raise FlawbenchError("no images were given")


def gather(images: Images, noun: str = "image", *, are_masks: bool = False) -> Sources:
    """As `find`, for work that has no `error` rows: what proves to be no image is skipped."""
    found = find(images, noun, are_masks=are_masks)
    for frame in found.images:
        if isinstance(frame, Picture) and frame.path in found.errors:
            raise FlawbenchError(f"{frame.path}: {found.errors[frame.path]}")
    others = {path: UNREADABLE for path in found.files if not search.is_image(path)}
    found = found.without(others | found.errors)
    if not found.images:
        raise FlawbenchError(". ".join([f"no {noun} can be read", *skipped_note(found)]))
    return found


def joined(first: Sources, second: Sources) -> Sources:
    return Sources(
        first.images + second.images,
        common_folder([first.root, second.root]),
        first.searched + second.searched,
        first.skipped | second.skipped,
        first.errors | second.errors,
    )


def with_masks(
    images: Sources, masks: Sources, *, unreadable: Collection[Path] = ()
) -> Sequence[tuple[Source, Source]]:
    """Files pair up by relative path and stem, and an `unreadable` one needs no mask.

    Arrays pair up by their order.
    """
    if len(images.files) < len(images.images) or len(masks.files) < len(masks.images):
        if len(images.images) != len(masks.images):
            raise FlawbenchError(
                f"there are {len(images.images)} defective images, but {len(masks.images)} masks"
            )
        return list(zip(images.images, masks.images, strict=True))
    candidates = [absolute(mask) for mask in masks.files]
    # A folder of masks may lie inside that of the photographs.
    inside = set(candidates) if images.root in masks.root.parents else set()
    photographs = [x for x in images.files if absolute(x) not in inside and x not in unreadable]
    paths = [absolute(image) for image in photographs]
    taken = set(paths)
    paired = folders.find_masks(paths, images.root, masks.root, candidates)
    for path, mask in zip(paths, paired, strict=True):
        if mask in taken:
            raise FlawbenchError(
                f"either of {path} and {mask.name} could be the mask; a mask has flat marks on "
                "black, and beside its photograph its stem ends with _mask"
            )
    return list(zip(photographs, paired, strict=True))
