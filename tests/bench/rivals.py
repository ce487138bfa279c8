"""The README's table: a job against each tool that people would pick for it. The fleet and the share
add their own rows."""

import json
from pathlib import Path

from fetching import kubo_fetch, our_fetch
from harness import GIB, Blockfetch, Kubo, Relay, Sample, check_same, measure, random_file, sh
from updating import RATE, ROUND_TRIP_MS, Rsync, headers_tar, make_versions, csv_with


def over_the_link(report, job):
    """`old` becomes `new`. Kubo's receiver holds the old version too."""
    def ours():
        with Blockfetch() as node:
            return timed(seeder, node, f"{node.cli} get {cid} --peer {{}} -o out --update --delete")

    def by_kubo():
        with Kubo() as node, Relay(kubo.address, ROUND_TRIP_MS, RATE) as relay:
            node.add("old")
            node.start().connect(relay.address)
            sample = measure(f"{node.cli} pin add {cid}; {node.cli} get --progress=false {cid} -o out", [kubo, node])
        check_same("new", "out")
        return sample

    def timed(server, node, command):
        sh("cp -r old out")
        with Relay(server.address, ROUND_TRIP_MS, RATE) as relay:
            sample = measure(command.format(relay.address), [server, node])
        check_same("new", "out")
        return sample

    with Blockfetch() as seeder, Kubo() as kubo, Rsync("new") as rsync:
        cid = seeder.add("new")
        assert kubo.add("new") == cid
        seeder.start(), kubo.start()
        report.add_rivals(job, report.alternate({
            "blockfetch": ours, "Kubo": by_kubo,
            "rsync -z": lambda: timed(rsync, Blockfetch(), "rsync -rlcz --delete-after {} out")}, 3))


def rivals_first_copy(report):
    make_versions(headers_tar)
    sh("rm -r old; mkdir old")
    over_the_link(report, "A tar of C headers, at 100 Mbit/s and 50 ms")


def rivals_update(report):
    make_versions(csv_with(300))
    over_the_link(report, "300 rows added to a CSV, on the same link")


def rivals_loopback(report):
    path = random_file(GIB)
    sh(f"mkdir served; ln {path} served")

    def by_rsync():
        sample = measure(f"rsync --fsync {rsync.address}{path} out")
        check_same(path, "out")
        return sample

    def by_libtorrent():
        script = Path(__file__).with_name("torrent_fleet.py")
        return Sample(json.loads(sh(f"/usr/bin/python3 {script} {path} 1 0 0"))["seconds"])

    with Blockfetch() as seeder, Kubo() as kubo, Rsync("served") as rsync:
        cid = seeder.add(path)
        assert kubo.add(path) == cid
        report.add_rivals("1 GiB on loopback", report.alternate({
            "blockfetch": our_fetch(seeder, seeder.start().address, cid, path, False),
            "Kubo": kubo_fetch(kubo, kubo.start().address, cid, path, True),
            "rsync": by_rsync, "libtorrent": by_libtorrent}, 3))
