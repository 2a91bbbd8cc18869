"""CRC-32 for `ringlab hashes --hash-command`: one hexadecimal input and one value per line."""

import sys
import zlib

for line in sys.stdin:
    print(zlib.crc32(bytes.fromhex(line)))
