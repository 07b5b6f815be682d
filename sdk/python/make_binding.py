"""make_binding.py HEADER OUTPUT: writes the module through which cffi knows jiffy.h."""

import re
import sys
from pathlib import Path

import cffi


def declarations(header: str) -> str:
    """cffi has no preprocessor, and takes only macros that are plain numbers."""
    header = re.sub(r"#ifdef __cplusplus.*?#endif", "", header, flags=re.S)
    return re.sub(r"^#(?!define \w+ \d).*", "", header, flags=re.M)


def main() -> None:
    header, output = sys.argv[1:]
    ffi = cffi.FFI()
    ffi.cdef(declarations(Path(header).read_text()))
    ffi.set_source("jiffyvm._header", None)
    ffi.emit_python_code(output)


if __name__ == "__main__":
    main()
