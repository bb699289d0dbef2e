"""Protobuf descriptors from what a registry returns: a descriptor in base64, or `.proto` text."""

import base64
import importlib
import re
import runpy
import subprocess
import sys
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import confluent_kafka
from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorProto, FileDescriptorSet
from google.protobuf.message import DecodeError

from taxoroute.problems import Command, Problem
from taxoroute.registry.client import RegistryError

_Files = dict[str, FileDescriptorProto]
_ROOT = "taxoroute-schema.proto"
_BASE64 = re.compile(r"[A-Za-z0-9+/=\s]*")
_IMPORT = re.compile(r"""\bimport\s*(?:public|weak)?\s*["']([\w./]+)["']""")
# Serialisers do not register these, and expect every reader to have them.
_BUILT_IN = re.compile(r"(google/(?:protobuf|type|api|rpc)|confluent(?:/types?)?)/\w+\.proto")
_PROTOC_SECONDS = 30
# Java's serialiser spells a map out as a message with this option, which protoc refuses in a text.
# A reserved number stands in for it.
_MAP_ENTRY = re.compile(r"\boption\s+map_entry\s*=\s*true\s*;")
_MAP_ENTRY_MARK = 536_870_000


def descriptors(schema: str, references: list[tuple[str, str]]) -> list[FileDescriptorProto]:
    """Each file after its imports, and the schema last. Raises `ValueError` for a bad one."""
    files: _Files = {}
    for name, text in (*references, (_ROOT, schema)):
        if name in files:
            continue
        if _BASE64.fullmatch(text):
            try:
                file = FileDescriptorProto.FromString(base64.b64decode(text))
            except DecodeError as error:
                raise ValueError(str(error)) from None
            _add_built_in(list(file.dependency), files)
        else:
            _add_built_in(_IMPORT.findall(text), files)
            file = _compile(_MAP_ENTRY.sub(f"reserved {_MAP_ENTRY_MARK};", text), files)
            _restore_map_entries(file.message_type)
        file.name = name  # As others import it.
        files[name] = file
    return list(files.values())


def _restore_map_entries(messages: Iterable[DescriptorProto]) -> None:
    for message in messages:
        if any(numbers.start == _MAP_ENTRY_MARK for numbers in message.reserved_range):
            message.options.map_entry = True
        _restore_map_entries(message.nested_type)


def _add_built_in(imports: list[str], files: _Files) -> None:
    for name in imports:
        if name not in files and _BUILT_IN.fullmatch(name) and (file := _built_in(name)):
            _add_built_in(list(file.dependency), files)
            files[name] = file


def _built_in(name: str) -> FileDescriptorProto | None:
    module = name.removesuffix(".proto").replace("/types/", "/type/") + "_pb2"
    try:
        if name.startswith("google/"):
            found = importlib.import_module(module.replace("/", ".")).DESCRIPTOR
        else:  # By its path, since the package around it needs an HTTP client that we do not have.
            folder = Path(confluent_kafka.__file__).with_name("schema_registry")
            found = runpy.run_path(str(folder / f"{module}.py"))["DESCRIPTOR"]
    except (ModuleNotFoundError, FileNotFoundError):
        return None
    file = FileDescriptorProto.FromString(found.serialized_pb)
    file.name = name
    return file


def _compile(text: str, imports: _Files) -> FileDescriptorProto:
    """The imports go in as descriptors, so no name from the registry becomes a path."""
    if find_spec("grpc_tools") is None:
        cause = "the registry gives a Protobuf schema as `.proto` text, which needs a compiler"
        install = Command("install 'taxoroute[protoc]'", program="pip")
        raise RegistryError(Problem(cause, ": install the extra with ", install))
    try:
        with TemporaryDirectory() as name:
            folder = Path(name)
            (folder / _ROOT).write_text(text, encoding="utf-8")
            known = FileDescriptorSet(file=imports.values())
            (folder / "in").write_bytes(known.SerializeToString())
            command = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "--descriptor_set_in=in"]
            done = subprocess.run(
                [*command, "--descriptor_set_out=out", _ROOT],
                cwd=folder,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=_PROTOC_SECONDS,
            )
            if not done.returncode:
                return FileDescriptorSet.FromString((folder / "out").read_bytes()).file[0]
    except (OSError, subprocess.TimeoutExpired) as error:
        raise RegistryError(
            f"cannot run protoc in a temporary folder: set TMPDIR to one that is writable ({error})"
        ) from None
    if faults := [line for line in done.stderr.splitlines() if line.startswith(f"{_ROOT}:")]:
        raise ValueError(faults[0].replace(f"{_ROOT}:", "line ").rstrip("."))
    raise RegistryError(f"protoc failed: reinstall `taxoroute[protoc]` ({done.stderr[-300:]})")
