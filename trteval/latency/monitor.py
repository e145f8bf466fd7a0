"""Sample the sensors and the memory on a thread, while frames are timed."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from trteval.latency.sensors import BoardSensors, Reading
from trteval.run.bench import Sensors, Span

_PERIOD_S = 0.25


class Monitor:
    """Make it before the model is loaded: the device's memory is counted from then."""

    def __init__(self, sensors: BoardSensors) -> None:
        self._sensors, self._idle_mib = sensors, sensors.read().used_mib
        self._readings: list[tuple[float, Reading]] = []
        self.process_bytes = 0

    @contextmanager
    def watching(self) -> Iterator[None]:
        stop = threading.Event()

        def watch() -> None:
            while not stop.wait(_PERIOD_S):
                self._sample()

        self._sensors.read()  # discards the events from before these frames
        thread = threading.Thread(target=watch, name="trteval-sensors")
        thread.start()
        try:
            yield
            self._sample()
        finally:
            stop.set()
            thread.join()

    @property
    def device_mib(self) -> float | None:
        used = [reading.used_mib for _, reading in self._readings if reading.used_mib is not None]
        growth = max(used) - self._idle_mib if used and self._idle_mib is not None else 0
        return growth if growth > 0 else None  # negative if another process has freed memory

    def between(self, start: float = 0, end: float = math.inf) -> Sensors:
        return summarise_readings([one for at, one in self._readings if start <= at < end])

    def _sample(self) -> None:
        self._readings.append((time.perf_counter(), self._sensors.read()))
        self.process_bytes = max(self.process_bytes, psutil.Process().memory_info().rss)


def summarise_readings(readings: list[Reading]) -> Sensors:
    def span(name: str) -> Span | None:
        values = [value for one in readings if (value := getattr(one, name)) is not None]
        return Span(min(values), sum(values) / len(values), max(values)) if values else None

    causes = sorted({cause for one in readings for cause in one.throttling or ()})
    known = readings and all(one.throttling is not None for one in readings)
    throttling = causes if causes or known else None
    states = {one.clocks_locked for one in readings}
    locked = False if False in states else True if states == {True} else None
    spans = (span("clock_mhz"), span("temperature_c"), span("power_w"))
    return Sensors(*spans, throttling, locked)
