"""Commands that write to an app's topics and read from them."""

from vouchline.commands.cli.argument_types import whole_number
from vouchline.commands.cli.builder import CASE_ID_HELP, FILE_HELP, CommandGroup

TOPICS = (
    "decisions",
    "reviews",
    "dead",
    "events",
    "labels",
    "trace",
    "drift",
    "calibration",
    "checkpoints",
    "erasures",
    "knowledge",
    "parameters",
    "runs",
    "windows",
    "joined",
    "skips",
)
"""The topics that `tail` can print, by their short names."""


def declare(commands: CommandGroup) -> None:
    send = commands.add("send", "produce the events or labels in a file")
    send.option("file", "FILE", FILE_HELP)
    send.add_argument("--topic", choices=("events", "labels"), default="events", help="default: events")
    send.file_options()

    tail = commands.add("tail", "print a topic from its start as JSON Lines, and follow it", until_stopped=True)
    tail.option("--topic", "TOPIC", f"one that the app emits to, or one of {', '.join(TOPICS)}", default="decisions")
    tail.number("--count", "stop after N records")
    tail.flag("--no-follow", "stop at the topic's present end")

    commands.add("dead", "print the dead letters that have not been re-driven, as JSON Lines", module="dead_letters")

    redrive = commands.add("redrive", "send dead letters through the app again", module="dead_letters")
    redrive.option("letters", "LETTER", "a dead letter, as `dead` names it; default: all", nargs="*")

    themes = commands.add("themes", "list the themes of the open reviews, largest first, each with a case to rule on")
    themes.number("--count", "list at most N themes", default=20)
    themes.json_flag("a line of JSON for each theme")

    redecide = commands.add("redecide", "have the workers decide open reviews again, each as a new revision")
    redecide.option("--reason", "TEXT", "only questions that have TEXT in a reason, in any letter case")
    redecide.repeated("--question", "NAME", "only this question, and those that it builds on")
    redecide.repeated("--case", "ID", f"only this case: {CASE_ID_HELP}")
    redecide.flag("--all", "every open review")
    redecide.flag("--removed", "close the questions that the app no longer has, with no answer")
    redecide.flag("--dry-run", "only count the reviews")
    redecide.option("--by", "WHO", "who orders it; default: your login name")
    redecide.option("--note", "TEXT", "why; it is stored in each case's trace")
    wait_help = "stop waiting after S seconds with no outcome; 0 does not wait"
    redecide.number("--wait", wait_help, "S", default=60, type=whole_number)
    redecide.json_flag("the counts as JSON")
