"""Fetching from one seeder."""

import contextlib
import os
import shutil
import sys

from harness import (BUILD, GIB, KIB, MIB, Blockfetch, Helia, Kubo, Relay, Sample, check_same, measure,
                     random_file, random_tree, remove, sh)
from report import median, spread


def our_fetch(seeder, address, cid, path, daemon, options=""):
    def contender():
        with Blockfetch(options) as node:
            if daemon:
                node.start().connect(address)
            peer = "" if daemon else f"--peer {address}"
            sample = measure(f"{node.cli} get {cid} {peer} -o out", [seeder, node])
        check_same(path, "out")
        return sample
    return contender


def our_ways(seeder, address, cid, path):
    return {"daemon": our_fetch(seeder, address, cid, path, True),
            "no daemon": our_fetch(seeder, address, cid, path, False)}


def kubo_fetch(seeder, address, cid, path, pin_first):
    def contender():
        with Kubo() as node:
            node.start().connect(address)
            pin = f"{node.cli} pin add {cid}; " if pin_first else ""
            sample = measure(f"{pin}{node.cli} get --progress=false {cid} -o out", [seeder, node])
        check_same(path, "out")
        return sample
    return contender


def kubo_ways(seeder, address, cid, path):
    ways = {"pin add, get": kubo_fetch(seeder, address, cid, path, True)}
    if os.path.isfile(path):  # of a tree, `ipfs get` fetches about 50 files a second
        ways["get"] = kubo_fetch(seeder, address, cid, path, False)
    return ways


def floor(path):
    def contender():
        os.mkdir("floor")
        os.sync()
        seconds = float(sh(f"{BUILD}/bench/floor {path} floor"))
        remove("floor")
        return Sample(seconds)
    return contender


def helia_fetch(seeder, path):
    def contender():
        os.sync()
        sample = seeder.fetch("out")
        check_same(path, "out")
        return sample
    return contender


def fetch_job(report, job, path, targets, modern=False, round_trip_ms=0, runs=None, extras=()):
    """`targets` are between our nodes and from Kubo. `extras` names further comparisons."""
    with contextlib.ExitStack() as stack:
        ours, kubo = (stack.enter_context(kind()) for kind in (Blockfetch, Kubo))
        cid = ours.add(path, modern)
        assert kubo.add(path, modern) == cid
        our_address, kubo_address = (
            stack.enter_context(Relay(node.start().address, round_trip_ms)).address
            if round_trip_ms else node.start().address for node in (ours, kubo))

        groups = {"between our nodes": our_ways(ours, our_address, cid, path),
                  "from Kubo": our_ways(kubo, kubo_address, cid, path),
                  "Kubo": kubo_ways(kubo, kubo_address, cid, path)}
        if "noise" in extras:
            groups["between our nodes"]["no daemon, Noise"] = our_fetch(
                ours, our_address, cid, path, False, "--security noise")
        if "serving" in extras:
            groups["Kubo from us"] = kubo_ways(ours, our_address, cid, path)
        if "floor" in extras and (BUILD / "bench/floor").exists():
            groups["floor"] = {"": floor(path)}
        if "helia" in extras and os.environ.get("HELIA_NODE"):
            groups["Helia"] = {"": helia_fetch(stack.enter_context(Helia(path)), path)}
        samples = report.alternate({(group, way): contender for group, ways in groups.items()
                                    for way, contender in ways.items()}, runs)
    remove(path)

    best = min(groups["Kubo"], key=lambda way: median(samples["Kubo", way]))
    for group, target in zip(("between our nodes", "from Kubo"), targets):
        for way in groups[group]:
            report.add_row(f"{job} {group}, {way}", samples[group, way], best, samples["Kubo", best],
                           target, samples.get(("Helia", "")), samples.get(("floor", "")))
    for way in groups.get("Kubo from us", ()):
        from_us, from_kubo = samples["Kubo from us", way], samples["Kubo", way]
        report.add_row(f"{job}, Kubo fetching from us ({way})", from_us, way, from_kubo, 1)
        cpu = [median(side, "serving_cpu_seconds") for side in (from_us, from_kubo)]
        report.figure(f"{job}, our serving CPU against Kubo's ({way})", cpu[0] / cpu[1], "x", at_most=0.33)
    if "floor" in groups:
        # Without a daemon the command also waits for the last sync, as the floor does.
        ratio = median(samples["between our nodes", "no daemon"]) / median(samples["floor", ""])
        report.figure(f"{job} between our nodes, time against the floor", ratio, "x",
                      at_most=1.2 if "GiB" in job else None)


def fetch_77_mib(report):
    fetch_job(report, "77 MiB", random_file(77 * MIB), (5, 3), extras=("noise", "serving", "floor", "helia"))


def fetch_1_gib(report):
    fetch_job(report, "1 GiB", random_file(GIB), (4, 2), runs=3, extras=("noise", "serving", "floor"))
    fetch_job(report, "1 GiB in 1 MiB raw leaves", random_file(GIB), (4, 2), modern=True, runs=3,
              extras=("floor", "helia"))


def pin_1_gib(report):
    path = random_file(GIB)

    def contender(kind, seeder, daemon=True):
        def run():
            with kind() as node:
                if daemon:
                    node.start().connect(seeder.address)
                peer = "" if daemon else f"--peer {seeder.address}"
                sample = measure(f"{node.cli} pin add {cid} {peer}", [seeder, node])
                sh(f"{node.cli} --offline cat {cid} 2>/dev/null | cmp - {path}")
            return sample
        return run

    with Blockfetch() as ours, Kubo() as kubo:
        cid = ours.add(path)
        assert kubo.add(path) == cid
        report.compare("`pin add` of 1 GiB between our nodes",
                       {"daemon": contender(Blockfetch, ours.start()), "no daemon": contender(Blockfetch, ours, False)},
                       {"pin add": contender(Kubo, kubo.start())}, None, runs=3)
    remove(path)


def fetch_1000_files(report):
    fetch_job(report, "1,000 small files", random_tree(1000), (5, 2), extras=("helia",))


def fetch_50000_files(report):
    fetch_job(report, "50,000 small files", random_tree(50000), (8, 2), runs=1)


def fetch_long_link(report):
    fetch_job(report, "77 MiB at 50 ms", random_file(77 * MIB), (5, 2), round_trip_ms=50, runs=3)


def remote_read(report, job, path, our_command, kubo_command, expected, runs=3):
    def contender(kind, seeder, command):
        def run():
            with kind() as node:
                node.start().connect(seeder.address)
                sample = measure(f"{node.cli} {command} {cid} >answer", [seeder, node])
            expected("answer")
            return sample
        return run

    with Blockfetch() as ours, Kubo() as kubo:
        cid = ours.add(path)
        assert kubo.add(path) == cid
        report.compare(job, {"": contender(Blockfetch, ours.start(), our_command)},
                       {kubo_command.split()[0]: contender(Kubo, kubo.start(), kubo_command)}, 2, runs)
    remove(path)


def remote_listing(report):
    count = 100000
    remote_read(report, "`ls` of a remote 100,000-entry directory", random_tree(count, 16, count), "ls",
                "ls --stream --resolve-type=false --size=false",
                lambda answer: sh(f"test $(wc -l <{answer}) = {count}"), runs=1)


def remote_range(report, path):
    size = os.path.getsize(path)
    offset = size * 2 // 3
    command = f"cat --offset {offset} --length {KIB}"
    remote_read(report, f"1 KiB of a remote {size // GIB} GiB file", path, command, command,
                lambda answer: sh(f"cmp -n {KIB} {answer} {path} 0 {offset}"))


def fetch_10_gib(report):
    """Too large to keep beside Kubo's copies, so it is set against the floor alone."""
    if shutil.disk_usage(".").free < 45 * GIB:
        print("  less than 45 GiB is free, so only a range of 1 GiB is timed", file=sys.stderr)
        return remote_range(report, random_file(GIB))
    path = random_file(10 * GIB)
    for modern in (False, True):
        with Blockfetch() as seeder:
            cid = seeder.add(path, modern)
            contenders = {"ours": our_fetch(seeder, seeder.start().address, cid, path, False)}
            if (BUILD / "bench/floor").exists():
                contenders["floor"] = floor(path)
            samples = report.alternate(contenders, 3)
        job = f"10 GiB{' in 1 MiB raw leaves' if modern else ''} between our nodes"
        report.figure(f"{job}, peak memory", median(samples["ours"], "peak_bytes") / MIB, " MiB", at_most=50)
        if "floor" in samples:
            report.figure(f"{job} ({spread(samples['ours'])} s), time against the floor ({spread(samples['floor'])} s)",
                          median(samples["ours"]) / median(samples["floor"]), "x", at_most=1.25)
    return remote_range(report, path)
