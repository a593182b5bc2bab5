"""A small SIMD language that records LLVM IR as Python runs.

A kernel is traced once per shape, like a Pallas kernel. Python loops and lists unroll into
registers; `loop` and `when` become machine control flow. Indices are not bounds-checked.
"""

from __future__ import annotations

import contextlib
import dataclasses
import math
import struct
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

LANES = 8

_FLOAT_OPERATIONS = {"add": "fadd contract", "sub": "fsub contract", "mul": "fmul contract"}
_FLOAT_OPERATIONS |= {"div": "fdiv", "lt": "fcmp olt", "gt": "fcmp ogt"}
_INTEGER_OPERATIONS = {"div": "sdiv", "rem": "srem", "lt": "icmp slt", "gt": "icmp sgt"}


class _Recording(threading.local):
    entry: list[str]
    body: list[str]
    declarations: set[str]
    names: int


_recording = _Recording()


def _fresh_name() -> str:
    _recording.names += 1
    return f"v{_recording.names}"


def _instruction(text: str, kind: str, lanes: int = 1) -> Value:
    name = f"%{_fresh_name()}"
    _recording.body.append(f"{name} = {text}")
    return Value(name, kind, lanes)


def _type_name(kind: str, lanes: int) -> str:
    return kind if lanes == 1 else f"<{lanes} x {kind}>"


def _operator(operation: str, reflected: bool = False) -> Callable[[Value, Operand], Value]:
    def apply(own: Value, other: Operand) -> Value:
        a, b = _common(other, own) if reflected else _common(own, other)
        table = _FLOAT_OPERATIONS if a.kind == "float" else _INTEGER_OPERATIONS
        kind = "i1" if operation in ("lt", "gt") else a.kind
        return _instruction(f"{table.get(operation, operation)} {a.typed}, {b.name}", kind, a.lanes)

    return apply


class Value:
    """A scalar or a vector in a register. Scalars broadcast against vectors."""

    def __init__(self, name: str, kind: str, lanes: int = 1) -> None:
        self._name = name
        self.kind = kind
        self.lanes = lanes

    @property
    def name(self) -> str:
        return self._name

    @property
    def type(self) -> str:
        return _type_name(self.kind, self.lanes)

    @property
    def typed(self) -> str:
        return f"{self.type} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("A kernel value has no truth while it is traced: use `when` or `where`.")

    def __neg__(self) -> Value:
        return _instruction(f"fneg {self.typed}", self.kind, self.lanes)

    def __abs__(self) -> Value:
        return _float_intrinsic("fabs", self)

    __add__ = __radd__ = _operator("add")
    __sub__ = _operator("sub")
    __rsub__ = _operator("sub", reflected=True)
    __mul__ = __rmul__ = _operator("mul")
    __truediv__ = __floordiv__ = _operator("div")
    __rtruediv__ = _operator("div", reflected=True)
    __mod__ = _operator("rem")
    __and__ = _operator("and")
    __lshift__ = _operator("shl")
    __rshift__ = _operator("ashr")
    __lt__ = _operator("lt")
    __gt__ = _operator("gt")


Operand = Value | float


class Variable(Value):
    """A value that can change inside `loop` and `when`, through `+=` or `set`."""

    def __init__(self, initial: Value) -> None:
        super().__init__(f"%{_fresh_name()}", initial.kind, initial.lanes)
        _recording.entry.append(f"{self._name} = alloca {self.type}")
        self.set(initial)

    @property
    def name(self) -> str:
        return _instruction(f"load {self.type}, ptr {self._name}", self.kind, self.lanes).name

    def set(self, value: Operand) -> None:
        stored = _conform(value, self.kind, self.lanes).typed
        _recording.body.append(f"store {stored}, ptr {self._name}")

    def __iadd__(self, other: Operand) -> Self:
        self.set(self + other)
        return self


def constant(number: float, kind: str = "float", lanes: int = 1) -> Value:
    if kind == "float":
        (rounded,) = struct.unpack("f", struct.pack("f", number))
        text = "0x" + struct.pack(">d", rounded).hex().upper()
    else:
        text = str(int(number))
    if lanes > 1:
        text = "<" + ", ".join([f"{kind} {text}"] * lanes) + ">"
    return Value(text, kind, lanes)


def accumulators(count: int, lanes: int = LANES) -> list[Variable]:
    """Float variables that start at zero."""
    return [Variable(constant(0.0, lanes=lanes)) for _ in range(count)]


def _conform(operand: Operand, kind: str, lanes: int) -> Value:
    if not isinstance(operand, Value):
        return constant(operand, kind, lanes)
    if operand.kind != kind or operand.lanes not in (1, lanes):
        raise TypeError(f"Expected {_type_name(kind, lanes)}, got {operand.type}.")
    if operand.lanes == lanes:
        return operand
    first = _instruction(
        f"insertelement {_type_name(kind, lanes)} poison, {operand.typed}, i32 0", kind, lanes
    )
    return shuffle(first, first, [0] * lanes)


def _common(*operands: Operand) -> list[Value]:
    values = [operand for operand in operands if isinstance(operand, Value)]
    lanes = max(value.lanes for value in values)
    return [_conform(operand, values[0].kind, lanes) for operand in operands]


def _float_intrinsic(name: str, x: Value) -> Value:
    function = f"{x.type} @llvm.{name}.{f'v{x.lanes}' if x.lanes > 1 else ''}f32"
    _recording.declarations.add(f"declare {function}({x.type})")
    return _instruction(f"call {function}({x.typed})", x.kind, x.lanes)


def floor(x: Value) -> Value:
    return _float_intrinsic("floor", x)


def sqrt(x: Value) -> Value:
    return _float_intrinsic("sqrt", x)


def convert(operation: str, x: Value, kind: str, lanes: int | None = None) -> Value:
    """One of LLVM's conversions: `fptosi`, `sitofp`, `sext`, `zext`, `trunc` or `bitcast`."""
    lanes = lanes or x.lanes
    return _instruction(f"{operation} {x.typed} to {_type_name(kind, lanes)}", kind, lanes)


def where(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    a, b = _common(if_true, if_false)
    a, b = (_conform(x, x.kind, max(x.lanes, condition.lanes)) for x in (a, b))
    return _instruction(f"select {condition.typed}, {a.typed}, {b.typed}", a.kind, a.lanes)


def shuffle(a: Value, b: Value, picks: Sequence[int]) -> Value:
    """The chosen lanes of `a` followed by `b`."""
    mask = f"<{len(picks)} x i32> <{', '.join(f'i32 {pick}' for pick in picks)}>"
    return _instruction(f"shufflevector {a.typed}, {b.typed}, {mask}", a.kind, len(picks))


def lane(x: Value, index: int) -> Value:
    return _instruction(f"extractelement {x.typed}, i32 {index}", x.kind)


@contextlib.contextmanager
def when(condition: Value) -> Iterator[None]:
    """Runs the block only if the scalar `condition` holds."""
    inside, after = _fresh_name(), _fresh_name()
    _recording.body += [f"br {condition.typed}, label %{inside}, label %{after}", f"{inside}:"]
    yield
    _recording.body += [f"br label %{after}", f"{after}:"]


def loop(start: Operand, stop: Operand | None = None, step: int = 1) -> Iterator[Value]:
    """`range` at run time. The body is traced once, so it must not `break` or `continue`."""
    if stop is None:
        start, stop = 0, start
    counter = Variable(_conform(start, "i64", 1))
    head = _fresh_name()
    _recording.body += [f"br label %{head}", f"{head}:"]
    index = counter + 0
    with when(index < stop):
        yield index
        counter += step
        _recording.body += [f"br label %{head}", f"{_fresh_name()}:"]


@dataclasses.dataclass(frozen=True)
class Span:
    """As an array's last index: `lanes` consecutive elements from `start`, as a vector."""

    start: Operand
    lanes: int = LANES


class Array:
    """Row-major memory. `a[i, j]` is a scalar, `a[i, :]` a vector and `a.at(i)` a view."""

    def __init__(self, pointer: str, kind: str, shape: Sequence[int], marker: str = "") -> None:
        self._pointer = pointer
        self._marker = marker
        self.kind = kind
        self.shape = tuple(shape)

    def at(self, *indices: Operand) -> Array:
        offset = constant(0, "i64")
        for axis, index in enumerate(indices):
            offset = offset + index * math.prod(self.shape[axis + 1 :])
        moved = _instruction(
            f"getelementptr {self.kind}, ptr {self._pointer}, {offset.typed}", "ptr"
        )
        return Array(moved.name, self.kind, self.shape[len(indices) :], self._marker)

    def reshape(self, *shape: int) -> Array:
        known = math.prod(size for size in shape if size != -1)
        sizes = [math.prod(self.shape) // known if size == -1 else size for size in shape]
        return Array(self._pointer, self.kind, sizes, self._marker)

    @property
    def volatile(self) -> Array:
        """A view that is read and written just as the kernel says, and in that order.

        Otherwise LLVM loads early whatever it can, even if that leaves it short of registers.
        """
        return Array(self._pointer, self.kind, self.shape, "volatile ")

    def _locate(self, index: Any) -> tuple[str, int]:
        *leading, last = index if isinstance(index, tuple) else (index,)
        if len(leading) + 1 != len(self.shape):
            raise IndexError(f"{len(leading) + 1} indices for an array of shape {self.shape}.")
        if isinstance(last, slice):
            last = Span(0, self.shape[-1])
        start, lanes = (last.start, last.lanes) if isinstance(last, Span) else (last, 1)
        return self.at(*leading, start)._pointer, lanes

    def __getitem__(self, index: Any) -> Value:
        pointer, lanes = self._locate(index)
        type_name = _type_name(self.kind, lanes)
        load = f"load {self._marker}{type_name}, ptr {pointer}, align 4"
        value = _instruction(load, self.kind, lanes)
        return convert("sext", value, "i64") if type_name == "i32" else value

    def __setitem__(self, index: Any, value: Operand) -> None:
        pointer, lanes = self._locate(index)
        if isinstance(value, Value) and value.kind == "i64":
            value = convert("trunc", value, "i32")
        stored = _conform(value, self.kind, lanes).typed
        _recording.body.append(f"store {self._marker}{stored}, ptr {pointer}, align 4")

    def prefetch(self) -> None:
        """Starts to fetch its first cache line. The address need not be valid."""
        _recording.declarations.add("declare void @llvm.prefetch.p0(ptr, i32, i32, i32)")
        call = f"call void @llvm.prefetch.p0(ptr {self._pointer}, i32 0, i32 2, i32 1)"
        _recording.body.append(call)

    def fill(self, value: Operand) -> None:
        flat = self.reshape(-1)
        whole = flat.shape[0] // LANES * LANES
        for start in loop(0, whole, LANES):
            flat[Span(start)] = value
        for rest in range(whole, flat.shape[0]):
            flat[rest] = value


def record_function(signature: str, trace: Callable[[], None]) -> str:
    """The IR of a function without a result, whose body is whatever `trace` does."""
    _recording.entry, _recording.body, _recording.declarations = [], [], set()
    _recording.names = 0
    trace()
    lines = [f"define {signature} {{", *_recording.entry, *_recording.body, "ret void", "}"]
    return "\n".join([*sorted(_recording.declarations), *lines])
