#!/usr/bin/env python3
"""Reads `objdump -dC` and fails unless the CPU kernels that stream weights still prefetch.

A compiler may drop a prefetch, which changes no result and so fails no test.
"""

import re
import sys

KERNELS = (r"IntegerTile<.*>::Run\(", r"DirectTile<", r"::RunPanels\(", r"MultiplyInSlices<")


def main() -> int:
    parts = re.split(r"^[0-9a-f]+ <(.*)>:$", sys.stdin.read(), flags=re.MULTILINE)
    functions = [(name, code) for name, code in zip(parts[1::2], parts[2::2]) if ".cold" not in name]
    ok = True
    for kernel in KERNELS:
        builds = [code for name, code in functions if re.search(kernel, name)]
        count = sum(bool(re.search(r"\t(prefetch|prfm)", code)) for code in builds)
        print(f"{kernel}: {count} of {len(builds)} builds prefetch")
        ok = ok and 0 < count == len(builds)
    return 0 if ok else 1


if __name__ == "__main__":
    sys.exit(main())
