"""Counts the instructions that a warp issues, by following one thread through its machine code.

Only integer arithmetic is carried out, from the thread's indices. That is enough to know how often
each loop turns. Whatever is loaded or computed in floats is unknown, and at a branch on that the
thread goes straight on: it does optional work, and leaves a loop after one turn.
"""

import contextlib
import dataclasses
import functools
import itertools
import operator
import re
from collections.abc import Callable, Sequence

import numpy as np

_WORD = 2**32
_MOST_STEPS = 10**7
_LINE = re.compile(r"^(\S+):$|\*/\s+(?:@(\S+) )?([\w.]+)(.*?) *;", re.MULTILINE)
_PREDICATE, _REGISTER = re.compile(r"U?P[\dT]$"), re.compile(r"(U?R)(\d+|Z)$")
_FLOAT32 = ("FFMA", "FMUL", "FADD")
_COMPARISONS = {x.upper(): getattr(operator, x) for x in ("lt", "le", "gt", "ge", "eq", "ne")}
_LOGIC = {"AND": operator.and_, "OR": operator.or_, "XOR": operator.xor}

State = dict[str, int]  # The registers and predicates that are known.


@dataclasses.dataclass(frozen=True)
class Count:
    instructions: int
    float32: int  # Of them, the multiplications and additions.
    depends_on_data: bool


@dataclasses.dataclass(frozen=True)
class _Instruction:
    guard: str
    name: str
    flags: tuple[str, ...]
    operands: tuple[str, ...]

    @functools.cached_property
    def rule(self) -> Callable[..., Sequence[int]] | None:
        return _RULES.get(self.name) or _RULES.get(self.name.removeprefix("U"))

    @property
    def width(self) -> int:
        """How many registers it writes or stores."""
        return (
            4
            if "128" in self.flags
            else 1 + bool({"64", "WIDE", "CS2R"} & {self.name, *self.flags})
        )

    @functools.cached_property
    def parts(self) -> tuple[list[str], list[str]]:
        """What it writes, and what it reads. Predicates that it writes stand beside a register."""
        rest = list(self.operands)
        if self.name.startswith("VOTE"):
            return rest[:-1], rest[-1:]
        written: list[str] = []
        while rest and _PREDICATE.match(rest[0]) and len(written) < 2:
            written.append(rest.pop(0))
        has_register = not self.name.endswith(("SETP", "PLOP3", "FCHK"))
        if has_register and rest and (register := _REGISTER.match(rest[0])):
            width, (kind, first) = self.width, register.groups()
            written += [first if first == "Z" else f"{kind}{int(first) + i}" for i in range(width)]
            rest.pop(0)
            while rest and _PREDICATE.match(rest[0]):  # Carries.
                written.append(rest.pop(0))
        return written, rest


class Listing:
    """Of one kernel, as `nvdisasm` prints it."""

    def __init__(self, text: str) -> None:
        self._code: list[_Instruction] = []
        self._labels: dict[str, int] = {}
        for label, guard, opcode, operands in _LINE.findall(re.sub(r"\(\*.*?\*\)", "", text)):
            if label:
                self._labels[f"`({label})"] = len(self._code)
                continue
            name, *flags = opcode.split(".")
            words = tuple(word.strip() for word in operands.replace(".reuse", "").split(","))
            name = "BRA" if name == "CALL" and ".L_" in operands else name  # A long jump.
            self._code.append(_Instruction(guard, name, tuple(flags), words))

    def follow(self, block: int, thread: int) -> Count:
        state: State = {"SR_CTAID.X": block, "SR_TID.X": thread}
        place, float32, guessed = 0, 0, False
        for steps in range(1, _MOST_STEPS):
            instruction, place = self._code[place], place + 1
            float32 += instruction.name in _FLOAT32
            guards = [instruction.guard] if instruction.guard else []
            if instruction.name not in ("BRA", "EXIT"):
                _execute(instruction, _all_hold(guards, state), state)
                continue
            guards += [x for x in instruction.operands if _PREDICATE.match(x.lstrip("!"))]
            taken = "DIV" not in instruction.flags and _all_hold(guards, state)  # Lanes agree.
            target = self._labels.get(instruction.operands[-1], place)
            if taken is None:
                skipped = self._code[place:target]
                taken = len(skipped) < 8 and any(x.name == "CALL" for x in skipped)  # A slow path.
                guessed |= not taken
            if taken and instruction.name == "EXIT":
                return Count(steps, float32, guessed)
            place = target if taken else place
        raise RuntimeError("A loop of this kernel ends only on its data, so it cannot be counted.")


def _all_hold(guards: Sequence[str], state: State) -> bool | None:
    values = [_read(guard, state) for guard in guards]
    return False if 0 in values else None if None in values else True


@functools.cache
def _parse(operand: str) -> tuple[str, str, int | None]:
    """Its sign, its name, and its value if that is fixed. Every array lies at address 0."""
    name = operand.lstrip("-~!")
    fixed = 0 if name in ("RZ", "URZ", "SRZ") or name.startswith("c[0x0]") else None
    fixed = 1 if name in ("PT", "UPT") else int(name, 16) if name.startswith("0x") else fixed
    return operand[: -len(name)], name, fixed


def _read(operand: str, state: State) -> int | None:
    sign, name, fixed = _parse(operand)
    value = state.get(name, fixed)
    if value is None or not sign:
        return value
    return 1 - value if sign == "!" else (-value if sign == "-" else ~value) % _WORD


@functools.cache
def _following(place: str) -> str:
    """The next register, or the next word of the stack."""
    if stack := re.match(r"\[R1(?:\+(\w+))?\]", place):
        return f"[R1+{int(stack[1] or '0', 16) + 4:#x}]"
    return re.sub(r"R(\d+)", lambda match: f"R{int(match[1]) + 1}", place)


def _execute(instruction: _Instruction, happens: bool | None, state: State) -> None:
    if happens is False:
        return
    if instruction.name in ("STL", "LDL"):  # A counter may be among the registers that spill.
        return _spill(instruction, happens, state)
    written, read = instruction.parts
    results: Sequence[int] = ()
    if happens and instruction.rule:
        values = [_read(operand, state) for operand in read]
        if instruction.name == "HFMA2" and read[:2] == ["-RZ", "RZ"]:  # It loads a constant.
            values = np.array(read[:1:-1], np.float16).view(np.uint32).tolist()
        if instruction.name.endswith("IMAD") and {"HI", "WIDE"} & {*instruction.flags}:
            values.append(_read(_following(read[2]), state))
        if None not in values:
            with contextlib.suppress(TypeError):  # A form with other operands stays unknown.
                results = instruction.rule(instruction.flags, *values)
            if instruction.name.endswith(("LOP3", "VOTE", "VOTEU")) and len(results) > len(written):
                results = results[1:]
    for name, result in itertools.zip_longest(written, results[: len(written)]):
        if result is None or name in ("PT", "UPT"):
            state.pop(name, None)
        else:
            state[name] = int(result) % _WORD


def _spill(instruction: _Instruction, happens: bool | None, state: State) -> None:
    target, source = instruction.operands
    for _ in range(instruction.width):
        if happens and source in state:
            state[target] = state[source]
        else:
            state.pop(target, None)
        target, source = _following(target), _following(source)


def _number(value: int, flags: Sequence[str]) -> int:
    return value if "U32" in flags or value < _WORD // 2 else value - _WORD


def _add(flags: Sequence[str], *terms: int) -> Sequence[int]:
    return divmod(sum(terms), _WORD)[::-1]


def _multiply_add(
    flags: Sequence[str], a: int, b: int, addend: int, more: int = 0
) -> Sequence[int]:
    """`more` is a carry, or the upper half of a long addend."""
    product = _number(a, flags) * _number(b, flags) + addend
    if "HI" not in flags and "WIDE" not in flags:
        return [product + more]
    high, low = divmod(product + more * _WORD, _WORD)
    return [high] if "HI" in flags else [low, high]


def _shift_add(flags: Sequence[str], low: int, addend: int, *rest: int) -> Sequence[int]:
    if "HI" not in flags:
        return _add(flags, (low << rest[0]) % _WORD, addend)
    high, shift, *carry = (-(low >> 31), *rest) if "SX32" in flags else rest
    return [((high * _WORD + low) << shift) // _WORD + addend + sum(carry)]


def _shift(flags: Sequence[str], low: int, shift: int, high: int) -> Sequence[int]:
    both = (_number(high, flags) if "S32" in flags or "S64" in flags else high) * _WORD + low
    both = both << shift if "L" in flags else both >> shift
    return [both // _WORD if "HI" in flags else both]


def _table(a: int, b: int, c: int, table: int) -> int:
    rows = itertools.product((~a, a), (~b, b), (~c, c))
    return sum(x & y & z for i, (x, y, z) in enumerate(rows) if table >> i & 1) % _WORD


def _compare(flags: Sequence[str], a: int, b: int, other: int, *lower: int) -> Sequence[int]:
    holds = _COMPARISONS[flags[0]](_number(a, flags), _number(b, flags))
    holds = lower[0] if lower and a == b else holds
    return [next(_LOGIC[flag] for flag in flags if flag in _LOGIC)(holds, other)]


def _extreme(flags: Sequence[str], a: int, b: int, least: int) -> Sequence[int]:
    return [(min if least else max)(_number(a % _WORD, flags), _number(b, flags))]


def _permute(flags: Sequence[str], a: int, picks: int, b: int) -> Sequence[int]:
    def byte(pick: int) -> int:
        value = (b * _WORD + a) >> 8 * (pick & 7) & 255
        return 255 * (value >> 7) if pick & 8 else value

    return [sum(byte(picks >> 4 * i & 15) << 8 * i for i in range(4))]


# Each takes the flags and the values read, and gives the first few of the values written.
_RULES: dict[str, Callable[..., Sequence[int]]] = {
    **dict.fromkeys(("MOV", "S2R", "S2UR", "R2UR", "HFMA2"), lambda _, x, *__: [x]),
    **dict.fromkeys(("CS2R", "LDC"), lambda _, x: [x, x]),
    **dict.fromkeys(("IADD3", "VIADD"), _add),
    **dict.fromkeys(("IMNMX", "VIMNMX"), _extreme),
    "VIADDMNMX": lambda flags, a, b, *rest: _extreme(flags, a + b, *rest),
    "IMAD": _multiply_add,
    "LEA": _shift_add,
    "SHF": _shift,
    "ISETP": _compare,
    "PRMT": _permute,
    # The compiler asks only where all lanes agree.
    **dict.fromkeys(("VOTE", "VOTEU"), lambda _, holds: [-holds, holds]),
    "SEL": lambda _, a, b, first: [a if first else b],
    "LOP3": lambda _, *x: [_table(*x[:4]) != 0, _table(*x[:4])],
    "PLOP3": lambda _, a, b, c, *tables: [_table(a, b, c, table) & 1 for table in tables],
}
