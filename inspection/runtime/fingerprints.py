"""Names for cached work that change whenever the work's result could."""

import functools
import hashlib
import importlib.metadata

import cv2
import jax

from inspection.runtime import imports
from inspection.runtime.object_hashes import ObjectHasher

_NUMERIC_LIBRARIES = (
    "jax",
    "jaxlib",
    "flax",
    "optax",
    "dm-pix",
    "numpy",
    "scipy",
    "scikit-learn",
    "pywavelets",
)


def fingerprint(*parts: object) -> str:
    """A short hash of values whose `repr` says all about them."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


@functools.cache
def library_versions() -> dict[str, str]:
    versions = {name: importlib.metadata.version(name) for name in _NUMERIC_LIBRARIES}
    return versions | {"opencv": cv2.__version__}


def source_fingerprint(*modules: str) -> str:
    """A hash of the modules' code, and of the code that they come to import."""
    return fingerprint(imports.imported_code(modules))


def code_fingerprint(*values: object) -> str:
    """A hash of functions or objects, of all that they refer to, and of their modules' source."""
    hasher = ObjectHasher()
    return fingerprint(hasher(values), source_fingerprint(*hasher.modules))


def toolchain_fingerprint(*values: object) -> str:
    """A hash of all that computes a result: that code, the libraries and the device."""
    device = jax.devices()[0].device_kind
    return fingerprint(code_fingerprint(*values), library_versions(), device)
