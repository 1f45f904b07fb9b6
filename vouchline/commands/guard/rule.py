"""`rule`: list the calls that a proxy holds for a person, or record a person's ruling on one."""

from argparse import Namespace

from vouchline.commands import OK
from vouchline.commands.cli.output import print_json, print_lines
from vouchline.commands.guard.loading import open_guard, open_runner
from vouchline.guard import Outcome
from vouchline.guard.runner import verdicts_of
from vouchline.processors.systems.guard.catalog import tools_of
from vouchline.processors.systems.guard.pending_calls import Held, PendingCalls
from vouchline.schemas.errors import VouchlineError


def rule(arguments: Namespace) -> int:
    """With no ID, list the held calls. Otherwise allow or deny a call under review, or settle an unknown outcome."""
    guard, journal = open_guard(arguments)
    if not journal.exists():
        raise VouchlineError(f"there is no journal {journal}; give the proxy's --journal")
    pending = PendingCalls(journal)
    if not arguments.id:
        _print_held(pending)
        return OK

    held = _find_held(pending, arguments.id)
    rulings = ("allow", "deny") if held.status == "review" else ("done", "failed")
    if arguments.ruling not in rulings:
        raise VouchlineError(f"its status is {held.status}, so the ruling is {' or '.join(rulings)}")
    if not arguments.by:
        raise VouchlineError("say who rules, with --by")
    # The guard must be the one that decided, so it needs the tools that the proxy adopted from the server.
    guard.tools(schema for schema in pending.adopted_for(held.id) if schema["name"] not in tools_of(guard))
    runner = open_runner(arguments, guard, journal)
    if held.key:  # the call was started, and its outcome is unknown
        failed = arguments.ruling == "failed"
        effect = "had no effect" if failed else "had its effect"
        runner.settle(held.key, f"{arguments.by} found that it {effect}", failed=failed)
    else:
        decision = verdicts_of(runner).decide(held.call | {"id": held.id}, 0)
        runner.rule(Outcome("review", None, [], decision), arguments.ruling, by=arguments.by)
    pending.ruled(held.id)
    print_lines([f"{held.id}: {arguments.ruling}; the agent learns of it when it makes the call again"])
    return OK


def _print_held(pending: PendingCalls) -> None:
    for held in pending.held():
        call = {name: held.call.get(name) for name in ("user", "name", "arguments")}
        print_json({"id": held.id, "status": held.status, **call, "why": held.why})


def _find_held(pending: PendingCalls, id: str) -> Held:
    for held in pending.held():
        if held.id == id:
            return held
    raise VouchlineError(f"no call {id} waits for a person; with no ID, this lists those that do")
