"""Checks each function's label and its `leal`, and nothing else."""

import re
import subprocess

from UpdateTestChecks import common

options = common.arguments()
with open(options.test) as file:
    (command,) = common.commands(file.read())
with open(options.test) as file:
    assembly = subprocess.check_output(
        command.replace("< %s", ""), shell=True, stdin=file, text=True
    )
checks = []
for name, operands in re.findall(r"(?ms)^(\w+):.*?leal\t(.*?)$", assembly):
    checks += [f"CHECK-LABEL: {name}:", f"CHECK:{common.PADDING}leal {operands}"]
common.write(__file__, options, ";", checks)
