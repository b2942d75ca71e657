"""Adds the command `tickloop-awaits` to gdb, which prints `Loop::await_tree` for each thread.

It only reads memory, so it works on a core file, and the program needs no debug information of its
own. Usage: gdb -batch -x tickloop-gdb.py -ex tickloop-awaits (-p PID | PROGRAM CORE)
"""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

import gdb

NEVER = 2**63 - 1
MOST_STEPS = 64
COROUTINES = {"Coroutine", "AsyncGenerator", "ForeignFrame"}
# These wait for one promise. The last two only watch it.
CONTINUATIONS = COROUTINES | {"Reaction", "Adoption", "CallableKeeper", "Member"}
COMBINATORS = ["all_settled", "all", "any", "race or select", "settled"]
# The library makes the names of waits in code, which a core file cannot run.
NAMES = {
    "Reaction": "a handler", "Adoption": "", "OwnedStep": "", "Child": "with_timeout",
    "LimitedWait": "with_timeout", "ScopedCall": "with_scope", "Join": "join a Scope",
    "Sleep": "sleep", "CpuJob": "a job", "SemaphoreCore": "acquire from a Semaphore",
    "ChannelCore": "receive from a Channel or an AsyncGenerator", "PendingSend": "send to a Channel",
    "StreamCore": "a Stream", "ListenerCore": "accept", "Write": "write", "Request": "a File",
}


def view(address: int, name: str) -> gdb.Value:
    return gdb.Value(address).cast(gdb.lookup_type(name).pointer()).dereference()


def word(address: int) -> int:
    return int(view(address, "unsigned long"))


def text(address: int, size: int = -1) -> str:
    return view(address, "char").address.string("utf-8", "replace", size)


def nanoseconds(time_point: gdb.Value) -> int:
    return word(int(time_point.address))


def class_of(address: int) -> str:
    """The name of a polymorphic object's class, from its type information."""
    mangled = text(word(word(word(address) - 8) + 8)).replace("12_GLOBAL__N_1", "")
    name, rest = "", mangled.lstrip("*N")
    while found := re.match(r"\d+", rest):
        end = found.end() + int(found[0])
        name, rest = rest[found.end():end], rest[end:]
    return name


def items(intrusive_list: gdb.Value, name: str, tag: str) -> Iterator[int]:
    link = f"tickloop::detail::LinkFor<tickloop::detail::{tag}>"
    bases = gdb.lookup_type(f"tickloop::detail::{name}").fields()
    offset = next(base.bitpos // 8 for base in bases if base.name == link)
    end = int(intrusive_list.address)
    each = word(end)
    while each not in (end, 0):
        yield each - offset
        each = word(each)


def site_of(site: gdb.Value) -> tuple[str, int, str]:
    """The file, line and function."""
    place = word(int(site.address))
    if place == 0 or place % 2 != 0:
        return "", 0, ""
    line = int(view(place + 16, "unsigned int"))
    return text(word(place)).rsplit("/", 1)[-1], line, text(word(place + 8))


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


def read_work(address: int, owner: str) -> tuple[Step, str, list[int]]:
    """Returns the step, its class, and the promises that it waits for."""
    kind = class_of(address)
    file, line, function = site_of(view(address, "tickloop::detail::Work")["site"])
    step = Step(NAMES.get(kind, kind), file, line, owner=owner)
    promises = []
    if kind in CONTINUATIONS:
        waiter = view(address, "tickloop::detail::Continuation")
        promises, step.since = [int(waiter["source_"]["state_"])], nanoseconds(waiter["since_"])
    if kind in COROUTINES:
        step.name = short_name(function)
        if label := view(address, "tickloop::detail::Frame")["label_"]:
            step.label = text(int(label["text"].address), int(label["size"]))
    elif kind in ("CombinationOf", "LimitedWait"):
        combination = view(address, "tickloop::detail::Combination")
        step.name = NAMES.get(kind, COMBINATORS[int(combination["decider_"])])
        inputs, name = int(combination["inputs_"].address), "tickloop::detail::Combination::Input"
        promises = [int(view(each, name)["source"]["state_"])
                    for each in range(word(inputs), word(inputs + 8), gdb.lookup_type(name).sizeof)]
    elif kind == "QueuedWait":
        source = class_of(int(view(address, "tickloop::detail::QueuedWait")["queue_"]["source_"].address))
        step.name = NAMES.get(source, source)
    return step, kind, [each for each in promises
                        if each != 0 and int(view(each, "tickloop::detail::PromiseState")["status_"]) == 0]


def read_tree(owners: gdb.Value) -> list[Step]:
    steps: dict[int, Step] = {}
    waits: list[tuple[Step, int]] = []
    calls: list[tuple[int, list[Step]]] = []
    left = [int(owners[name].address) for name in ("nobody", "root")]
    while left:
        address = left.pop()
        owner = view(address, "tickloop::detail::Owner")
        left += items(owner["children_"], "Owner", "Owner")
        file, line, _ = site_of(owner["made_at"])
        name = f"the Scope at {file}:{line}" if line else "the loop"
        calls.append((int(owner["call"]), []))
        for work in (each for part in ("told_", "telling_", "work_")
                     for each in items(owner[part], "Work", "Work")):
            step, kind, promises = read_work(work, name)
            if kind not in ("CallableKeeper", "Member"):
                steps[work] = step
                waits += [(step, each) for each in promises]
                calls[-1][1].append(step)
    for step, promise in waits:
        source = steps.get(int(view(promise, "tickloop::detail::PromiseState")["maker_"]))
        step.sources.append(source or Step("a Resolver"))
        step.sources[-1].has_waiter = True
    for call, work in calls:
        for step in work:
            if call in steps and not step.has_waiter:
                steps[call].sources.append(step)
                step.has_waiter = True
    return sorted((step for step in steps.values() if step.sources), key=lambda step: step.has_waiter)


def paths_from(path: list[Step]) -> Iterator[list[Step]]:
    """Work that several others wait for leads to all that it waits for only once."""
    step = path[-1]
    sources = step.sources[:1] if step.is_visited else step.sources
    step.is_visited = True
    if not sources or len(path) == MOST_STEPS:
        yield path
        return
    for source in sources:
        is_cycle = any(source is each for each in path)
        yield from paths_from(path + [Step("a cycle of awaits") if is_cycle else source])


def path_text(path: list[Step]) -> str:
    parts, last = [], Step("")
    for step in (each for each in path if each.name):
        part = step.name + (f' "{step.label}"' if step.label else "")
        if step.line and (step.file, step.line) != (last.file, last.line):
            part += f" ({step.file if step.file != last.file else ''}:{step.line})"
        last = step if step.line else last
        parts.append(part)
    return " > ".join(parts)


def print_loop(core: gdb.Value) -> None:
    now = nanoseconds(core["promises"]["recent_time"]["time"])
    if gdb.selected_inferior().connection.type == "native" and not core["clock"]["simulated_"]:
        now = time.monotonic_ns()
    ages: dict[str, dict[str, list[int]]] = {}
    for top in read_tree(core["owners"]):
        for path in () if top.is_visited else paths_from([top]):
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
        for thread in sorted(gdb.selected_inferior().threads(), key=lambda each: each.num):
            thread.switch()
            if core := symbol.value(gdb.selected_frame()):
                print(f"Thread {thread.num}")
                print_loop(core.dereference())
        selected.switch()


Awaits()
