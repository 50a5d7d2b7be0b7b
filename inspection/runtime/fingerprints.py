"""Names for cached work that change whenever the work's result could."""

import dis
import functools
import hashlib
import importlib.metadata
import types
from collections.abc import Iterator, Mapping
from typing import Any

import cv2
import jax
import numpy as np

from inspection.runtime import imports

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


def _with_inner(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _with_inner(constant)


class _Describer:
    """Turns functions, and the values that they hold, into plain data that can be hashed.

    Files alone would not do: a notebook's functions have none, two methods may differ only in a
    closure, and a file may have been edited since it was imported.

    Attributes:
        modules: Those that define what has been described, without libraries.
    """

    def __init__(self) -> None:
        self.modules: set[str] = set()
        self._seen: dict[int, tuple[str, object]] = {}

    def _is_outside(self, module: str) -> bool:
        """Whether it is neither ours nor a library. Notes where its source must be read."""
        if imports.is_library(module):
            return False
        self.modules.add(module)
        return imports.package_of(module) not in imports.PROJECT

    def _origin(self, module: str) -> tuple[str, str]:
        return module, "" if module in self.modules else imports.library_version(module)

    def _used(
        self, namespace: Mapping[str, Any], names: list[str], within: tuple[Any, ...] = ()
    ) -> Any:
        """What code with these names can reach, in its globals and in the modules among them."""
        used = {}
        for name in (name for name in names if name in namespace):
            used[name] = self(value := namespace[name])
            is_new_module = isinstance(value, types.ModuleType) and value not in within
            if is_new_module and self._is_outside(value.__name__):
                used[name] = self._used(vars(value), names, (*within, value))
        return used

    def _function(self, function: types.FunctionType) -> Any:
        cells = [x.cell_contents for x in function.__closure__ or () if x != types.CellType()]
        held = self([cells, function.__defaults__, function.__kwdefaults__])
        # Not `__module__`, which a decorator copies from the function that it wraps.
        if not self._is_outside(module := function.__globals__.get("__name__", "")):
            return self._origin(module), function.__qualname__, function.__code__.co_code, held
        codes = list(_with_inner(function.__code__))
        steps = [step for code in codes for step in dis.get_instructions(code)]
        for step in steps:
            if step.opname == "IMPORT_NAME" and step.argval:
                self._is_outside(step.argval)
        # A docstring is a constant that no step loads.
        text = [(x.opname, None if x.opcode in dis.hasjrel else self(x.argval)) for x in steps]
        names = sorted({name for code in codes for name in code.co_names})
        return text, held, self._used(function.__globals__, names)

    def _class(self, kind: type) -> Any:
        if not self._is_outside(kind.__module__):
            return self._origin(kind.__module__), kind.__qualname__
        members = {
            name: member
            for name, member in vars(kind).items()
            if not name.startswith(("__", "_abc_")) or isinstance(member, types.FunctionType)
        }
        return kind.__qualname__, self(kind.__bases__), self(members)

    def _describe(self, value: Any) -> Any:
        if isinstance(value, types.ModuleType):
            self._is_outside(value.__name__)
            return self._origin(value.__name__)
        if isinstance(value, types.FunctionType):
            return self._function(value)
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, Mapping):
            return [(self(key), self(item)) for key, item in value.items()]
        if isinstance(value, tuple | list):
            return [self(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(repr(self(item)) for item in value)
        if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
            return self(jax.random.key_data(value))
        if isinstance(value, np.ndarray | jax.Array):
            content = np.asarray(value).tobytes()
            return value.shape, str(value.dtype), hashlib.sha256(content).hexdigest()
        if isinstance(value, types.BuiltinFunctionType | types.CodeType):
            return getattr(value, "__qualname__", "code")
        if isinstance(value, functools.partial):
            return self([value.func, value.args, value.keywords])
        if isinstance(value, types.MethodType):
            return self([value.__func__, value.__self__])
        if isinstance(value, property):
            return self(value.fget)
        if callable(value) and hasattr(value, "__wrapped__"):
            return self(value.__wrapped__)
        if hasattr(value, "__dict__") and not _is_plumbing(value):
            return self(type(value)), self(dict(vars(value)))
        # One with an address in it is new to each process, and so is never stale.
        return repr(value)

    def __call__(self, value: object) -> Any:
        if value is None or isinstance(value, int | float | str | bytes):
            return repr(value)
        if id(value) in self._seen:
            return self._seen[id(value)][0]
        # The value is kept, so that no other takes its id.
        self._seen[id(value)] = "itself", value
        self._seen[id(value)] = fingerprint(self._describe(value)), value
        return self._seen[id(value)][0]


def _is_plumbing(value: object) -> bool:
    """Loggers, files, types and the like, whose insides reach far and bear on no result."""
    return imports.package_of(type(value).__module__) in ("logging", "_io", "typing", "absl")


def code_fingerprint(*values: object) -> str:
    """A hash of functions or objects, of all that they refer to, and of their modules' source."""
    describer = _Describer()
    return fingerprint(describer(values), source_fingerprint(*describer.modules))


def toolchain_fingerprint(*values: object) -> str:
    """A hash of all that computes a result: that code, the libraries and the device."""
    device = jax.devices()[0].device_kind
    return fingerprint(code_fingerprint(*values), library_versions(), device)
