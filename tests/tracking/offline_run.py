"""Reads back what the W&B client wrote in offline mode. The format is LevelDB's log."""

import json
import struct

from wandb.proto.wandb_internal_pb2 import Record

BLOCK, HEADER = 32768, struct.Struct("<IHB")
ENDS_A_RECORD = (1, 4)


class OfflineRun:
    def __init__(self, folder):
        (path,) = folder.rglob("offline-run-*/run-*.wandb")
        self.files, self.records = path.parent / "files", list(_records(path.read_bytes()))
        self.rows = [_values(record.history.item) for record in self.of("history")]
        self.summary = _values(item for r in self.of("summary") for item in r.summary.update)
        self.config = _values(item for r in self.of("config") for item in r.config.update)

    def of(self, kind):
        return [record for record in self.records if record.HasField(kind)]

    def table(self, key):
        (path,) = (row[f"{key}.path"] for row in self.rows if f"{key}.path" in row)
        table = json.loads((self.files / path).read_text())
        return [dict(zip(table["columns"], row, strict=True)) for row in table["data"]]


def _values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def _records(data):
    fragments = []
    for first in range(0, len(data), BLOCK):
        block = data[first or HEADER.size : first + BLOCK]  # the file has a header of that size too
        while len(block) >= HEADER.size:
            _, size, kind = HEADER.unpack_from(block)
            fragments.append(block[HEADER.size :][:size])
            block = block[HEADER.size + size :]
            if kind in ENDS_A_RECORD:
                yield Record.FromString(b"".join(fragments))
                fragments = []
