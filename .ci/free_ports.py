#!/usr/bin/env python3
"""Prints free ports below the range that outgoing connections use, so none is taken during a restart.

usage: free_ports.py COUNT
"""

import random
import socket
import sys
from itertools import islice


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True


if __name__ == "__main__":
    print(*islice(filter(is_free, random.sample(range(20000, 32000), 200)), int(sys.argv[1])))
