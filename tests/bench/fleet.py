"""Fleets: many nodes fetch the same 32 MiB at once, with every upload capped at 4 MiB/s."""

import contextlib
import json
import os
import re
import subprocess
import time
from pathlib import Path

from harness import BUILD, MIB, Blockfetch, Sample, check_same, random_file, remove, sh
from report import median

SIZE, RATE = 32 * MIB, 4 * MIB
BOUND_SECONDS = SIZE / RATE


def ours(path, count, copies):
    """Each is a `get` with no daemon, told only of the seeder, and timed to its exit."""
    with Blockfetch(f"--upload-rate {RATE}") as seeder, contextlib.ExitStack() as stack:
        cid = seeder.add(path)
        seeder.start()
        nodes = [stack.enter_context(Blockfetch(f"--upload-rate {RATE}")) for _ in range(count)]
        os.sync()
        started = time.monotonic()
        gets = [subprocess.Popen(f"{node.cli} get {cid} --swarm --peer {seeder.address} -o {node.repo}.out".split(),
                                 stdout=subprocess.DEVNULL) for node in nodes]
        assert all(get.wait() == 0 for get in gets)
        sample = Sample(time.monotonic() - started)
        copies.append(seeder.status()["served_bytes"] / SIZE)
        for node in nodes:
            check_same(path, f"{node.repo}.out")
    return sample


def torrents(path, count, super_seeding, copies):
    script = Path(__file__).with_name("torrent_fleet.py")
    result = json.loads(sh(f"/usr/bin/python3 {script} {path} {count} {RATE} {int(super_seeding)}"))
    copies.append(result["copies"])
    return Sample(result["seconds"])


def real_fleet(report, count):
    path = random_file(SIZE)
    copies = {name: [] for name in ("blockfetch", "libtorrent", "libtorrent, super-seeding")}
    samples = report.alternate({"blockfetch": lambda: ours(path, count, copies["blockfetch"])}, 3)
    samples |= report.alternate({
        "libtorrent": lambda: torrents(path, count, False, copies["libtorrent"]),
        "libtorrent, super-seeding": lambda: torrents(path, count, True, copies["libtorrent, super-seeding"]),
    }, 1)
    remove(path)
    report.add_rivals(f"32 MiB to {count} nodes, each uploading at 4 MiB/s", samples)
    for name, runs in samples.items():
        is_ours = name == "blockfetch"
        report.figure(f"A fleet of {count}, {name}: time over the bound", median(runs) / BOUND_SECONDS, "x",
                      at_most=1.3 if is_ours else None)
        report.figure("The same, copies that the seeder sent", sorted(copies[name])[len(runs) // 2], "",
                      at_most=1.15 if is_ours else None)


def fleet_of_16(report):
    real_fleet(report, 16)


def fleet_of_48(report):
    real_fleet(report, 48)


def simulated_fleets(report):
    for count in (100, 1000):
        # A missed target fails that test, but only after it has printed its figures.
        line = sh(f"(FLEET_NODES={count} {BUILD}/bench/simulation --filter 'fleet/a_large_*' 2>&1 || true) | grep ^large:")
        over_bound, _, chatter, _, connections, at_seeder, kib = map(float, re.findall(r"[\d.]+", line))
        report.figure(f"A simulated fleet of {count}: time over the bound", over_bound, "x", at_most=1.5)
        report.figure("The same, swarm messages as a share of the bytes", chatter, "%", at_most=2)
        report.figure("The same, most connections of a member", int(connections), "")
        report.figure("The same, connections of the seeder", int(at_seeder), "")
        report.figure("The same, memory of the simulation for each node", int(kib), " KiB")
