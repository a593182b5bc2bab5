"""handler.ll spells out XLA's structures by hand. These tests hold it to the installed header."""

import re
import shutil
import subprocess

import jax
import numpy as np
import pytest
from llvmlite import binding as llvm

from scae_jax import ops
from scae_jax.kernels import dispatch as _dispatch
from scae_jax.kernels.cpu.native import header, runtime
from tests.ops.test_template_mixture import scene, with_scipy

# Each type of handler.ll, and the C structure and members that its fields stand for.
LAYOUTS = {
    "Extension": "Metadata_Extension extension_base extension_base.type extension_base.next "
    "metadata",
    "Version": "Api_Version struct_size extension_start major_version minor_version",
    "Metadata": "Metadata struct_size api_version traits",
    "Buffers": "Args struct_size extension_start size types args",
    "Buffer": "Buffer struct_size extension_start dtype data rank dims",
    "Frame": "CallFrame struct_size extension_start api ctx stage args rets",
    "Api": "Api struct_size extension_start api_version internal_api XLA_FFI_Error_Create",
    "Create": "Error_Create_Args struct_size extension_start message errc",
    "Destroy": "Error_Destroy_Args struct_size extension_start error",
    "Schedule": "ThreadPool_Schedule_Args struct_size extension_start ctx task data",
    "Stream": "Stream_Get_Args struct_size extension_start ctx stream",
}


def test_a_compiler_finds_every_field_where_the_handler_does():
    if not shutil.which("c++"):
        pytest.skip("needs a C++ compiler")
    handler = runtime.read("scae_jax.kernels.cpu.native", "handler.ll")
    types = dict(re.findall(r"^%(\w+) = type ({.*})", handler, re.MULTILINE))
    assert types.keys() == LAYOUTS.keys()
    definitions = [f"%{name} = type {fields}" for name, fields in types.items()]
    module = llvm.parse_assembly(
        "\n".join(definitions + [f"@{x} = external global %{x}" for x in types])
    )
    llvm.initialize_native_target()
    layout = llvm.Target.from_default_triple().create_target_machine().target_data

    wanted = {}
    for name, description in LAYOUTS.items():
        structure, *members = description.split()
        kind = module.get_global_variable(name).global_value_type
        wanted |= {
            (structure, x): layout.get_element_offset(kind, i) for i, x in enumerate(members)
        }
    halves = [("cpu.native", "threads.ll"), ("cuda.runtime", "launch.ll")]
    everything = handler + "".join(
        runtime.read(f"scae_jax.kernels.{x}", file) for x, file in halves
    )
    calls = re.findall(r"@api_function\(ptr %frame, i64 (\d+)\)  ; (\w+)", everything)
    assert len(calls) == 4
    first = wanted["Api", "XLA_FFI_Error_Create"]
    wanted |= {("Api", function): first + 8 * int(index) for index, function in calls}
    checks = [
        f"static_assert(offsetof(XLA_FFI_{s}, {x}) == {at});" for (s, x), at in wanted.items()
    ]
    command = ["c++", "-std=c++17", "-fsyntax-only", f"-I{jax.ffi.include_dir()}", "-xc++", "-"]
    source = "\n".join(['#include "xla/ffi/api/c_api.h"', *checks])
    subprocess.run(command, input=source, text=True, check=True)


@pytest.mark.parametrize(
    ("before", "after", "named"),
    [
        ("XLA_FFI_API_MAJOR 0", "XLA_FFI_API_MAJOR 1", "API_MAJOR"),
        (
            "XLA_FFI_DataType dtype;\n  void* data;",
            "void* data;\n  XLA_FFI_DataType dtype;",
            "Buffer",
        ),
        ("  int64_t rank;", "  int32_t rank;", "Buffer"),
        ("Code_INVALID_ARGUMENT = 3", "Code_INVALID_ARGUMENT = 30", "INVALID_ARGUMENT"),
        ("  void** args;", "  void** args; int more;", "Args"),
        ("int minor_version;", "int64_t minor_version;", "Api_Version"),
        ("  _XLA_FFI_API_STRUCT_FIELD(XLA_FFI_State_Set);", "", "ThreadPool_Schedule"),
    ],
)
def test_a_changed_header_is_noticed(before, after, named):
    assert header.first_difference(header.installed()) is None
    assert before in header.installed()
    assert named in header.first_difference(header.installed().replace(before, after))


@pytest.mark.parametrize("implementation", [None, "cpu", "gpu"])
@pytest.mark.parametrize("cause", ["has changed", "POSIX"])
def test_kernels_that_cannot_load_give_way_to_xla(cause, implementation, monkeypatch):
    if cause == "POSIX":
        monkeypatch.setattr(_dispatch, "_IS_POSIX", False)
    else:
        monkeypatch.setattr(header, "installed", lambda: "")
    function = jax.jit(lambda x: ops.template_mixture_log_prob(**x, implementation=implementation))
    with pytest.warns(RuntimeWarning, match=f"{cause}.* Using xla"):
        lowered = function.lower(scene())
    assert "custom_call" not in lowered.as_text()
    np.testing.assert_allclose(lowered.compile()(scene()), with_scipy(scene()), 1e-4)
