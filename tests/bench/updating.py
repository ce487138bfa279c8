"""Bytes and time for updates and first copies, beside rsync, at 100 Mbit/s and 50 ms."""

import contextlib
import os
import random
import re
import shutil
import socket
import sqlite3
import statistics
from pathlib import Path

from fetching import kubo_fetch
from harness import (BUILD, GIB, KIB, MIB, Blockfetch, Kubo, Process, Relay, check_same, measure, random_file, sh,
                     wait_until)
from report import median

ROUND_TRIP_MS, RATE = 50, 100 * 1000 * 1000 // 8


def edit_lines(path, edits, draw):
    lines = path.read_bytes().splitlines(keepends=True)
    for _ in range(edits if lines else 0):
        at = draw.randrange(len(lines))
        words = b"".join(draw.choices(lines, k=4)).split()
        lines[at:at + draw.randrange(3)] = [b" ".join(draw.sample(words, len(words))) + b"\n"]
    path.write_bytes(b"".join(lines))


def headers(draw):
    sh("mkdir old/tree; cp -rL /usr/include/{linux,c++,openssl} old/tree; cp -r old/tree new")
    files = sorted(path for path in Path("new").rglob("*") if path.is_file())
    for path in draw.sample(files, len(files) // 8):
        edit_lines(path, draw.randint(1, 8), draw)


def headers_tar(draw):
    headers(draw)
    sh("for v in old new; do tar -cf $v/tar --sort=name --mtime=@0 -C $v tree; rm -r $v/tree; done")


def own_sources(_):
    for version, commit in (("old", "HEAD~10"), ("new", "HEAD")):
        sh(f"git -C {BUILD.parent} archive {commit} | tar -xC {version}")


def binary(_):
    """Two of GCC's programs, which share most of their code at other addresses."""
    sh("cp $(gcc -print-prog-name=lto1) old/program; cp $(gcc -print-prog-name=cc1) new/program")


def rows(draw, count):
    names = ["".join(draw.choices("abcdefghijklmnopqrstuvwxyz", k=8)) for _ in range(500)]
    return [(draw.getrandbits(40), draw.choice(names), draw.choice(names), round(draw.random() * 1e4, 2),
             f"2024-{draw.randint(1, 12):02}-{draw.randint(1, 28):02}") for _ in range(count)]


def database(draw):
    for version, count in (("old", 400000), ("new", 500)):
        with contextlib.closing(sqlite3.connect(f"{version}/db")) as db, db:
            db.execute("create table if not exists t(id, a, b, amount, day)")
            db.execute("create index if not exists by_id on t(id)")
            db.executemany("insert into t values (?, ?, ?, ?, ?)", rows(draw, count))
        if version == "old":
            shutil.copy("old/db", "new/db")


def csv_with(insertions):
    def make(draw):
        lines = [",".join(map(str, row)) + "\n" for row in rows(draw, 700000 + insertions)]
        added = [lines.pop() for _ in range(insertions)]
        Path("old/csv").write_text("".join(lines))
        for line in added:
            lines.insert(draw.randrange(len(lines)), line)
        Path("new/csv").write_text("".join(lines))
    return make


def insertion(draw):
    data = draw.randbytes(64 * MIB)
    Path("old/random").write_bytes(data)
    Path("new/random").write_bytes(b"12345" + data)


def moved_folder(draw):
    sh("mkdir old/here; cp -rL /usr/include/linux old/here")
    for number in range(8):
        Path(f"old/here/shard{number}").write_bytes(draw.randbytes(2 * MIB))
    sh("cp -r old/here new/there")


def unrelated(draw):
    for version in ("old", "new"):
        Path(f"{version}/random").write_bytes(draw.randbytes(32 * MIB))


UPDATES = {"C headers, an eighth of them edited": headers, "Their tar": headers_tar,
           "Our sources, 10 commits on": own_sources, "GCC's cc1 from its lto1": binary,
           "SQLite, 500 rows added": database, "CSV, 10 rows inserted": csv_with(10),
           "CSV, 300 rows inserted": csv_with(300), "Random, 5 bytes inserted": insertion,
           "A moved folder": moved_folder, "Unrelated random data": unrelated}
FIRST_COPIES = {"C headers": headers, "Their tar": headers_tar, "GCC's cc1": binary, "CSV": csv_with(0)}


class Rsync(Process):
    def __init__(self, path):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        Path("rsyncd.conf").write_text(f"use chroot = no\nreverse lookup = no\n[data]\npath = {os.path.abspath(path)}\n" +
                                       ("uid = 0\ngid = 0\n" if os.getuid() == 0 else ""))
        self.spawn(f"rsync --daemon --no-detach --config rsyncd.conf --address 127.0.0.1 --port {port} "
                   "--log-file rsyncd.log")
        self.address = f"rsync://127.0.0.1:{port}/data/"

        def listens():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0
        wait_until(listens)


def transfer(address, command):
    """Brings a copy of `old` up to `new`. Gives the seconds, and all bytes in both directions."""
    def read_bytes():
        return int(re.search(r"rchar: (\d+)", Path(f"/proc/{relay.process.pid}/io").read_text())[1])
    sh("cp -r old out")
    with Relay(address, ROUND_TRIP_MS, RATE) as relay:
        before = read_bytes()
        seconds = measure(command.format(relay.address)).seconds
        moved = read_bytes() - before
    check_same("new", "out")
    return seconds, moved


def compare(report, name, beside_kubo=None):
    """Returns our bytes as a multiple of rsync's."""
    size = sum(path.stat().st_size for path in Path("new").rglob("*") if path.is_file())
    with Blockfetch() as seeder, Blockfetch() as node, Rsync("new") as rsync:
        cid = seeder.add("new --hidden")
        seconds, ours = transfer(seeder.start().address,
                                 f"{node.cli} get {cid} --peer {{}} -o out --update --delete --hidden")
        their_seconds, theirs = transfer(rsync.address, "rsync -rlczy --delete-after {} out")
    name = f"{name} ({size / MIB:.0f} MiB)"
    report.figure(f"{name}: bytes, against rsync's {theirs / KIB:.0f} KiB", round(ours / KIB), " KiB",
                  at_most=round((1.25 * theirs + size / 200) / KIB))
    report.figure(f"{name}: time, against rsync's", seconds, " s", at_most=round(their_seconds, 2))
    if beside_kubo and os.environ.get("KUBO"):
        with Kubo() as kubo:
            cid = kubo.add("new")
            with Relay(kubo.start().address, ROUND_TRIP_MS, RATE) as relay:
                kubo_seconds = kubo_fetch(kubo, relay.address, cid, "new", True)().seconds
        report.figure(f"{name}: times as fast as Kubo", kubo_seconds / seconds, "x", at_least=beside_kubo)
    return ours / theirs


def make_versions(make):
    sh("rm -rf old new; mkdir old new")
    make(random.Random(1))


def updates(report):
    ratios = []
    for name, make in UPDATES.items():
        make_versions(make)
        ratios.append(compare(report, name, 10 if name.startswith("CSV") else None))
    report.figure("Bytes of updates as a multiple of rsync's, geometric mean",
                  statistics.geometric_mean(ratios), "x", at_most=0.5)


def first_copies(report):
    for name, make in FIRST_COPIES.items():
        make_versions(make)
        sh("rm -r old; mkdir old")
        compare(report, f"First copy of {name}", 3 if make is headers_tar else None)


def useless_old_data(report):
    """On loopback, where the work of looking shows most."""
    path, old = random_file(GIB), random_file(GIB)
    with Blockfetch() as seeder:
        cid = seeder.add(path)
        seeder.start()

        def way(options):
            def contender():
                if "--update" in options:
                    os.link(old, "out")  # so that no run pays for deleting it
                with Blockfetch() as node:
                    sample = measure(f"{node.cli} get {cid} --peer {seeder.address} -o out {options}", [seeder, node])
                check_same(path, "out")
                return sample
            return contender
        samples = report.alternate({"": way(""), "--seed": way(f"--seed {old}"), "--update": way("--update")})
    for option in ("--seed", "--update"):
        report.figure(f"1 GiB with unrelated old data under {option}, time against none",
                      median(samples[option]) / median(samples[""]), "x", at_most=1.03)


def much_old_data(report):
    """The old files are links to one, so the disk is left out. Each leaf has an edit, and there are
    enough of them for all the old data to be indexed."""
    path = random_file(GIB)
    with open(path, "rb") as old, open("new", "wb") as new:
        for _ in range(1024):
            new.write(old.read(200 * KIB) + b"edit")
    cpu = {}
    with Blockfetch() as seeder:
        cid = seeder.add("new")
        seeder.start()
        for gib in (5, 20):
            sh(f"mkdir -p old; for i in {{1..{gib}}}; do ln -f {path} old/$i; done")
            with Blockfetch() as node:
                sample = measure(f"{node.start().cli} get {cid} --peer {seeder.address} -o out --seed old", [node])
            check_same("new", "out")
            cpu[gib] = sample.cpu_seconds
            report.figure(f"{gib} GiB of old data: peak memory", sample.peak_bytes / MIB, " MiB", at_most=100)
            report.figure(f"{gib} GiB of old data: time", sample.seconds, " s")
    report.figure("Four times the old data: CPU", cpu[20] / cpu[5], "x", at_most=4.4)
