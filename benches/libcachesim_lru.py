"""Times libCacheSim's LRU on the workload of the `replay` benchmark.

Usage: pip install libcachesim numpy && python benches/libcachesim_lru.py [REQUEST_COUNT]

The trace is in libCacheSim's binary format, and writing it is not timed. One cache has the total
capacity of ringlab's 20 nodes, so the timing includes neither drawing nor routing.
"""

import sys
import tempfile
import time
from pathlib import Path

import libcachesim
import numpy

KEY_COUNT = 1_000_000
ZIPF_EXPONENT = 0.9
CACHE_SIZE = 20 * 10_000
RECORD = numpy.dtype([("time", "<u4"), ("key", "<u8"), ("size", "<u4"), ("next_access", "<i8")])


def write_trace(path, request_count):
    cumulative_weights = numpy.cumsum(numpy.arange(1, KEY_COUNT + 1) ** -ZIPF_EXPONENT)
    draws = numpy.random.default_rng(0).random(request_count) * cumulative_weights[-1]
    records = numpy.zeros(request_count, RECORD)
    records["key"] = numpy.searchsorted(cumulative_weights, draws) + 1
    records["size"] = 1
    records["next_access"] = -1
    records.tofile(path)


def main():
    request_count = int(sys.argv[1]) if len(sys.argv) > 1 else 20_000_000
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "zipf.oracleGeneral.bin"
        write_trace(path, request_count)
        # 24 is the default. Smaller hash tables are faster for this cache size.
        for hashpower in [18, 20, 24]:
            reader = libcachesim.TraceReader(str(path), libcachesim.TraceType.ORACLE_GENERAL_TRACE)
            cache = libcachesim.LRU(CACHE_SIZE, hashpower=hashpower)
            start_time = time.process_time()
            miss_ratio, _ = cache.process_trace(reader)
            rate = request_count / (time.process_time() - start_time)
            print(
                f"hashpower {hashpower}: {rate / 1e6:.2f}M requests per processor-second, "
                f"hit ratio {1 - miss_ratio:.2%}"
            )


if __name__ == "__main__":
    main()
