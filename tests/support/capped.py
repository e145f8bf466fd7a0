"""Read one file of the project with 400 MB and 30 s of CPU to spare, and print the refusal."""

import resource
import sys
from pathlib import Path

import psutil

from tests.support.project import FILES
from trteval import InputError
from trteval.data.images.decode import open_image

if __name__ == "__main__":
    path, room = sys.argv[1], psutil.Process().memory_info().vms + (400 << 20)
    resource.setrlimit(resource.RLIMIT_AS, (room, room))
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
    try:
        FILES[path][1]() if path in FILES else open_image(Path(path)).decode()
    except InputError as error:
        print(error)
