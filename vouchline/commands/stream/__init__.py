"""Commands that write to an app's topics and read from them."""

from vouchline.commands.cli.argument_types import assignment, whole_number
from vouchline.commands.cli.builder import CASE_ID_HELP, FILE_HELP, Command, CommandGroup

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

    _declare_dead_letters(commands)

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


def _declare_dead_letters(commands: CommandGroup) -> None:
    dead = commands.add("dead", "print the open dead letters, as JSON Lines", module="dead_letters")
    dead.option("letters", "LETTER", "only this letter; a conflict then shows what differs", nargs="*")
    dead.option("--cause", "CAUSE", "only the letters of this cause")
    dead.flag("--causes", "print a line for each cause, with its count and its selection")
    dead.flag("--resolved", "print who re-drove, edited or dismissed which letters")
    dead.flag("--unmasked", "show the sensitive values of a conflict's first event")

    redrive = commands.add("redrive", "send dead letters through the app again", module="dead_letters")
    _choice_of_letters(redrive, "; default: all")
    redrive.option("--text", "FILE", "replace one letter's whole text by this file's; - is standard input")
    redrive.repeated("--rename", "OLD=NEW", "rename a field", type=assignment)
    redrive.repeated("--drop", "FIELD", "drop a field")
    redrive.repeated("--set", "FIELD=VALUE", "set a field; a value that is no JSON is a text", type=assignment)
    redrive.option("--new-id", "ID", "send it under this id, in which {id} stands for the old one")

    dismiss = commands.add("dismiss", "take dead letters off the list for good", module="dead_letters")
    _choice_of_letters(dismiss)


def _choice_of_letters(command: Command, default: str = "") -> None:
    command.option("letters", "LETTER", f"a dead letter, as `dead` names it{default}", nargs="*")
    command.option("--cause", "SELECTION", "the letters that `dead --causes` counted under this selection")
    command.option("--by", "WHO", "who does it; default: your login name")
    command.option("--note", "TEXT", "why; an edit and a dismissal need one")
    command.flag("--dry-run", "only check and count the letters")
