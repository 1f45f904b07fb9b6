"""`rule`: list held calls, or rule on one."""

from argparse import Namespace

from vouchline.commands import OK
from vouchline.commands.cli.output import print_json, print_lines
from vouchline.commands.guard.loading import open_guard, open_runner
from vouchline.guard import Outcome
from vouchline.processors.systems.guard.pending_calls import PendingCalls
from vouchline.schemas.errors import VouchlineError


def rule(arguments: Namespace) -> int:
    guard, journal = open_guard(arguments)
    if not journal.exists():
        raise VouchlineError(f"there is no journal {journal}; give the proxy's --journal")
    waiting = PendingCalls(journal)
    if not arguments.id:
        for one in waiting.held():
            call = {name: one.call.get(name) for name in ("user", "name", "arguments")}
            print_json({"id": one.id, "status": one.status, **call, "why": one.why})
        return OK
    if not (held := next((one for one in waiting.held() if one.id == arguments.id), None)):
        raise VouchlineError(f"no call {arguments.id} waits for a person; with no ID, this lists those that do")
    if arguments.ruling not in (fitting := ("allow", "deny") if held.status == "review" else ("done", "failed")):
        raise VouchlineError(f"its status is {held.status}, so the ruling is {' or '.join(fitting)}")
    if not arguments.by:
        raise VouchlineError("say who rules, with --by")
    guard.tools(schema for schema in waiting.adopted_for(held.id) if schema["name"] not in guard._tools)
    runner = open_runner(arguments, guard, journal)
    if held.key:
        found = f"{arguments.by} found that it {'had its' if arguments.ruling == 'done' else 'had no'} effect"
        runner.settle(held.key, found, failed=arguments.ruling == "failed")
    else:
        decision = runner._decide(held.call | {"id": held.id}, 0)
        runner.rule(Outcome("review", None, [], decision), arguments.ruling, by=arguments.by)
    waiting.ruled(held.id)
    print_lines([f"{held.id}: {arguments.ruling}; the agent learns of it when it makes the call again"])
    return OK
