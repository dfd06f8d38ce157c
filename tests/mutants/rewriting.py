"""Changes one function of the running product, however it has been imported."""

import inspect
import pkgutil
import textwrap
from contextlib import contextmanager
from types import CodeType


@contextmanager
def rewritten(name, old, new):
    """`name` is `module:function` or `module:Class.method`, and `old` must stand in it once."""
    found = pkgutil.resolve_name(name)
    function = found.fget if isinstance(found, property) else found
    source = textwrap.dedent(inspect.getsource(function))
    if source.count(old) != 1:
        raise LookupError(f"{name} holds {old!r} {source.count(old)} times")
    module = compile(source.replace(old, new), f"<planted in {name}>", "exec")
    own = function.__code__
    (function.__code__,) = (
        each
        for each in module.co_consts
        if isinstance(each, CodeType) and each.co_name == own.co_name
    )
    try:
        yield
    finally:
        function.__code__ = own
