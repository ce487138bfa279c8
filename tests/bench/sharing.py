"""From the sender's command to the receiver's last byte, beside croc with a relay of its own. All
of it runs in a network namespace that has only loopback, so croc reaches no other relay."""

import functools
import os
import subprocess
import time
from pathlib import Path

from harness import (GIB, Blockfetch, Process, Sample, check_same, fresh, random_file, random_tree,
                     sh, wait_until)
from report import median


class Sealed(Process):
    def __init__(self):
        self.spawn("unshare --net sh -c 'ip link set lo up && echo ready && exec sleep infinity'",
                   stdout=subprocess.PIPE, text=True)
        if self.process.stdout.readline() != "ready\n":
            raise RuntimeError("a network namespace needs root and iproute2")
        self.enter = f"nsenter -t {self.process.pid} -n"


def send_with_ours(sealed, path):
    with Blockfetch() as sender, Blockfetch() as receiver:
        out = fresh("out")
        os.sync()
        started = time.monotonic()
        sender.spawn(f"{sealed.enter} {sender.cli} share {path} --once", stdout=subprocess.PIPE,
                     stderr=subprocess.DEVNULL, text=True)
        ticket = sender.process.stdout.readline().strip()
        sh(f"{sealed.enter} {receiver.cli} get {ticket} -o {out}")
        sample = Sample(time.monotonic() - started)
        assert sender.process.wait(60) == 0
    check_same(path, out)
    return sample


def send_with_croc(croc, path, way):
    out, log = fresh("out"), Path(fresh("log"))
    os.mkdir(out)
    croc = f"env CROC_SECRET={os.urandom(8).hex()} {croc} --relay 127.0.0.1:9009 --ignore-stdin"
    with Process() as sender, log.open("w") as output:
        os.sync()
        started = time.monotonic()
        sender.spawn(f"{croc} {way} --no-local {path}", stdout=output, stderr=output)
        wait_until(lambda: "Code is" in log.read_text())
        sh(f"{croc} --yes --out {out} >/dev/null 2>&1")
        sample = Sample(time.monotonic() - started)
    check_same(path, f"{out}/{path}")
    return sample


def compare(report, what, path, ways):
    if not os.environ.get("CROC"):
        raise RuntimeError("this job needs croc: set CROC, or have micromamba or conda")
    with Sealed() as sealed, Process() as relay:
        croc = f"{sealed.enter} env HOME={os.getcwd()} XDG_CONFIG_HOME= {os.environ['CROC']}"
        relay.spawn(f"{croc} relay --host 127.0.0.1", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        wait_until(lambda: ":9009 " in sh(f"{sealed.enter} ss -ltn"))
        samples = report.alternate({
            "blockfetch": lambda: send_with_ours(sealed, path),
            **{f"croc {way}": functools.partial(send_with_croc, croc, path, way) for way in ways}}, 3)
    report.add_rivals(f"`share` of {what}, from the first command", samples)
    ours = median(samples.pop("blockfetch"))
    report.figure(f"`share` of {what}, times as fast as croc's best", min(map(median, samples.values())) / ours, "x",
                  at_least=5)


def share_1_gib(report, size=GIB):
    compare(report, "1 GiB", random_file(size), ["send", "--no-compress send"])


def share_20000_files(report, count=20000):
    """With its default of several connections, croc 10.4.4 crashes on many small files."""
    compare(report, "20,000 files", random_tree(count), ["send --no-multi", "send --zip"])
