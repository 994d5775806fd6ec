"""Loads an unpacked wheel. Each of its binaries has three arguments: kind, name and path."""

import ctypes
import importlib
import sys

binaries = list(zip(sys.argv[1::3], sys.argv[2::3], sys.argv[3::3]))
modules = [name for kind, name, _ in binaries if kind == "module"]

# A package may choose among its binaries by the CPU, so it gets the first say.
packages = {name.partition(".")[0] for _, name, _ in binaries if "." in name}
for package in sorted(filter(str.isidentifier, packages)):
    importlib.import_module(package)

with open("/proc/self/maps", errors="surrogateescape") as maps:
    mapped = maps.read()

if not any(path in mapped for _, _, path in binaries):
    for kind, name, path in binaries:
        if kind == "module":
            importlib.import_module(name)
        elif not modules:
            ctypes.CDLL(path)
