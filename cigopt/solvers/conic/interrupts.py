"""Keep Ctrl-C alive when solvers that catch it run in several threads.

ECOS, SCS and OSQP each put in their own handler, and later put back the one that they found. When
two solves overlap, what the second found is the first's, which then stays for good.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import PYFUNCTYPE, c_int, c_void_p, pythonapi
from signal import SIGINT
from threading import Lock

# `signal.signal` works only in the main thread, and does not see a handler that C code has set.
_get_handler = PYFUNCTYPE(c_void_p, c_int)(("PyOS_getsig", pythonapi))
_set_handler = PYFUNCTYPE(c_void_p, c_int, c_void_p)(("PyOS_setsig", pythonapi))


class _Guard:
    def __init__(self) -> None:
        self._lock, self._running, self._handler = Lock(), 0, None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        """The last solve to leave puts back the handler that the first one found."""
        with self._lock:
            if not self._running:
                self._handler = _get_handler(SIGINT)
            self._running += 1
        try:
            yield
        finally:
            with self._lock:
                self._running -= 1
                if not self._running and _get_handler(SIGINT) != self._handler:
                    _set_handler(SIGINT, self._handler)


keeping_ctrl_c = _Guard()
