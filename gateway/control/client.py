"""Sends one command to a running gateway."""

import socket
from pathlib import Path

from gateway.control import protocol
from gateway.control.protocol import Answer, Request
from gateway.core.errors import InputError, RunError


def ask(state_dir: Path, command: Request) -> str:
    """Return what the gateway has done, in a sentence."""
    with socket.socket(socket.AF_UNIX) as channel:
        channel.settimeout(protocol.TIMEOUT)
        try:
            with protocol.socket_address(state_dir) as address:
                channel.connect(address)
        except OSError as error:
            raise RunError(
                f"The gateway on {state_dir} takes no commands now: {error.strerror}. It may be "
                "stopped, or starting. Nothing was changed, so try again. If it still runs as "
                "release 0.1.0, restart it first."
            ) from None
        try:
            channel.sendall(command.model_dump_json().encode() + b"\n")
            with channel.makefile("rb") as answers:
                answer = Answer.model_validate_json(answers.readline())
        except (OSError, ValueError):
            raise RunError(
                "The gateway did not answer. See its log. `rhogate report --show audit` tells "
                "whether the command was carried out."
            ) from None
    if answer.outcome == "done":
        return answer.text
    raise (InputError if answer.outcome == "refused" else RunError)(answer.text)
