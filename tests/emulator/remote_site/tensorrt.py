import sys

from remote import ask

sys.modules[__name__] = ask("import_module", "tensorrt")
