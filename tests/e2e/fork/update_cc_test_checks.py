"""Checks each C function's label and its `ret`, under the last RUN line."""

import os
import re
import subprocess
import tempfile

from UpdateTestChecks import common

options = common.arguments()
headers = subprocess.check_output(["clang", "-print-file-name=include"], text=True).strip()
names = {
    "%clang_cc1": f"clang -cc1 -internal-isystem {headers} -nostdsysteminc",
    "%s": options.test,
    "%S": os.path.dirname(options.test),
    "%t": os.path.join(tempfile.gettempdir(), "shared"),
}
with open(options.test) as file:
    commands = common.commands(file.read())
for command in commands:
    for name, value in names.items():
        command = command.replace(name, value)
    with open(options.test) as file:
        module = subprocess.check_output(command.split(), stdin=file, text=True)
checks = []
for name, value in re.findall(r"(?ms)^define [^@]*@(\w+).*?  ret (.*?)$", module):
    checks += [f"CHECK-LABEL: @{name}(", f"CHECK:{common.PADDING}ret {value}"]
common.write(__file__, options, "//", checks)
