"""Checks the layouts that handler.ll assumes against the FFI header of the installed JAX."""

import functools
import re
from pathlib import Path

import jax

# How each structure must begin. A star is any pointer.
_START = "size_t struct_size; * extension_start; "
_BUFFERS = _START + "int64_t size; * types; "
_STRUCTURES = {
    "Api_Version": _START + "int major_version; int minor_version;",
    "(?:Extension_Base|InternalExtension)": "size_t struct_size; Type type; * next;",
    "Metadata": "size_t struct_size; Version api_version; Traits traits;",
    "Metadata_Extension": "(?:Base|InternalExtension) extension_base; * metadata;",
    "Buffer": _START + "DataType dtype; * data; int64_t rank; * dims;",
    "Args": _BUFFERS + "* args;",
    "Rets": _BUFFERS + "* rets;",
    "CallFrame": _START + "* api; * ctx; ExecutionStage stage; Args args; Rets rets;",
    "Error_Create_Args": _START + "* message; Code errc;",
    "Error_Destroy_Args": _START + "* error;",
    "Stream_Get_Args": _START + "* ctx; * stream;",
    "ThreadPool_Schedule_Args": _START + "* ctx; * task; * data;",
    "Api": _START + "Version api_version; * internal_api; * Error_Create;",
}
_GROWING = {"Metadata", "Buffer", "CallFrame", "Api"}  # XLA allocates these, and may append.
_FUNCTIONS = {0: "Error_Create", 2: "Error_Destroy", 4: "Stream_Get", 11: "ThreadPool_Schedule"}
_CONSTANTS = (
    "#define XLA_FFI_API_MAJOR 0",
    "XLA_FFI_DataType_INVALID = 0",
    "XLA_FFI_Error_Code_INVALID_ARGUMENT = 3",
    "XLA_FFI_Error_Code_INTERNAL = 13",
    "XLA_FFI_Extension_Metadata = 1",
    "XLA_FFI_HANDLER_TRAITS_COMMAND_BUFFER_COMPATIBLE = 1u << 0",
    "typedef uint32_t XLA_FFI_Handler_Traits",
)


@functools.cache
def installed() -> str:
    path = Path(jax.ffi.include_dir(), "xla", "ffi", "api", "c_api.h")
    return path.read_text(encoding="utf-8") if path.is_file() else ""


def minor_version() -> int:
    return int(re.findall(r"#define XLA_FFI_API_MINOR (\d+)", installed())[0])


def element_types() -> dict[str, int]:
    """XLA's number for each type, by names such as F32."""
    found = re.findall(r"XLA_FFI_DataType_(\w+) = (\d+)", installed())
    return {name: int(number) for name, number in found}


@functools.cache
def first_difference(text: str) -> str | None:
    """What in this header is not as handler.ll has it, if anything."""
    text = re.sub(r"\s+", " ", re.sub(r"//.*", "", text))
    for constant in _CONSTANTS:
        if not re.search(rf"{constant}\b", text):
            return constant
    for name, wanted in _STRUCTURES.items():
        pattern = wanted.replace("*", r"\*") + (".*" if name in _GROWING else "")
        if not re.fullmatch(pattern, _members(text, name)):
            return f"struct XLA_FFI_{name}"
    functions = dict(enumerate(re.findall(r"\* (\w+);", _members(text, "Api"))[2:]))
    return next((f"XLA_FFI_{f}" for i, f in _FUNCTIONS.items() if functions.get(i) != f), None)


def _members(text: str, structure: str) -> str:
    """In the notation of `_STRUCTURES`: pointers as stars, and XLA's types by their last word."""
    found = re.search(rf"struct XLA_FFI_{structure} {{(.*?)}}", text)
    body = re.sub(r"_XLA_FFI_API_STRUCT_FIELD\(XLA_FFI_(\w+)\)", r"* \1", found[1] if found else "")
    body = re.sub(r"[^;]*\* ?", " * ", body)
    return re.sub(r"XLA_FFI_(?:\w+_)?", "", body).strip()
