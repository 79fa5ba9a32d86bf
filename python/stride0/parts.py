"""A function, loaded in parts (generators/parts.h): tables, and the code that calls need."""

import atexit
import json
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from stride0 import cache, server
from stride0._call import Image, Tables, stop_loading_code
from stride0.arrays import interruption
from stride0.loaded_code import Lasting
from stride0.threads import compiling_threads

_WITHOUT_TRANSFERS = ".cached"
# Equal kernels are loaded once, and so are equal functions.
_images: weakref.WeakValueDictionary[str, Image] = weakref.WeakValueDictionary()
_loaded: weakref.WeakValueDictionary[str, "Parts"] = weakref.WeakValueDictionary()


class _File(NamedTuple):
    option: str
    path: Path
    contents: bytes


def _still_holds(path: Path, contents: bytes) -> bool:
    return path.is_file() and path.read_bytes() == contents


def _image(name: str, compiled: Mapping[str, bytes]) -> Image | None:
    image = _images.get(name)
    if image is None and (contents := compiled.get(name) or cache.read(name)):
        image = _images[name] = Image(contents)
    return image


def _provide(reference: weakref.ref["Parts"], lacking: dict[int, bool]) -> str | None:
    """The runtime calls it, on any thread."""
    try:
        if (parts := reference()) is not None:
            parts.load(lacking)
    except BaseException as error:
        interruption.error = error
        return str(error) or type(error).__name__
    return None


@atexit.register
def _end() -> None:
    """A call that nobody waits for may be left unfinished, unless it prints or calls back."""
    try:
        if jax := sys.modules.get("jax"):
            jax.effects_barrier()
    finally:
        stop_loading_code()


class Parts(Lasting):
    def __init__(self, key: str, command: Sequence[str], text: bytes, files: Sequence[_File]):
        self.digest = key
        self._command, self._text, self._files = command, text, files
        self._lock = threading.Lock()
        self._images: list[Image] = []
        self.description: dict[str, Any] = {}
        self.explain: Callable[[str], None] = lambda _: None

    @classmethod
    def of(
        cls,
        command: Sequence[str],
        text: bytes,
        paths: Mapping[str, Any],
        threads: int,
        jobs: int | None,
    ) -> "Parts":
        """`command` has the module and the options, and `paths` the options that name files.

        With `threads`, only the code that its --shapes need on so many is compiled now.
        """
        files = [
            _File(own, Path(at).absolute(), Path(at).read_bytes()) for own, at in paths.items()
        ]
        name = [Path(command[0]).name, *command[1:], *paths]
        key = cache.digest(repr(name).encode(), text, *(file.contents for file in files))
        if (parts := _loaded.get(key)) is None:
            parts = cls(key, command, text, files)
            parts._load_tables(threads, jobs)
            _loaded[key] = parts
        if not threads:
            parts.load(dict.fromkeys(range(len(parts.description["code"])), True))
        return parts

    def _compile(self, options: Sequence[str], jobs: int | None = None) -> dict[str, bytes]:
        module, *given = self._command
        if module != "-" and not _still_holds(Path(module), self._text):
            module = "-"
        with tempfile.TemporaryDirectory() as folder:
            for option, path, contents in self._files:
                if not _still_holds(path, contents):
                    (path := Path(folder, option)).write_bytes(contents)
                given.append(f"--{option}={path}")
            given.append(f"--jobs={jobs or compiling_threads()}")
            return server.run(["parts", module, *given, *options], self._text)

    def _load_tables(self, threads: int, jobs: int | None) -> None:
        if (entry := cache.read(self.digest)) is None:
            made = self._compile([f"--threads={threads}", f"--cached={cache.prefix()}"], jobs)
            entry = made[self.digest] = b"%s\n%s" % (made.pop("description"), made.pop("tables"))
            cache.write(made)
        description, _, tables = entry.partition(b"\n")
        self.description = json.loads(description)
        self.tables = Tables(tables, partial(_provide, weakref.ref(self)))

    def load(self, variants: dict[int, bool]) -> None:
        """By their numbers, with whether each needs transfers."""
        with self._lock:
            if lacking := self._load_from({}, variants):
                names = {self._names(*own)[-1] for own in lacking.items()}
                self.explain(f"compiles {len(names)} more of its kernels, for a call of a new kind")
                cache.write(made := self._compile([f"--code={name}" for name in names]))
                self._load_from(made, lacking)

    def _names(self, variant: int, needs_transfers: bool) -> list[str]:
        name = self.description["code"][variant]
        return [name] if needs_transfers else [name, name + _WITHOUT_TRANSFERS]

    def _load_from(self, made: dict[str, bytes], variants: dict[int, bool]) -> dict[int, bool]:
        """Gives those that are still lacking."""
        lacking = dict(variants)
        for variant, needs_transfers in variants.items():
            for name in self._names(variant, needs_transfers):
                if variant in lacking and (image := _image(name, made)):
                    if image not in self._images:
                        self._images.append(image)
                    self.tables.set_code(variant, image, not name.endswith(_WITHOUT_TRANSFERS))
                    del lacking[variant]
        return lacking
