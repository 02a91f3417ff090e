"""gpu_worker.py KIND ALLOCATOR: a process that uses the GPU on a check's orders.

It answers each line of JSON, a name and its arguments, with another. KIND is a workload's, or "probes".
"""

import json
import os
import sys

import gpu_probes
import gpu_workloads


def main() -> None:
    # What libraries print must not get among the answers.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    kind, allocator = sys.argv[1:]
    subject = gpu_probes if kind == "probes" else gpu_workloads.make(kind, allocator)
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print(json.dumps(getattr(subject, name)(*arguments)), file=answers, flush=True)


if __name__ == "__main__":
    main()
