"""Stop on any request to stop as on Ctrl-C, but not between steps that must happen together."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

# How CI, containers and a closed terminal stop a job.
TERMINATING = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
STOPPING = [signal.SIGINT, *TERMINATING]


def interrupter() -> Callable[..., None]:
    """A handler that interrupts once. `timeout` signals twice, which would cut the clean-up."""
    first = threading.Lock()

    def interrupt(*_: object) -> None:
        if first.acquire(blocking=False):
            raise KeyboardInterrupt

    return interrupt


@contextmanager
def handling(numbers: Iterable[int], handler: Callable[..., None]) -> Iterator[None]:
    """Signals that are ignored, as under `nohup`, stay so."""
    on_main = threading.current_thread() is threading.main_thread()
    heeded = (n for n in numbers if on_main and signal.getsignal(n) not in (signal.SIG_IGN, None))
    previous = {number: signal.signal(number, handler) for number in heeded}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Delay a request to stop until the block has ended."""
    held: list[int] = []
    try:
        with handling(STOPPING, lambda number, _: held.append(number)):
            yield
    finally:
        if held:
            signal.raise_signal(held[0])
