"""Which code made a record, and whether that code is still what a worker would run.

When a run ends, the worker lists every module that it has loaded, whoever imported it and whenever. A
library is noted by its version. Any other module, ours or the user's, is noted by a hash of its file.
"""

import functools
import hashlib
import importlib.metadata
import importlib.util
import platform
import site
import sys
import sysconfig
import time
from collections.abc import Mapping
from importlib.machinery import PathFinder
from pathlib import Path

Sources = dict[str, list[str]]  # for each module, its file, and that file's hash or `_LIBRARY`

_LIBRARY = "library"  # noted too, in case a copy of the user's own comes to hide it
_OURS = {"agents", "pendulum_envs"}
_NO_PART_IN_A_RUN = {
    "__main__",  # the worker's loop
    "_remote_module_non_scriptable",  # a scratch file of torch's
}


def loaded_versions() -> dict[str, str]:
    """The version of each library that this process has imported."""
    packages = {name.partition(".")[0] for name in list(sys.modules)}
    libraries = {library for package in packages for library in _libraries_by_package().get(package, [])}
    return {name: _version(name) for name in sorted(libraries)}


def loaded_sources(process_start: float) -> Sources:
    """What this process has imported. `process_start` tells which files were edited since."""
    sources = {}
    for module in list(sys.modules.values()):
        # Through its dict, since a lazy module would answer `getattr` by importing more.
        attributes = getattr(module, "__dict__", {})
        name = attributes.get("__name__", "")
        file = attributes.get("__file__")
        if not (isinstance(file, str) and Path(file).is_file()):
            continue
        if _is_source(name, file):
            sources[name] = [file, _hash_as_loaded(file, process_start)]
        elif name in _libraries_by_package():
            sources[name] = [file, _LIBRARY]
    return sources


def is_current(versions: Mapping[str, str], sources: Sources) -> bool:
    """Whether a new process on this machine would load these very libraries and files."""
    if not sources:  # nothing says which code it was
        return False
    if any(_version(name) != version for name, version in versions.items()):
        return False
    return all(_digest(name, _find(name) or file) == digest for name, (file, digest) in sources.items())


def differing_sources(sources: Sources) -> list[str]:
    """The modules of which this machine has another text."""
    differing = []
    for name, (_, digest) in sources.items():
        if digest == _LIBRARY:
            continue
        file = _find(name)
        if file and _digest(name, file) not in (digest, _LIBRARY):
            differing.append(name)
    return differing


def _digest(module: str, file: str) -> str:
    return _hash(file) if _is_source(module, file) else _LIBRARY


@functools.cache
def _libraries_by_package() -> Mapping[str, list[str]]:
    return importlib.metadata.packages_distributions()


def _version(library: str) -> str:
    try:
        return platform.python_version() if library == "python" else importlib.metadata.version(library)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"


@functools.cache
def _changes_without_a_release(package: str) -> bool:
    """Whether it is ours, or was installed from a folder or a repository. Its version then says little."""
    libraries = map(importlib.metadata.distribution, _libraries_by_package().get(package, []))
    return package in _OURS or any(library.read_text("direct_url.json") for library in libraries)


@functools.cache
def _library_folders() -> tuple[str, ...]:
    return (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())


def _is_source(module: str, file: str) -> bool:
    """Whether the module is noted by its hash, and not by a version."""
    package = module.partition(".")[0]
    if package in _NO_PART_IN_A_RUN or package in sys.stdlib_module_names:
        return False
    return not file.startswith(_library_folders()) or _changes_without_a_release(package)


def _find(module: str) -> str | None:
    """The file that a new process would import. Nothing is imported here."""
    package, *inner = module.split(".")
    try:
        spec = PathFinder.find_spec(package)
        if spec is None or spec.origin is None:
            spec = importlib.util.find_spec(package) or spec  # an editable install has a finder of its own
    except ValueError:
        return None
    for name in inner:
        if spec is None:
            break
        spec = PathFinder.find_spec(name, list(spec.submodule_search_locations or []))
    return spec.origin if spec else None


def _hash(file: str) -> str:
    if not Path(file).is_file():
        return "missing"
    text = Path(file).read_bytes().replace(b"\r\n", b"\n")  # the same on Windows
    return hashlib.sha256(text).hexdigest()[:16]


@functools.cache
def _hash_as_loaded(file: str, process_start: float) -> str:
    digest = _hash(file)
    edited = process_start <= Path(file).stat().st_mtime <= time.time()
    return "edited during the run" if edited else digest
