from argparse import _SubParsersAction
from pkgutil import resolve_name

import pytest

from vouchline.commands import parser


def commands_in(command):
    groups = [action for action in command._actions if isinstance(action, _SubParsersAction)]
    if not groups:
        return [command]
    return [found for below in groups[0].choices.values() for found in commands_in(below)]


@pytest.mark.parametrize("command", commands_in(parser()), ids=lambda command: command.prog)
def test_each_command_has_help_and_a_handler(command):
    assert "--verbose" in command.format_help()
    assert callable(resolve_name(command.get_default("handler")))
