"""What Python removed from its standard library in 3.9 to 3.13, where another name does the same."""

_ABCS = """Awaitable Coroutine AsyncIterable AsyncIterator AsyncGenerator Hashable Iterable Iterator Generator
Reversible Sized Container Callable Collection Set MutableSet Mapping MutableMapping MappingView KeysView
ItemsView ValuesView Sequence MutableSequence ByteString"""

MOVED = {f"collections.{name}": f"collections.abc.{name}" for name in _ABCS.split()} | {
    "asyncio.Task.all_tasks": "asyncio.all_tasks",
    "asyncio.Task.current_task": "asyncio.current_task",
    "base64.decodestring": "base64.decodebytes",
    "base64.encodestring": "base64.encodebytes",
    "configparser.SafeConfigParser": "configparser.ConfigParser",
    "distutils.spawn.find_executable": "shutil.which",
    "distutils.sysconfig.get_config_var": "sysconfig.get_config_var",
    "dummy_threading": "threading",
    "fractions.gcd": "math.gcd",
    "imp.new_module": "types.ModuleType",
    "imp.reload": "importlib.reload",
    "importlib.abc.Traversable": "importlib.resources.abc.Traversable",
    "inspect.getargspec": "inspect.getfullargspec",
    "locale.format": "locale.format_string",
    "pipes.quote": "shlex.quote",
    "plistlib.readPlistFromBytes": "plistlib.loads",
    "plistlib.writePlistToBytes": "plistlib.dumps",
    "sqlite3.OptimizedUnicode": "builtins.str",
    "typing.io": "typing",
    "typing.re": "typing",
    "wave.openfp": "wave.open",
}

METHODS = {
    "fromstring": "frombytes",
    "getiterator": "iter",
    "isAlive": "is_alive",
    "readfp": "read_file",
    "tostring": "tobytes",
    "assertEquals": "assertEqual",
    "assertNotEquals": "assertNotEqual",
    "assertRaisesRegexp": "assertRaisesRegex",
    "assertRegexpMatches": "assertRegex",
}


def is_replaceable(module: str, text: str) -> bool:
    """Return whether `text` takes something from a removed module that is now found elsewhere."""
    return any(f"{old}.".startswith(f"{module}.") and old.rpartition(".")[2] in text for old in MOVED)
