"""Write a safetensors file of 16-bit zeros: zeros.py FILE DTYPE:AxB..."""

import json
import math
import sys
from pathlib import Path

header = {}
end = 0
for index, text in enumerate(sys.argv[2:]):
    dtype, extents = text.split(":")
    shape = [int(extent) for extent in extents.split("x")]
    begin, end = end, end + 2 * math.prod(shape)
    header[f"arg{index}"] = {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}
encoded = json.dumps(header).encode()
Path(sys.argv[1]).write_bytes(len(encoded).to_bytes(8, "little") + encoded + bytes(end))
