"""Page-locked arrays have a twin in the server. A download arrives when its event is waited for."""

import numpy as np
from remote import ask

_driver = ask("import_module", "pycuda.driver")
init, Device, Stream, mem_alloc = _driver.init, _driver.Device, _driver.Stream, _driver.mem_alloc
_twins, _downloads = {}, []


def pagelocked_empty(shape, dtype):
    array = np.empty(shape, dtype)
    _twins[array.ctypes.data] = _driver.pagelocked_empty(shape, "uint8")
    return array


def memcpy_htod_async(dest, src, stream):
    ask("fill", _twins[src.ctypes.data], src.tobytes())
    _driver.memcpy_htod_async(dest, _twins[src.ctypes.data], stream)


def memcpy_dtoh_async(dest, src, stream):
    _driver.memcpy_dtoh_async(_twins[dest.ctypes.data], src, stream)
    _downloads.append(dest)


class Event:
    def __init__(self):
        self._event = _driver.Event()
        self.record = self._event.record

    def time_since(self, start):
        return self._event.time_since(start._event)

    def synchronize(self):
        self._event.synchronize()
        while _downloads:
            array = _downloads.pop()
            array.flat = np.frombuffer(_twins[array.ctypes.data].tobytes(), array.dtype)
