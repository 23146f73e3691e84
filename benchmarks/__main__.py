"""`python -m benchmarks [NAME ...]`: runs `results()` of each bench_NAME.py, in one table."""

import sys
from importlib import import_module
from pathlib import Path

from benchmarks.harness import print_table

if __name__ == "__main__":
    known = sorted(path.stem[6:] for path in Path(__file__).parent.glob("bench_*.py"))
    names = sys.argv[1:] or known
    if unknown := set(names) - set(known):
        sys.exit(f"no benchmark {', '.join(unknown)}; there are: {', '.join(known)}")
    modules = (import_module(f"benchmarks.bench_{name}") for name in names)
    print_table(result for module in modules for result in module.results())
