"""Reads, front to back, a recording that was cut off before its index and its metadata were written."""

from __future__ import annotations

import bz2
import io
import re
import shutil
import sqlite3
import struct
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from itertools import count, pairwise, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import lz4.frame
from rosbags.rosbag2.storage_mcap import DECOMPRESSORS

Record = tuple[str, str, int, bytes]  # topic, type, time of recording, message
_MAX_RECORD = 1 << 30
_MCAP_SCHEMA, _MCAP_CHANNEL, _MCAP_MESSAGE, _MCAP_CHUNK = 3, 4, 5, 6
_BAG_MESSAGE, _BAG_CHUNK, _BAG_CONNECTION = b"\x02", b"\x05", b"\x07"


def records(path: Path) -> Iterator[Record]:
    """Every whole message in a file, or in a folder's files, up to the first damage in each."""
    files = [*path.glob("*.mcap"), *path.glob("*.db3")] if path.is_dir() else [path]
    for file in sorted(files, key=lambda file: [int(number) for number in re.findall(r"\d+", file.stem)]):
        # Past the damage the bytes mean nothing, and any error may come of them.
        with suppress(Exception), file.open("rb") as stream:
            magic = stream.readline(16)
            if magic == b"\x89MCAP0\r\n":
                yield from _mcap(stream, {}, {})
            elif magic == b"#ROSBAG V2.0\n":
                yield from _ros1(stream, {})
            elif magic.startswith(b"SQLite"):
                yield from _sqlite(file)


def _exactly(stream: BinaryIO, size: int) -> bytes:
    if size > _MAX_RECORD or len(data := stream.read(size)) < size:
        raise EOFError
    return data


def _number(stream: BinaryIO, size: int) -> int:
    return int.from_bytes(_exactly(stream, size), "little")


def _sized(stream: BinaryIO) -> bytes:
    return _exactly(stream, _number(stream, 4))


def _mcap(stream: BinaryIO, schemas: dict[int, str], channels: dict[int, tuple[str, str]]) -> Iterator[Record]:
    while opcode := stream.read(1):
        size = _number(stream, 8)
        if opcode[0] == _MCAP_CHUNK:
            _exactly(stream, 28)
            codec, size = _sized(stream).decode(), _number(stream, 8)
            if codec:  # the records of a plain chunk simply follow, so even a cut one gives some
                yield from _mcap(io.BytesIO(DECOMPRESSORS[codec](_exactly(stream, size), 0)), schemas, channels)
            continue
        body = io.BytesIO(_exactly(stream, size))
        if opcode[0] == _MCAP_SCHEMA:
            key = _number(body, 2)
            schemas[key] = _sized(body).decode()
        elif opcode[0] == _MCAP_CHANNEL:
            key, schema = _number(body, 2), _number(body, 2)
            channels[key] = _sized(body).decode(), schemas.get(schema, "")
        elif opcode[0] == _MCAP_MESSAGE:
            channel, _, time, _ = struct.unpack("<HIQQ", body.read(22))
            yield *channels[channel], time, body.read()


def _ros1_fields(data: bytes) -> dict[bytes, bytes]:
    stream, fields = io.BytesIO(data), {}
    while stream.tell() < len(data):
        name, _, value = _sized(stream).partition(b"=")
        fields[name] = value
    return fields


def _ros1(stream: BinaryIO, connections: dict[bytes, tuple[str, str]]) -> Iterator[Record]:
    while size := stream.read(4):
        header = _ros1_fields(_exactly(stream, int.from_bytes(size, "little")))
        if header[b"op"] == _BAG_CHUNK and header[b"compression"] == b"none":
            _number(stream, 4)  # the size, which is 0 in the chunk that was open
        elif header[b"op"] == _BAG_CHUNK:
            unpack = bz2.decompress if header[b"compression"] == b"bz2" else lz4.frame.decompress
            yield from _ros1(io.BytesIO(unpack(_sized(stream))), connections)
        elif header[b"op"] == _BAG_CONNECTION:
            kind = _ros1_fields(_sized(stream))[b"type"].decode().replace("/", "/msg/")
            connections[header[b"conn"]] = header[b"topic"].decode(), kind
        elif header[b"op"] == _BAG_MESSAGE:
            seconds, nanoseconds = struct.unpack("<II", header[b"time"])
            yield *connections[header[b"conn"]], seconds * 10**9 + nanoseconds, _sized(stream)
        else:
            _sized(stream)


def _sqlite(file: Path) -> Iterator[Record]:
    with ExitStack() as stack:
        options = "immutable=1"
        if Path(f"{file}-wal").exists():  # replaying the log writes to the file, so that is done to a copy
            scratch = stack.enter_context(TemporaryDirectory())
            shutil.copyfile(f"{file}-wal", Path(scratch, "bag-wal"))
            file, options = shutil.copyfile(file, Path(scratch, "bag")), ""
        database = stack.enter_context(closing(sqlite3.connect(f"{file.resolve().as_uri()}?{options}", uri=True)))
        database.execute("PRAGMA writable_schema = ON")  # SQLite then opens a file that is shorter than it claims
        topics = {key: (name, kind) for key, name, kind in database.execute("SELECT id, name, type FROM topics")}
        # One row a query: a scan would stop at the first lost page, which may come before whole rows.
        query = "SELECT topic_id, timestamp, data FROM messages WHERE id = ?"
        rows: Iterator[Any] = takewhile(bool, (database.execute(query, [key]).fetchone() for key in count(1)))
        if file.stat().st_size % database.execute("PRAGMA page_size").fetchone()[0]:
            rows = (row for row, _ in pairwise(rows))  # SQLite fills a torn page with zeros, so the last row is suspect
        for topic, time, data in rows:
            yield *topics[topic], time, data
