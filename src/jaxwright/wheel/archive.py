"""The wheel archive format: a zip file and its RECORD.

zipfile cannot copy a member without inflating it and deflating it again, which is nearly all
that packaging costs. So zipfile reads the directory, and the writer is ours.
"""

import base64
import csv
import hashlib
import io
import re
import stat
import struct
import time
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from jaxwright.errors import BadWheelError
from jaxwright.frozen import frozen
from jaxwright.host.files import naming
from jaxwright.wheel import deflate
from jaxwright.wheel.zip_layout import LOCAL_HEADER, directory_of

MAX_MEMBERS = 200_000
MAX_UNPACKED_SIZE = 64 << 30
MAX_READ_SIZE = 64 << 20  # For the zip directory, and the text files that we edit in memory.
ZIP64_FROM = 0xFFFF_FFFF

_CHUNK = 1 << 20
_EARLIEST, _LATEST = 315_532_800, 4_354_819_198  # Zip dates run from 1980 to 2107.
_UTF8_NAME = 0x800
_UNIX = 3 << 8
_CENTRAL_HEADER = struct.Struct("<4s6H3L5H2L")
RECORD_HASH = re.compile(r"(sha256|sha384|sha512)=[\w-]+")


@frozen
class Span:
    """Where compressed bytes begin in a file."""

    path: Path
    offset: int


@frozen
class Member:
    """One file of a wheel, still compressed."""

    name: str
    mode: int
    digest: str  # As RECORD spells it.
    size: int
    crc: int
    method: int
    compressed_size: int
    data: Span | bytes

    @classmethod
    def from_bytes(cls, name: str, content: bytes, mode: int = 0o644) -> "Member":
        data = deflate.compress(content, wbits=-15)
        digest = _record_digest(hashlib.sha256(content))
        crc = deflate.crc32(content)
        return cls(name, mode, digest, len(content), crc, zipfile.ZIP_DEFLATED, len(data), data)

    @classmethod
    def from_file(cls, name: str, source: Path, mode: int, spool: Path) -> "Member":
        """Compresses `source` onto the end of `spool`, which must outlive the member."""
        digest, crc, size = hashlib.sha256(), 0, 0

        def blocks(file: BinaryIO) -> Iterator[bytes]:
            nonlocal crc, size
            while block := file.read(_CHUNK):
                digest.update(block)
                crc, size = deflate.crc32(block, crc), size + len(block)
                yield block

        with source.open("rb") as file, naming(spool), spool.open("ab") as out:
            start = out.tell()
            out.writelines(deflate.in_parallel(blocks(file)))
            stored = out.tell() - start
        span = Span(spool, start)
        return cls(
            name, mode, _record_digest(digest), size, crc, zipfile.ZIP_DEFLATED, stored, span
        )

    def with_text(self, text: str) -> "Member":
        return self.from_bytes(self.name, text.encode(), self.mode)

    def compressed_chunks(self) -> Iterator[bytes]:
        if isinstance(self.data, bytes):
            yield self.data
            return
        with self.data.path.open("rb", buffering=0) as file:
            file.seek(self.data.offset)
            left = self.compressed_size
            while left:
                chunk = file.read(min(left, _CHUNK))
                if not chunk:
                    raise self._damaged("is cut short")
                left -= len(chunk)
                yield chunk

    def chunks(self) -> Iterator[bytes]:
        """The contents, checked against the zip directory and RECORD."""
        digest, crc, size = hashlib.new(self.digest.partition("=")[0] or "sha256"), 0, 0
        for chunk in self._inflated_chunks():
            crc, size = deflate.crc32(chunk, crc), size + len(chunk)
            if size > self.size:
                raise self._damaged("is longer than the archive says")
            digest.update(chunk)
            yield chunk
        if (crc, size) != (self.crc, self.size):
            raise self._damaged("fails its checksum")
        if self.digest and _record_digest(digest) != self.digest:
            raise self._damaged("does not match its hash in RECORD")

    def read(self) -> bytes:
        if self.size > MAX_READ_SIZE:
            raise self._damaged(f"is larger than the limit of {MAX_READ_SIZE >> 20} MiB")
        return b"".join(self.chunks())

    def text(self) -> str:
        try:
            return self.read().decode()
        except UnicodeDecodeError:
            raise self._damaged("is not UTF-8 text") from None

    def matches(self, path: Path) -> bool:
        """Whether the file at `path` has this member's hash."""
        return path.is_file() and digest_of(path, self.digest.partition("=")[0]) == self.digest

    def _inflated_chunks(self) -> Iterator[bytes]:
        if self.method == zipfile.ZIP_STORED:
            yield from self.compressed_chunks()
            return
        inflater = deflate.decompressobj(wbits=-15)
        try:
            for chunk in self.compressed_chunks():
                while chunk and not inflater.eof:
                    yield inflater.decompress(chunk, _CHUNK)
                    chunk = inflater.unconsumed_tail
            yield inflater.flush()
        except deflate.error:
            raise self._damaged("cannot be decompressed") from None

    def _damaged(self, how: str) -> BadWheelError:
        wheel = self.data.path if isinstance(self.data, Span) else "The wheel"
        return _unusable(wheel, f"its member {self.name} {how}")


@frozen
class Archive:
    """A wheel's members, less RECORD and its signatures, which no edit leaves true."""

    path: Path
    dist_info: str
    members: dict[str, Member]

    def info(self, name: str) -> Member | None:
        return self.members.get(f"{self.dist_info}/{name}")

    def required_info(self, name: str) -> Member:
        if member := self.info(name):
            return member
        raise _unusable(self.path, f"it has no {self.dist_info}/{name}")

    def payload(self) -> dict[str, Member]:
        """The members outside the .dist-info folder."""
        prefix = f"{self.dist_info}/"
        return {name: m for name, m in self.members.items() if not name.startswith(prefix)}

    def verify(self) -> None:
        """Inflates every member. Splicing trusts RECORD, so unpinned wheels pass here first."""
        for member in self.members.values():
            for _ in member.chunks():
                pass


def is_safe_name(name: str) -> bool:
    """Whether `name` stays inside the folder that it is unpacked into, on any system."""
    return not (
        re.search(r"[\\\x00-\x1f\ud800-\udfff]|^[A-Za-z]:", name)
        or {"", ".", ".."} & set(name.split("/"))
    )


def digest_of(path: Path, algorithm: str = "sha256") -> str:
    """As RECORD spells it."""
    with path.open("rb") as file:
        return _record_digest(hashlib.file_digest(file, algorithm))


def record_of(members: Iterable[Member], dist_info: str) -> Member:
    record = io.StringIO()
    rows = csv.writer(record, lineterminator="\n")
    rows.writerows((member.name, member.digest, member.size) for member in members)
    rows.writerow((f"{dist_info}/RECORD", "", ""))
    return Member.from_bytes(f"{dist_info}/RECORD", record.getvalue().encode())


def fingerprint_of(members: Iterable[Member]) -> str:
    lines = sorted(f"{member.name}\0{member.mode:o}\0{member.digest}\n" for member in members)
    return hashlib.sha256("".join(lines).encode()).hexdigest()


def read_directory(path: Path, file: BinaryIO) -> list[zipfile.ZipInfo]:
    too_many = _unusable(path, f"it has more than the limit of {MAX_MEMBERS} members")
    try:
        count, size, _, _ = directory_of(file)
        if count > MAX_MEMBERS or size > MAX_READ_SIZE:
            raise too_many
        with zipfile.ZipFile(file) as archive:
            entries = archive.infolist()
    except (zipfile.BadZipFile, NotImplementedError, OSError, ValueError):
        raise _unusable(path, "it is truncated, or not a zip archive") from None
    if len(entries) > MAX_MEMBERS:
        raise too_many
    if sum(entry.file_size for entry in entries) > MAX_UNPACKED_SIZE:
        raise _unusable(path, f"it unpacks to more than the limit of {MAX_UNPACKED_SIZE >> 30} GiB")
    return entries


def dist_info_among(path: Path, names: Iterable[str]) -> str:
    folders = {name.partition("/")[0] for name in names if re.match(r"[^/]+\.dist-info/", name)}
    if len(folders) != 1:
        listed = f" ({', '.join(sorted(folders)[:3])})" if folders else ""
        raise _unusable(path, f"it has {len(folders)} .dist-info folders{listed} instead of one")
    return folders.pop()


def read_wheel(path: Path, *, only_info: bool = False) -> Archive:
    """Read the directory and RECORD. `only_info` leaves out all but the .dist-info folder."""
    with path.open("rb") as file:
        entries = read_directory(path, file)
        if only_info:
            entries = [entry for entry in entries if ".dist-info/" in entry.filename]
        files = _files_by_name(path, entries)
        dist_info = dist_info_among(path, files)

        record = files.pop(f"{dist_info}/RECORD", None)
        if record is None:
            raise _unusable(path, "it has no RECORD")
        digests = parse_record(path, member_at(path, file, record, "").text())
        members = {}
        for name, entry in files.items():
            if name in (f"{dist_info}/RECORD.jws", f"{dist_info}/RECORD.p7s"):
                continue
            if not RECORD_HASH.fullmatch(digests.get(name, "")):
                raise _unusable(path, f"its RECORD has no hash for {name}")
            members[name] = member_at(path, file, entry, digests[name])
    return Archive(path, dist_info, members)


def write_wheel(
    path: Path, members: Iterable[Member], dist_info: str | None, timestamp: int = 0
) -> None:
    """The bytes depend on nothing but the arguments. With no `dist_info` it is a plain zip."""
    ordered = sorted(members, key=lambda m: (m.name.startswith(f"{dist_info}/"), m.name))
    if dist_info:
        ordered.append(record_of(ordered, dist_info))

    moment = time.gmtime(min(max(timestamp, _EARLIEST), _LATEST))
    date = (moment.tm_year - 1980) << 9 | moment.tm_mon << 5 | moment.tm_mday
    clock = moment.tm_hour << 11 | moment.tm_min << 5 | moment.tm_sec // 2
    with naming(path), path.open("wb") as file:
        directory = b"".join([_write_member(file, member, clock, date) for member in ordered])
        start = file.tell()
        file.write(directory + _end_of_directory(len(ordered), len(directory), start))


def _unusable(wheel: object, why: str) -> BadWheelError:
    error = BadWheelError(f"{wheel} is not a usable wheel: {why}.", "Download or build it again.")
    error.why = why
    return error


def _record_digest(digest: Any) -> str:
    return f"{digest.name}={base64.urlsafe_b64encode(digest.digest()).rstrip(b'=').decode()}"


def parse_record(path: Path, text: str) -> dict[str, str]:
    try:
        return {row[0]: row[1].rstrip("=") for row in csv.reader(io.StringIO(text)) if row}
    except (csv.Error, IndexError):
        raise _unusable(path, "its RECORD is malformed") from None


def _files_by_name(path: Path, entries: list[zipfile.ZipInfo]) -> dict[str, zipfile.ZipInfo]:
    files = {}
    for entry in entries:
        name = entry.orig_filename
        if not is_safe_name(name.removesuffix("/")):
            raise _unusable(path, f"the member path {name!r} escapes the archive")
        if stat.S_ISLNK(entry.external_attr >> 16):
            raise _unusable(path, f"its member {name} is a symbolic link")
        if name in files:
            raise _unusable(path, f"it holds {name} twice")
        if not name.endswith("/"):
            files[name] = entry
    return files


def member_at(path: Path, file: BinaryIO, entry: zipfile.ZipInfo, digest: str) -> Member:
    name = entry.orig_filename
    if entry.flag_bits & 1 or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise _unusable(path, f"its member {name} is encrypted, or neither stored nor deflated")
    file.seek(min(max(entry.header_offset, 0), file.seek(0, io.SEEK_END)))
    header = file.read(LOCAL_HEADER.size)
    if len(header) < LOCAL_HEADER.size or not header.startswith(b"PK\3\4"):
        raise _unusable(path, f"its member {name} has no header")
    *_, name_length, extra_length = LOCAL_HEADER.unpack(header)
    return Member(
        name=name,
        mode=entry.external_attr >> 16 & 0o777 or 0o644,
        digest=digest,
        size=entry.file_size,
        crc=entry.CRC,
        method=entry.compress_type,
        compressed_size=entry.compress_size,
        data=Span(path, file.tell() + name_length + extra_length),
    )


def _zip64_field(*values: int) -> bytes:
    return struct.pack(f"<2H{len(values)}Q", 1, 8 * len(values), *values) if values else b""


def _write_member(file: BinaryIO, member: Member, clock: int, date: int) -> bytes:
    """Writes one member and returns its entry for the central directory.

    Extra fields are made afresh: a ZIP64 field copied from the directory into a local header
    is valid in neither, and uv refuses the wheel.
    """
    name, offset = member.name.encode(), file.tell()
    large = max(member.size, member.compressed_size) >= ZIP64_FROM
    far = offset >= ZIP64_FROM
    wide_sizes = (member.size, member.compressed_size) if large else ()
    sizes = (0xFFFF_FFFF, 0xFFFF_FFFF) if large else (member.compressed_size, member.size)
    version = 45 if large or far else 20
    shared = (version, _UTF8_NAME, member.method, clock, date, member.crc, *sizes, len(name))

    extra = _zip64_field(*wide_sizes)
    file.write(LOCAL_HEADER.pack(b"PK\3\4", *shared, len(extra)) + name + extra)
    file.writelines(member.compressed_chunks())

    extra = _zip64_field(*wide_sizes, *([offset] if far else []))
    attributes = (stat.S_IFREG | member.mode) << 16
    position = 0xFFFF_FFFF if far else offset
    header = _CENTRAL_HEADER.pack(
        b"PK\1\2", _UNIX | version, *shared, len(extra), 0, 0, 0, attributes, position
    )
    return header + name + extra


def _end_of_directory(count: int, size: int, start: int) -> bytes:
    zip64 = b""
    if count >= 0xFFFF or start >= ZIP64_FROM:
        zip64 = struct.pack("<4sQ2H2L4Q", b"PK\6\6", 44, 45, 45, 0, 0, count, count, size, start)
        zip64 += struct.pack("<4sLQL", b"PK\6\7", 0, start + size, 1)
        count, start = 0xFFFF, 0xFFFF_FFFF
    return zip64 + struct.pack("<4s4H2LH", b"PK\5\6", 0, 0, count, count, size, start, 0)
