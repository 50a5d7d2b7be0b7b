"""Hashes of functions and of all that they hold, which are the same in every process.

Source files alone would not do: a notebook's functions have none, two methods may differ only in
a closure or in weights, and a file may have been edited since it was imported.
"""

import copyreg
import dis
import functools
import hashlib
import os
import sys
import types
import uuid
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np

from inspection.runtime import imports

# Loggers, files, locks and the like, whose insides reach far and bear on no result.
_PLUMBING = ("logging", "absl", "tqdm", "_io", "_thread", "threading", "typing", "_abc")
# Their wrappers, such as those of `jit` and `lru_cache`, add only caches to a function.
_PLAIN_WRAPPERS = ("jaxlib", "functools", "numpy")
_THIS_PROCESS = uuid.uuid4().hex


def _with_inner(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _with_inner(constant)


def _array(value: Any) -> object:
    if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        value = jax.random.key_data(value)
    return value.shape, str(value.dtype), hashlib.sha256(np.asarray(value).tobytes()).hexdigest()


@functools.cache
def _say_uncached(kind: str) -> None:
    print(
        f"The method refers to a {kind}, which the cache can't compare, so its runs are not "
        "reused. To have them reused, make that object inside fit or score.",
        file=sys.stderr,
    )


class ObjectHasher:
    """Outside code is hashed by its instructions, and ours and libraries' by their names.

    Attributes:
        modules: Those that define what has been hashed, without libraries.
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
        self._is_outside(module)
        return module, "" if module in self.modules else imports.library_version(module)

    def _used(self, namespace: Mapping[str, Any], names: list[str], *within: object) -> object:
        """What code with these names can reach, in its globals and in the modules among them."""
        used: dict[str, object] = {}
        for name in (name for name in names if name in namespace):
            used[name] = self(value := namespace[name])
            is_new_module = isinstance(value, types.ModuleType) and value not in within
            if is_new_module and self._is_outside(value.__name__):
                used[name] = self._used(vars(value), names, *within, value)
        return used

    def _code(self, code: types.CodeType) -> object:
        """Without line numbers, and without the docstring: a constant that no step loads."""
        steps, imported = list(dis.get_instructions(code)), ""
        for step in steps:
            if step.opname == "IMPORT_NAME" and (imported := step.argval):
                self._is_outside(imported)
            elif step.opname == "IMPORT_FROM" and imported:
                self._is_outside(f"{imported}.{step.argval}")
        texts = [x.argval for x in steps if x.opname == "LOAD_CONST" and isinstance(x.argval, str)]
        if "import_module" in code.co_names:
            for text in (x for x in texts if x.replace(".", "_").isidentifier()):
                self._is_outside(text)
        reads_environment = {"environ", "getenv"} & set(code.co_names)
        variables = [os.environ.get(x) for x in texts if x.isidentifier() and reads_environment]
        arguments = code.co_varnames, code.co_argcount, code.co_kwonlyargcount, variables
        return arguments, code.co_exceptiontable, [(x.opname, self(x.argval)) for x in steps]

    def _function(self, function: types.FunctionType) -> object:
        cells = [x.cell_contents for x in function.__closure__ or () if x != types.CellType()]
        held = self([cells, function.__defaults__, function.__kwdefaults__])
        # Not `__module__`, which a decorator copies from the function that it wraps.
        if not self._is_outside(module := function.__globals__.get("__name__", "")):
            return self._origin(module), function.__qualname__, function.__code__.co_code, held
        names = sorted({name for code in _with_inner(function.__code__) for name in code.co_names})
        used = self._used(function.__globals__, names)
        return self(function.__code__), held, used, self._members(function)

    def _members(self, owner: object) -> str:
        """Python's own entries, such as a docstring, count only where they are functions."""
        return self(
            {
                name: member
                for name, member in vars(owner).items()
                if not name.startswith("__") or callable(member)
            }
        )

    def _class(self, kind: type) -> object:
        if not self._is_outside(kind.__module__):
            return self._origin(kind.__module__), kind.__qualname__
        return kind.__qualname__, self(kind.__bases__), self._members(kind)

    def _instance(self, value: Any) -> object:
        """By what pickle would save of it."""
        package = imports.package_of((kind := type(value)).__module__)
        if package in _PLUMBING:
            return kind.__name__
        if package == "torch" and hasattr(value, "detach"):
            return _array(value.detach().cpu().double().numpy())  # Its pickle holds an address.
        if "__wrapped__" in getattr(value, "__dict__", ()):
            is_plain = package in _PLAIN_WRAPPERS
            return self(kind), self(value.__wrapped__) if is_plain else self._members(value)
        try:
            reduce = copyreg.dispatch_table.get(kind)
            saved: Any = reduce(value) if reduce else value.__reduce_ex__(4)
        except Exception:  # Each class refuses in its own way.
            _say_uncached(f"{kind.__module__}.{kind.__name__}")
            return _THIS_PROCESS, id(value)
        if isinstance(saved, str):
            return self(kind), saved
        return self([*saved[:3], *(list(items or ()) for items in saved[3:5])])

    def _describe(self, value: Any) -> object:
        if type(value) in (tuple, list):
            return type(value).__name__, [self(item) for item in value]
        if type(value) in (dict, types.MappingProxyType):
            return [(self(key), self(item)) for key, item in value.items()]
        if isinstance(value, set | frozenset):
            return sorted(map(self, value))
        if isinstance(value, jax.Array) or (
            type(value) is np.ndarray and not value.dtype.hasobject
        ):
            return _array(value)
        if isinstance(value, types.ModuleType):
            return self._origin(value.__name__)
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, types.FunctionType):
            return self._function(value)
        if isinstance(value, types.CodeType):
            return self._code(value)
        if isinstance(value, types.BuiltinFunctionType):
            # What can only be appended to is a log.
            return value.__qualname__, None if value.__name__ == "append" else self(value.__self__)
        if isinstance(value, types.GetSetDescriptorType):
            return value.__qualname__
        if isinstance(value, types.MethodType):
            return self([value.__func__, value.__self__])
        if isinstance(value, classmethod | staticmethod):
            return self(value.__func__)
        if isinstance(value, property):
            return self(value.fget)
        if isinstance(value, functools.cached_property):
            return self(value.func)
        return self._instance(value)

    def __call__(self, value: object) -> str:
        if value is None or type(value) in (bool, int, float, complex, str, bytes):
            return repr(value)
        if id(value) not in self._seen:
            # The value is kept, so that no other takes its id.
            self._seen[id(value)] = "itself", value
            text = repr(self._describe(value))
            self._seen[id(value)] = hashlib.sha256(text.encode()).hexdigest(), value
        return self._seen[id(value)][0]
