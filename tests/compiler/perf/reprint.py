"""Passes each line through perf's metric.py, as perf's build does. Its folder is the argument."""

import sys

sys.path.insert(0, sys.argv[1])
import metric

for line in sys.stdin:
    print(metric.ParsePerfJson(line).Simplify().ToPerfJson())
