"""Adds the command `tickloop-awaits` to gdb, which prints `Loop::await_tree` for each thread.

It only reads memory, so it works on a core file, and the program needs no debug information of its
own. Usage: gdb -batch -x tickloop-gdb.py -ex tickloop-awaits (-p PID | PROGRAM CORE)
"""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

import gdb

NEVER = 2**63 - 1
MOST_STEPS = 64
COROUTINES = {"Coroutine", "AsyncGenerator", "ForeignFrame"}
WATCHERS = {"CallableKeeper", "Member"}
# These wait for one promise.
CONTINUATIONS = COROUTINES | WATCHERS | {"Reaction", "Adoption"}
COMBINATORS = ["all_settled", "all", "any", "race or select", "settled"]
# The library makes the names of waits in code, which a core file cannot run. Any other class is
# shown by its own name.
NAMES = {
    "Reaction": "a handler", "Adoption": "", "OwnedStep": "", "Member": "",
    "Child": "with_timeout or shield", "LimitedWait": "with_timeout", "ScopedCall": "with_scope",
    "Join": "join a Scope", "Sleep": "sleep", "PostedTask": "post_task", "CpuJob": "a job",
    "SemaphoreCore": "acquire from a Semaphore", "PendingSend": "send to a Channel",
    "ChannelCore": "receive from a Channel or an AsyncGenerator", "RemoteWait": "another thread",
    "Read": "read", "Write": "write", "StreamCore": "a Stream", "ListenerCore": "accept",
    "Connector": "connect", "Request": "a File", "ProcessCore": "wait for the program",
}


@cache
def page(number: int) -> bytes:
    return bytes(gdb.selected_inferior().read_memory(number * 4096, 4096))


def number_at(address: int, size: int = 8) -> int:
    return int.from_bytes(page(address // 4096)[address % 4096:][:size], "little")


def text(address: int, size: int = -1) -> str:
    return gdb.Value(address).cast(gdb.lookup_type("char").pointer()).string("utf-8", "replace", size)


def offset_in(kind: gdb.Type, name: str) -> int | None:
    for member in kind.fields():
        if member.name == name:
            return member.bitpos // 8
        if member.is_base_class and (inner := offset_in(member.type, name)) is not None:
            return member.bitpos // 8 + inner
    return None


@cache
def offset(kind: str, name: str) -> int:
    """Where a class of the library has a member or a base."""
    found = offset_in(gdb.lookup_type(f"tickloop::detail::{kind}"), name)
    if found is None:
        raise gdb.GdbError("This script is of another version of tickloop than the program.")
    return found


def member(address: int, kind: str, name: str, size: int = 8) -> int:
    return number_at(address + offset(kind, name), size)


@cache
def class_with(table: int) -> str:
    """The name of the class that has this table of virtual functions."""
    mangled = text(number_at(number_at(table - 8) + 8)).replace("12_GLOBAL__N_1", "")
    name, rest = "", mangled.lstrip("*N")
    while found := re.match(r"\d+", rest):
        end = found.end() + int(found[0])
        name, rest = rest[found.end():end], rest[end:]
    return name


def items(owner: int, name: str, kind: str) -> Iterator[int]:
    """The objects of class `kind` in one of an owner's lists."""
    link = offset(kind, f"tickloop::detail::LinkFor<tickloop::detail::{kind}>")
    end = owner + offset("Owner", name)
    each = number_at(end)
    while each not in (end, 0):
        yield each - link
        each = number_at(each)


@cache
def site_at(place: int) -> tuple[str, int, str]:
    """The file, line and function of a `std::source_location`."""
    if place == 0 or place % 2 != 0:
        return "", 0, ""
    file = text(number_at(place)).rsplit("/", 1)[-1]
    return file, number_at(place + 16, 4), text(number_at(place + 8))


@cache
def short_name(signature: str) -> str:
    bare = signature.replace("(anonymous namespace)::", "").replace("{anonymous}::", "")
    is_lambda = re.search(r"<lambda|\(anonymous class\)|\(lambda\)|::operator\(\)", bare)
    while (shorter := re.sub(r"<[^<>]*>", "", bare)) != bare:
        bare = shorter
    name = bare.split("(")[0].split(" ")[-1].strip(":")
    return (f"lambda in {name}" if name else "lambda") if is_lambda else name or "a coroutine"


@dataclass
class Step:
    name: str
    file: str = ""
    line: int = 0
    label: str = ""
    since: int = NEVER
    owner: str = ""
    sources: list[Step] = field(default_factory=list)
    has_waiter: bool = False
    is_visited: bool = False
    is_on_path: bool = False


def read_work(address: int, owner: str) -> tuple[Step, str, list[int]]:
    """Returns the step, its class, and the pending promises that it waits for."""
    kind = class_with(number_at(address))
    file, line, function = site_at(member(address, "Work", "site"))
    step = Step(NAMES.get(kind, kind), file, line, owner=owner)
    promises = []
    if kind in CONTINUATIONS:
        promises = [member(address, "Continuation", "source_")]
        step.since = member(address, "Continuation", "since_")
    if kind in COROUTINES:
        step.name = short_name(function)
        if label := member(address, "Frame", "label_"):
            step.label = text(label + offset("Frame::Label", "text"), member(label, "Frame::Label", "size", 1))
    elif kind in ("CombinationOf", "LimitedWait"):
        step.name = NAMES.get(kind, COMBINATORS[member(address, "Combination", "decider_", 1)])
        inputs = address + offset("Combination", "inputs_")
        size = gdb.lookup_type("tickloop::detail::Combination::Input").sizeof
        promises = [member(each, "Combination::Input", "source")
                    for each in range(number_at(inputs), number_at(inputs + 8), size)]
    elif kind == "QueuedWait":
        source = class_with(number_at(member(member(address, "QueuedWait", "queue_"), "AnyWaitQueue", "source_")))
        step.name = NAMES.get(source, source)
    return step, kind, [each for each in promises if each != 0 and member(each, "PromiseState", "status_", 1) == 0]


def read_tree(owners: int) -> list[Step]:
    """Returns the steps that wait, first those that nothing waits for."""
    steps: dict[int, Step] = {}
    waits: list[tuple[Step, int]] = []
    calls: list[tuple[int, list[Step]]] = []
    left = [owners + offset("OwnerTree", name) for name in ("nobody", "root")]
    while left:
        owner = left.pop()
        left += items(owner, "children_", "Owner")
        file, line, _ = site_at(member(owner, "Owner", "made_at"))
        name = f"the Scope at {file}:{line}" if line else "the loop"
        calls.append((member(owner, "Owner", "call"), []))
        for work in (each for part in ("told_", "telling_", "work_") for each in items(owner, part, "Work")):
            step, kind, promises = read_work(work, name)
            makers = [member(each, "PromiseState", "maker_") for each in promises]
            if kind not in WATCHERS or (kind == "Member" and makers == [0]):
                steps[work] = step
                waits += [(step, each) for each in makers]
                calls[-1][1].append(step)
    for step, maker in waits:
        step.sources.append(steps.get(maker) or Step("a Resolver"))
        step.sources[-1].has_waiter = True
    for call, work in calls:
        for step in work:
            if call in steps and not step.has_waiter:
                steps[call].sources.append(step)
                step.has_waiter = True
    return sorted((step for step in steps.values() if step.sources), key=lambda step: step.has_waiter)


def paths_from(top: Step) -> Iterator[list[Step]]:
    """Work that several others wait for leads to all that it waits for only once."""
    path: list[Step] = []
    left: list[Step | None] = [top]
    while left:
        step = left.pop()
        if step is None:
            path.pop().is_on_path = False
        elif step.is_on_path or not step.sources:
            yield path[1 - MOST_STEPS:] + [Step("a cycle of awaits") if step.is_on_path else step]
        else:
            path.append(step)
            left += [None, *reversed(step.sources[:1] if step.is_visited else step.sources)]
            step.is_visited = step.is_on_path = True


def path_text(path: list[Step]) -> str:
    parts, last = [], Step("")
    for step in (each for each in path if each.name):
        part = step.name + (f' "{step.label}"' if step.label else "")
        if step.line and (step.file, step.line) != (last.file, last.line):
            part += f" ({step.file if step.file != last.file else ''}:{step.line})"
        last = step if step.line else last
        parts.append(part)
    return " > ".join(parts)


def print_loop(core: int) -> None:
    recent_time = core + offset("Core", "promises") + offset("PromiseContext", "recent_time")
    now = member(recent_time, "RecentTime", "time")
    is_simulated = member(member(core, "Core", "clock"), "LoopClock", "simulated_", 1)
    if gdb.selected_inferior().connection.type == "native" and not is_simulated:
        now = time.monotonic_ns()
    ages: dict[str, dict[str, list[int]]] = {}
    for top in read_tree(core + offset("Core", "owners")):
        for path in () if top.is_visited else paths_from(top):
            since = next((step.since for step in reversed(path) if step.sources and step.since != NEVER), now)
            ages.setdefault(top.owner, {}).setdefault(path_text(path), []).append(max(now - since, 0))
    for owner, chains in sorted(ages.items(), key=lambda entry: -max(map(max, entry[1].values()))):
        print(f"{owner}:")
        for chain, each in sorted(chains.items(), key=lambda entry: -max(entry[1])):
            ms = max(each) // 1_000_000
            age = f"{ms} ms" if ms < 1000 else f"{ms // 1000}.{ms % 1000 // 100} s"
            print(f"  {chain}, {age}" + (f" ({len(each)} times)" if len(each) > 1 else ""))
    if not ages:
        print("nothing waits")


class Awaits(gdb.Command):
    """Print who waits for what on each thread that has a tickloop::Loop."""

    def __init__(self) -> None:
        super().__init__("tickloop-awaits", gdb.COMMAND_STACK)

    def invoke(self, argument: str, from_tty: bool) -> None:
        symbol = gdb.lookup_global_symbol("tickloop::detail::current_core")
        selected = gdb.selected_thread()
        if symbol is None or selected is None:
            raise gdb.GdbError("This needs a process or a core file, of a tickloop that is not stripped.")
        for memory in (page, offset, class_with, site_at):
            memory.cache_clear()
        for thread in sorted(gdb.selected_inferior().threads(), key=lambda each: each.num):
            thread.switch()
            if core := symbol.value(gdb.selected_frame()):
                print(f"Thread {thread.num}")
                print_loop(int(core))
        selected.switch()


Awaits()
