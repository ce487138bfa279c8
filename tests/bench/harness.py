"""Processes, inputs and measurements for the benchmarks. Everything stays on loopback."""

import contextlib
import dataclasses
import itertools
import json
import os
import random
import re
import shutil
import subprocess
import time
from pathlib import Path

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
BUILD = Path(__file__).resolve().parents[2] / "build"
_serial = itertools.count()
is_cold = False


def fresh(prefix):
    return f"{prefix}{next(_serial)}"


def sh(command):
    return subprocess.run(["bash", "-eo", "pipefail", "-c", command], check=True, text=True,
                          stdout=subprocess.PIPE, timeout=3600).stdout.strip()


def wait_until(condition, seconds=120):
    end = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > end:
            raise TimeoutError("a condition did not come true")
        time.sleep(0.005)
    return result


def remove(*paths):
    sh("rm -rf " + " ".join(paths))


def random_file(size):
    name = fresh("file")
    with open(name, "wb") as file:
        for done in range(0, size, MIB):
            file.write(os.urandom(min(MIB, size - done)))
    return name


def random_tree(count, max_size=8 * KIB, per_directory=500):
    name = fresh("tree")
    for i in range(count):
        directory = name if per_directory >= count else f"{name}/d{i // per_directory}"
        if i % per_directory == 0:
            os.makedirs(directory)
        Path(f"{directory}/f{i}").write_bytes(os.urandom(random.randint(8, max_size)))
    return name


def check_same(original, copy):
    sh(f"diff -rq {original} {copy}")
    remove(copy)


class Process(contextlib.AbstractContextManager):
    """Something that runs beside the measured command, and counts towards its CPU time."""

    process = None

    def spawn(self, command, **options):
        self.process = subprocess.Popen(["bash", "-c", f"exec {command}"], stdin=subprocess.DEVNULL,
                                        **options)

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait()
        self.process = None

    def __exit__(self, *_):
        self.stop()

    def cpu_seconds(self):
        return time.clock_gettime(~self.process.pid << 3 | 2)  # as clock_getcpuclockid gives it

    def memory(self, field="VmHWM"):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(field + r":\s*(\d+)", status)[1]) * KIB

    def forget_peak(self):
        Path(f"/proc/{self.process.pid}/clear_refs").write_text("5")


class Node(Process):
    def __init__(self):
        self.repo = fresh("repo")

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.repo, ignore_errors=True)


class Blockfetch(Node):
    """Without `start`, each command runs with a helper."""

    def __init__(self, options=""):
        super().__init__()
        self.cli = f"{BUILD}/blockfetch --network private --repo {self.repo} {options}"

    def start(self, options="", listen="/ip4/127.0.0.1/tcp/0"):
        self.spawn(f"{self.cli} daemon --listen {listen} --log-level warn {options}")
        status = json.loads(sh(f"{self.cli} status --wait --json"))
        self.address, self.gateway = status["addresses"][0], status.get("gateway")
        return self

    def status(self):
        return json.loads(sh(f"{self.cli} status --json"))

    def add(self, path, modern=False):
        return sh(f"{self.cli} put {path} {'--profile unixfs-v1-2025' if modern else ''}")

    def connect(self, address):
        sh(f"{self.cli} connect {address}")


class Kubo(Node):
    def __init__(self, settings=None):
        super().__init__()
        self.cli = f"env IPFS_TELEMETRY=off IPFS_PATH={self.repo} {os.environ['KUBO']}"
        sh(f"{self.cli} init --profile=test --empty-repo")
        for name, value in (settings or {}).items():
            sh(f"{self.cli} config --json {name} '{json.dumps(value)}'")

    def start(self):
        log = Path(self.repo, "log")
        with log.open("w") as output:
            self.spawn(f"{self.cli} daemon", stdout=output, stderr=output)
        wait_until(lambda: "Daemon is ready" in log.read_text())
        self.ready_at = time.monotonic()
        addresses = json.loads(sh(f"{self.cli} id"))["Addresses"]
        self.address = next(a for a in addresses if re.match(r"/ip4/127.*/(tcp/\d+|ws|quic-v1)/p2p", a))
        self.gateway = re.search(r"http://[\d.:]+", Path(self.repo, "gateway").read_text())[0]
        return self

    def add(self, path, modern=False):
        options = "--cid-version=1 --chunker=size-1048576 --max-file-links=1024" if modern else ""
        return sh(f"{self.cli} add -rQ {options} {path}")

    def connect(self, address):
        sh(f"{self.cli} swarm connect {address}")


class Helia(Process):
    """A seeder with its blocks in memory. `fetch` starts another node, which times itself once it
    is connected."""

    def __init__(self, path):
        script = BUILD.parent / "tests/interop/helia/bitswap_peer.mjs"
        sh(f"ln -sfn $HELIA_DIR/node_modules node_modules; cp {script} .")
        self.peer = f"{os.environ['HELIA_NODE']} {script.name}"
        self.spawn(f"{self.peer} serve {path}", stdout=subprocess.PIPE, text=True)
        self.cid, self.address = (self.process.stdout.readline().strip() for _ in range(2))

    def fetch(self, out):
        return Sample(float(sh(f"{self.peer} get {self.address} {self.cid} {out}")))


class Relay(Process):
    """`address` is the multiaddr or URL given, through a link of that delay and rate."""

    def __init__(self, address, round_trip_ms=0, rate=0):
        port = re.search(r"(?:/tcp/|:)(\d+)", address)
        self.spawn(f"{BUILD}/bench/relay {port[1]} {round_trip_ms} {rate}", stdout=subprocess.PIPE,
                   text=True)
        own_port = self.process.stdout.readline().strip()
        self.address = address[:port.start(1)] + own_port + address[port.end(1):]


@dataclasses.dataclass
class Sample:
    seconds: float
    cpu_seconds: float = 0
    peak_bytes: int = 0  # of the largest process
    serving_cpu_seconds: float = 0
    anonymous_bytes: int = 0  # the most that was seen in the command or its helper


def leave_page_cache():
    """Of the files' data, that is; directories and inodes stay."""
    for path in Path().rglob("*"):
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def measure(command, nodes=(), repeat=1):
    """Times a shell command. The first of `nodes` serves; memory counts for the last one's kind."""
    running = [node for node in nodes if node.process]
    os.sync()  # so that no earlier run's write-back lands in this one
    if is_cold:
        leave_page_cache()
    for node in running:
        node.forget_peak()
    before = [node.cpu_seconds() for node in running]
    script = f"for _ in {{1..{repeat}}}; do {command}; done"
    run = subprocess.run([BUILD / "bench/measure", "report", "bash", "-eo", "pipefail", "-c", script],
                         stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, timeout=3600)
    if run.returncode != 0:
        raise RuntimeError(f"{command}: {run.stderr[-2000:].decode(errors='replace')}")
    seconds, cpu, peak_kib, anonymous_kib = map(float, Path("report").read_text().split())
    used = [node.cpu_seconds() - earlier for node, earlier in zip(running, before)]
    measured = [node for node in running if isinstance(node, type(nodes[-1]))]
    peak = max([int(peak_kib) * KIB] + [node.memory() for node in measured])
    return Sample(seconds / repeat, (cpu + sum(used)) / repeat, peak, used[0] if used else 0,
                  int(anonymous_kib) * KIB)
