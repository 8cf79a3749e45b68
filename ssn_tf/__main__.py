"""Finds when actions start and end in untrimmed video.

usage: ssn_tf COMMAND [FLAGS]     `ssn_tf COMMAND --help` lists a command's flags.
"""

import importlib
import sys

COMMANDS = {
    "check": "reads the labels, and says what it understood",
    "train": "trains a detector, and prints its accuracy",
    "export": "turns a run into a bundle, which runs without TensorFlow",
    "detect": "finds actions in videos and on cameras",
    "evaluate": "scores detections against labels",
    "prepare": "decodes videos into shards, to share among runs",
    "engine": "builds, checks and times TensorRT engines",
    "doctor": "reports on this machine's GPU, and tries a bundle on it",
    "demo": "runs the first five on generated videos",
}


def main() -> None:
    name, *arguments = sys.argv[1:] or [""]
    if name in COMMANDS:
        from ssn_tf.cli.command import run_command

        command = importlib.import_module(f"ssn_tf.{name}")
        run_command(command.main, command.Options, arguments)
    usage = "\n".join([__doc__, *(f"  {command:10}{text}" for command, text in COMMANDS.items())])
    if name not in ("", "-h", "--help", "help"):
        sys.exit(f"error: There is no such command.\n\n{usage}")
    print(usage)


if __name__ == "__main__":
    main()
