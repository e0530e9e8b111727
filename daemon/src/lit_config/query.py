"""Asks a checkout's own lit for the configuration of some folders.

Standard input holds a `Question`. The answer goes to the file that it names,
because configurations print notes of their own.
"""

from __future__ import annotations

import copy
import importlib
import inspect
import json
import os
import re
import sys
import traceback
from typing import Any, TypedDict


class Question(TypedDict):
    """What mirctl wants to know."""

    lit: str
    site_config: str
    # What stands for the build's folder of tools in substitutions.
    tools_mark: str
    # For each folder, its lit.local.cfg files from the outermost in.
    chains: list[list[str]]
    answer: str


def new_lit_config() -> Any:
    """Lit's global state, as a plain run has it. Its parameters vary by release."""
    constructor = importlib.import_module("lit.LitConfig").LitConfig
    known = {
        "progname": "lit",
        "path": [],
        "diagnostic_level": "error",
        "valgrindArgs": [],
        "order": "smart",
        "params": {"build_mode": "."},
    }
    parameters = inspect.signature(constructor).parameters.values()
    required = [it.name for it in parameters if it.default is it.empty]
    return constructor(**{name: known.get(name, False) for name in required})


def template(config: Any, replacement: Any, tools_mark: str) -> str:
    """A substitution's text, with groups written as `${1}`."""
    text = str(replacement).replace("$", "$$")
    if not isinstance(replacement, str):
        text = re.sub(r"\\(\d)", r"${\1}", text)
    tools = getattr(config.root, "llvm_tools_dir", None)
    return text.replace(os.path.join(tools, ""), tools_mark) if tools else text


def obstacle(config: Any) -> str | None:
    """What keeps mirctl's shell from running the folder's tests, if anything."""
    test_format = config.test_format
    if type(test_format).__name__ != "ShTest":
        return f"has the test format {type(test_format).__name__}"
    if getattr(test_format, "preamble_commands", None):
        return "has commands before every test"
    return None if config.pipefail else "turns pipefail off"


def describe(config: Any, tools_mark: str) -> dict[str, Any]:
    """The parts of a folder's configuration that decide its tests' verdicts."""
    extra = getattr(config.test_format, "extra_substitutions", [])
    return {
        "suffixes": sorted(config.suffixes),
        "excludes": sorted(config.excludes),
        "features": sorted(config.available_features),
        "substitutions": [
            [pattern, template(config, replacement, tools_mark)]
            for pattern, replacement in [*extra, *config.substitutions]
        ],
        "passes": getattr(config, "recursiveExpansionLimit", None) or 1,
        "environment": {
            name: value
            for name, value in config.environment.items()
            if os.environ.get(name) != value
        },
        "unsupported": bool(config.unsupported),
        "obstacle": obstacle(config),
    }


class Loader:
    """Loads each configuration file once."""

    def __init__(self, site_config: str) -> None:
        self.lit_config = new_lit_config()
        testing_config = importlib.import_module("lit.TestingConfig").TestingConfig
        root = testing_config.fromdefaults(self.lit_config)
        root.load_from_path(site_config, self.lit_config)
        self.loaded: dict[tuple[str, ...], Any] = {(): root}

    def load(self, chain: tuple[str, ...]) -> Any:
        """The configuration after the files of `chain`."""
        if chain not in self.loaded:
            config = copy.deepcopy(self.load(chain[:-1]))
            config.load_from_path(chain[-1], self.lit_config)
            self.loaded[chain] = config
        return self.loaded[chain]


def read_modules_under(folder: str) -> None:
    """Makes their sources inputs of this run, though Python read only byte code."""
    for module in list(sys.modules.values()):
        path = getattr(module, "__file__", None)
        if path and path.startswith(folder):
            with open(path, "rb"):
                pass


def main() -> None:
    """Writes each distinct configuration once, and then each folder's index or error."""
    question: Question = json.load(sys.stdin)
    sys.path.insert(0, question["lit"])
    try:
        loader = Loader(question["site_config"])
        distinct: dict[str, int] = {}
        folders: list[dict[str, object]] = []
        for chain in question["chains"]:
            try:
                config = describe(loader.load(tuple(chain)), question["tools_mark"])
                index = distinct.setdefault(json.dumps(config), len(distinct))
                folders.append({"Ok": index})
            except (Exception, SystemExit):  # noqa: BLE001
                reason = traceback.format_exc().strip().splitlines()[-1]
                folders.append({"Err": f"{chain[-1] if chain else 'lit'}: {reason}"})
    finally:
        read_modules_under(os.path.dirname(question["lit"]))
    with open(question["answer"], "w", encoding="utf-8") as answer:
        json.dump({"configs": list(distinct), "folders": folders}, answer)


if __name__ == "__main__":
    main()
