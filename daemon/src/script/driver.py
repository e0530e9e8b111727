"""Loads one of a checkout's scripts, and forks to run it on each test.

Standard input is a socket to the daemon, which `channel.rs` describes. The script starts no
program and loads no module of the checkout by itself: it asks the daemon for both.
"""

from __future__ import annotations

import array
import ast
import collections
import contextlib
import fcntl
import gc
import io
import itertools
import marshal
import os
import re
import shlex
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import traceback
import types
from importlib.machinery import FileFinder, SourceFileLoader
from typing import IO, Any, NoReturn

LENGTH = struct.Struct("<I")
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# Audit events, with the positions of the paths that they change.
CHANGES = {
    "os.link": (0, 1),
    "os.mkdir": (0,),
    "os.remove": (0,),
    "os.rename": (0, 1),
    "os.truncate": (0,),
    "shutil.rmtree": (0,),
}
# Python keeps 512 compiled patterns, and a test needs room for its own.
MOST_PATTERNS = 400
STARTS = ("os.exec", "os.fork", "os.forkpty", "os.posix_spawn", "subprocess.Popen")


class Daemon:
    """This process's connection to the daemon."""

    def __init__(self, descriptor: int) -> None:
        self.socket = socket.socket(fileno=descriptor)
        self.reader = self.socket.makefile("rb")

    def send(self, *fields: str | bytes) -> None:
        pieces = [LENGTH.pack(len(fields))]
        for field in map(os.fsencode, fields):
            pieces += [LENGTH.pack(len(field)), field]
        self.socket.sendall(b"".join(pieces))

    def receive(self) -> list[bytes]:
        return [self.reader.read(self.length()) for _ in range(self.length())]

    def length(self) -> int:
        data = self.reader.read(LENGTH.size)
        if len(data) < LENGTH.size:
            os._exit(1)
        return int(LENGTH.unpack(data)[0])

    def ask(self, *fields: str | bytes) -> list[bytes]:
        self.send(*fields)
        return self.receive()


def is_within(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder + os.sep)


class CheckoutLoader(SourceFileLoader):
    """Compiles the bytes that the daemon has approved, and never reads a `.pyc` file."""

    def get_code(self, fullname: str) -> types.CodeType:
        return self.source_to_code(daemon.ask("load", self.path)[0], self.path)


def find_in_checkout(folder: str) -> FileFinder:
    if not is_within(os.path.abspath(folder), checkout) or is_python_file(folder):
        raise ImportError(folder)
    return FileFinder(folder, (CheckoutLoader, [".py"]))


def is_python_file(path: str) -> bool:
    return any(is_within(path, folder) for folder in python_folders)


class Files:
    """Reports what a script reads, and keeps its writes in the daemon's folders."""

    def __init__(self) -> None:
        self.own_folders: list[str] = []
        self.written: set[str] = set()

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int):
            use = self.write if arguments[2] & WRITING else self.read
            use(os.path.abspath(os.fsdecode(arguments[0])))
        elif event in ("os.listdir", "os.scandir") and isinstance(arguments[0], str):
            # The import system lists folders too, and the modules that it finds are inputs.
            if "importlib" not in sys._getframe(1).f_code.co_filename:
                self.read(os.path.abspath(arguments[0]))
        elif event in CHANGES:
            for path in (arguments[index] for index in CHANGES[event]):
                if not isinstance(path, int):
                    self.write(os.path.abspath(os.fsdecode(path)))
        elif event in STARTS and test is not None:
            raise PermissionError("under mirctl, a script starts programs with `subprocess`")

    def is_own(self, path: str) -> bool:
        return path == os.devnull or any(is_within(path, own) for own in self.own_folders)

    def write(self, path: str) -> None:
        if not self.is_own(os.path.realpath(path)):
            raise PermissionError(f"under mirctl, a script writes only its test, and not {path}")
        self.written.add(path)

    def read(self, path: str) -> None:
        if path in self.written or path == os.devnull or is_python_file(path):
            return
        if test is None or not self.is_own(path):
            daemon.ask("read", path)
        elif is_within(path, test.private):
            daemon.ask("unrepeatable")
        elif not os.path.lexists(path):
            # A neighbour of the test appears beside the copy when it is wanted.
            real = os.path.join(test.folder, os.path.relpath(path, os.path.dirname(test.copy)))
            daemon.ask("read", real)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.symlink(real, path)


class Test:
    """The copy that the script works on, and the folder that its commands run in."""

    def __init__(self, stage: str, copy: str, folder: str, private: str) -> None:
        self.copy, self.folder, self.private = copy, folder, private
        self.environment = dict(os.environ)
        self.symbols = {"%": "%%", private + os.sep: "", private: "."}
        for path, symbol in (copy, "%s"), (os.path.dirname(copy), "%S"):
            self.symbols.update({path: symbol, os.path.join(stage, path): symbol})
        longest_first = sorted(self.symbols, key=len, reverse=True)
        self.paths = re.compile("|".join(map(re.escape, longest_first)))

    def symbolic(self, text: str | bytes | os.PathLike[str]) -> str:
        """Spells paths as a RUN line does, so that no command names a temporary folder."""
        return self.paths.sub(lambda found: self.symbols[found.group()], os.fsdecode(text))

    def run_line(self, args: Any, options: dict[str, Any]) -> str:
        """The RUN line for the arguments of `subprocess.Popen`."""
        given = [args] if isinstance(args, (str, bytes, os.PathLike)) else args
        words = [self.symbolic(word) for word in given]
        line = words[0] if options.get("shell") else shlex.join(words)
        environment = options.get("env") or os.environ
        changes = [
            self.symbolic(f"{name}={value}")
            for name, value in sorted(environment.items())
            if self.environment.get(name) != value
        ]
        is_compound = options.get("shell") and re.search("[|&;]", line)
        if options.get("cwd") or (changes and is_compound):
            raise OSError("under mirctl, a command has no `cwd`, and a pipeline has no `env`")
        line = f"env {shlex.join(changes)} {line}" if changes else line
        return f"{line} 2>&1" if options.get("stderr") == subprocess.STDOUT else line


class Process:
    """Stands in for `subprocess.Popen`. The daemon runs the command once its input is known."""

    pid = 0

    def __init__(self, args: Any, bufsize: int = -1, **options: Any) -> None:
        if test is None:
            raise OSError("under mirctl, a module starts no program while it is imported")
        self.args, self.options, self.line = args, options, test.run_line(args, options)
        self.is_text = any(map(options.get, ("text", "universal_newlines", "encoding", "errors")))
        self.returncode: int | None = None
        self.pipes: dict[str, IO[Any]] = {}
        self.stdin: IO[Any] | None = None
        source = options.get("stdin")
        if source == subprocess.PIPE:
            self.input = LastingBuffer()
            self.stdin = self.wrap(self.input)
        elif source in (None, subprocess.DEVNULL):
            self.run(b"")
        elif isinstance(source, int):
            self.run(b"".join(iter(lambda: os.read(source, 1 << 20), b"")))
        else:
            self.run(getattr(source, "buffer", source).read())

    def wrap(self, pipe: io.BytesIO) -> IO[Any]:
        encoding, errors = self.options.get("encoding"), self.options.get("errors")
        return io.TextIOWrapper(pipe, encoding, errors) if self.is_text else pipe

    def run(self, data: bytes) -> None:
        status, *outputs = daemon.ask("run", self.line, data)
        self.returncode = int(status)
        for name, output in zip(("stdout", "stderr"), outputs):
            sink = self.options.get(name) or getattr(sys, name)
            if sink == subprocess.PIPE:
                self.pipes[name] = self.wrap(io.BytesIO(output))
            elif not isinstance(sink, int):
                getattr(sink, "buffer", sink).write(output)
                sink.flush()
            elif sink >= 0:
                os.write(sink, output)

    def wait(self, timeout: float | None = None) -> int | None:
        if self.returncode is None and self.stdin is not None:
            self.stdin.flush()
            self.run(self.input.getvalue())
        return self.returncode

    poll = wait

    def pipe(self, name: str) -> IO[Any] | None:
        self.wait()
        return self.pipes.get(name)

    stdout = property(lambda self: self.pipe("stdout"))
    stderr = property(lambda self: self.pipe("stderr"))

    def communicate(self, input: Any = None, timeout: float | None = None) -> tuple[Any, ...]:
        if input and self.stdin is not None:
            self.stdin.write(input)
        return tuple(pipe and pipe.read() for pipe in (self.stdout, self.stderr))

    def kill(self) -> None:
        """Keeps a command that still waits for its input from running."""
        if self.returncode is None:
            self.returncode = -signal.SIGKILL

    terminate = kill

    def __enter__(self) -> Process:
        return self

    def __exit__(self, *exception: object) -> None:
        self.wait()


class LastingBuffer(io.BytesIO):
    def close(self) -> None:
        """Keeps the bytes, which are read after their writer has finished."""


class Patterns:
    """Compiles before the fork those regular expressions that test after test has needed."""

    def __init__(self) -> None:
        self.inbox, self.outbox = socket.socketpair(type=socket.SOCK_DGRAM)
        self.inbox.setblocking(False)
        self.outbox.setblocking(False)
        self.uses: collections.Counter[tuple[Any, int]] = collections.Counter()
        self.known = self.compiled()

    @staticmethod
    def compiled() -> set[tuple[Any, int]]:
        return {(key[1], int(key[2])) for key in vars(re).get("_cache", ())}

    def report(self) -> None:
        """Tells the loaded interpreter what this fork had to compile."""
        with contextlib.suppress(OSError, ValueError):
            self.outbox.send(marshal.dumps(list(self.compiled() - self.known)))

    def learn(self) -> None:
        with contextlib.suppress(BlockingIOError):
            while len(self.known) < MOST_PATTERNS:
                for pattern in marshal.loads(self.inbox.recv(1 << 20)):
                    self.uses[pattern] += 1
                    if self.uses[pattern] == 2:
                        re.compile(*pattern)
                        self.known.add(pattern)
        if len(self.uses) > 100 * MOST_PATTERNS:
            self.uses.clear()


def die_with(lifeline: int) -> None:
    """Has the kernel end this process when the daemon closes its end, even inside a long call."""
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def run_on_test(code: types.CodeType, patterns: Patterns) -> NoReturn:
    """Runs the script as `__main__`, in a forked process."""
    global test
    niceness, stage, copy, folder, private, *flags = map(os.fsdecode, daemon.receive())
    os.nice(int(niceness))
    os.chdir(stage)
    test = Test(stage, copy, folder, private)
    files.own_folders = [stage, private]
    # Temporary names reach commands, and so their keys.
    names = map(str, itertools.count())
    vars(tempfile).update(tempdir=private, _get_candidate_names=lambda: names)
    sys.argv[:] = [script, copy, *flags]
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    main.__file__ = script
    has_failed = True
    try:
        exec(code, vars(main))
        has_failed = False
    except SystemExit as stop:
        has_failed = bool(stop.code)
        if isinstance(stop.code, str):
            print(stop.code, file=sys.stderr)
    except BaseException as error:  # noqa: BLE001
        print(*traceback.format_exception_only(type(error), error), file=sys.stderr)
    # A script may leave it to the interpreter's exit to close the test.
    vars(main).clear()
    patterns.report()
    daemon.send("failed" if has_failed else "done", messages.getvalue())
    os._exit(0)


def preload() -> types.CodeType:
    """Compiles the script, and imports what it imports."""
    tree = ast.parse(daemon.ask("load", script)[0], script)
    for statement in tree.body:
        if isinstance(statement, (ast.Import, ast.ImportFrom)):
            # The script may prepare for an import. If not, it fails there itself.
            with contextlib.suppress(Exception):
                exec(compile(ast.Module([statement], []), script, "exec"), {})
    return compile(tree, script, "exec", dont_inherit=True)


def serve() -> None:
    """Forks for each pair of sockets that the daemon sends, until it hangs up."""
    global daemon
    vars(subprocess).update(Popen=Process)
    vars(os).update(system=lambda command: subprocess.call(command, shell=True) << 8)
    # The daemon finds the tools, and says so if one is missing.
    vars(shutil).update(which=lambda name, *rest, **options: name)
    sys.stdout = sys.stderr = io.TextIOWrapper(messages, errors="replace", write_through=True)
    sys.path[0] = os.path.dirname(script)
    sys.path_hooks.insert(0, find_in_checkout)
    sys.addaudithook(files.audit)
    try:
        code = preload()
    except SyntaxError as error:
        daemon.send("failed", f"SyntaxError: {error}")
        return
    daemon.send("done", "")
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    # A fork is short-lived, and collecting would double the time to parse a syntax tree.
    gc.disable()
    patterns = Patterns()
    while True:
        sockets = array.array("i")
        _, attached, _, _ = daemon.socket.recvmsg(1, socket.CMSG_SPACE(2 * sockets.itemsize))
        if not attached:
            return
        sockets.frombytes(attached[0][2])
        patterns.learn()
        if os.fork() == 0:
            daemon.reader.close()
            daemon.socket.close()
            daemon = Daemon(sockets[0])
            die_with(sockets[1])
            run_on_test(code, patterns)
        for descriptor in sockets:
            os.close(descriptor)


checkout, script = sys.argv[1:]
python_folders = [folder for folder in sys.path if folder]
daemon = Daemon(os.dup(0))
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
# Scripts replace `__main__`, which must not free this module.
driver = sys.modules["__main__"]
messages = LastingBuffer()
files = Files()
test: Test | None = None
serve()
