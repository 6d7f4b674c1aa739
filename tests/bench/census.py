"""Counts the objects that a replica can still reach, by the attribute that leads to them."""

import asyncio
import functools
import gc
import logging
import sys
import types
from collections import Counter, deque

import aiohttp
import cachetools
import sqlalchemy

from visibility.insight.estimates.learning.history import History

_OURS = ("visibility.", "apiservice.")
_FOREIGN = (type, types.ModuleType, types.CodeType, asyncio.AbstractEventLoop, logging.Logger)
# A counter that starts to count gets a number object of its own, and is no leak.
_FOREIGN += (int, float)
_CAPPED = (cachetools.Cache, functools._lru_cache_wrapper, History, aiohttp.BaseConnector)
# Its pool of connections and its cache of statements have caps.
_CAPPED += (sqlalchemy.Engine,)


def census(replica):
    """From the replica, its tasks' locals, and module variables. Capped caches are left out."""
    modules = [(name, module) for name, module in sys.modules.items() if name.startswith(_OURS)]
    todo = deque([("Replica", replica)])
    todo += ((f"{name}.{key}", v) for name, module in modules for key, v in vars(module).items())
    todo += (pair for task in asyncio.all_tasks() for pair in _locals(task.get_coro()))
    seen = {
        id(vars(module)): None for module in sys.modules.values() if hasattr(module, "__dict__")
    }
    counts = Counter({"tasks": len(asyncio.all_tasks())})
    while todo:
        holder, value = todo.popleft()
        if id(value) in seen or _is_left_out(value):
            continue
        seen[id(value)] = value
        # Entries count too, since they may be objects that something else holds as well.
        counts[holder] += 1 + (len(value) if isinstance(value, dict | list | set | deque) else 0)
        todo += _parts(holder, value)
    return counts


def _is_left_out(value):
    is_capped = isinstance(value, _CAPPED) or (isinstance(value, deque) and value.maxlen)
    return is_capped or isinstance(value, _FOREIGN) or _module(value).startswith("tests.")


def _module(value):
    return getattr(type(value), "__module__", "")


def _parts(holder, value):
    if _module(value).startswith(_OURS) and hasattr(value, "__dict__"):
        yield from ((f"{type(value).__name__}.{key}", v) for key, v in vars(value).items())
    if isinstance(value, dict):
        # The collector does not report keys that are strings.
        yield from ((holder, key) for key in value)
    if not isinstance(value, asyncio.Future | types.FrameType | types.CoroutineType):
        yield from ((holder, part) for part in gc.get_referents(value) if not _is_vars(value, part))


def _is_vars(value, part):
    return _module(value).startswith(_OURS) and part is getattr(value, "__dict__", None)


def _locals(coroutine):
    while frame := getattr(coroutine, "cr_frame", None):
        if frame.f_globals["__name__"].startswith(_OURS):
            yield from ((f"{frame.f_code.co_qualname}: {k}", v) for k, v in frame.f_locals.items())
        coroutine = coroutine.cr_await
