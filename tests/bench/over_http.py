"""Our gateway against Kubo's, and fetching from a gateway."""

import re
from pathlib import Path

from fetching import kubo_ways
from harness import GIB, MIB, Blockfetch, Kubo, Relay, check_same, measure, random_file, random_tree, remove, sh


def from_a_gateway(report):
    compare_with_bitswap(report, "77 MiB", random_file(77 * MIB), 3)
    compare_with_bitswap(report, "3,000 small files", random_tree(3000, per_directory=60), 2)


def compare_with_bitswap(report, job, path, goal):
    with Kubo() as kubo:
        cid = kubo.add(path)
        with Relay(kubo.start().gateway, 50) as gateway, Relay(kubo.address, 50) as bitswap:
            def ours():
                with Blockfetch() as node:
                    sample = measure(f"{node.cli} get {cid} --gateway {gateway.address} -o out", [kubo, node])
                check_same(path, "out")
                return sample

            report.compare(f"{job} from Kubo's gateway at 50 ms", {"no daemon": ours},
                           kubo_ways(kubo, bitswap.address, cid, path), goal, runs=3)
    remove(path)


def gateway_large(report):
    path = random_file(GIB)
    with Blockfetch() as ours, Kubo() as kubo:
        cid = ours.add(path)
        assert kubo.add(path) == cid
        ours.start("--http 127.0.0.1:0"), kubo.start()
        for job, query in (("Gateway, a 1 GiB file", ""), ("Gateway, its CAR", "?format=car")):
            ask = {node: f"curl -sSf '{node.gateway}/ipfs/{cid}{query}'" for node in (ours, kubo)}
            sh(f"{ask[ours]} | cmp - <({ask[kubo]})")
            report.compare(job, {"": lambda: measure(ask[ours], [ours])}, {"curl": lambda: measure(ask[kubo], [kubo])}, 2, runs=3)
    remove(path)


def gateway_small(report):
    path = random_tree(500)
    with Blockfetch() as ours, Kubo() as kubo:
        cid = ours.add(path)
        assert kubo.add(path) == cid
        ours.start("--http 127.0.0.1:0"), kubo.start()
        Path("paths.lua").write_text(f'request = function() return wrk.format(nil, "/ipfs/{cid}/f" .. math.random(0, 499)) end')

        def load(node):
            def contender():
                sh(f"curl -sSf {node.gateway}/ipfs/{cid}/f7 | cmp - {path}/f7")
                sample = measure(f"wrk -t1 -c64 -d3s -s paths.lua {node.gateway} >load", [node])
                result = Path("load").read_text()
                assert "Non-2xx" not in result and "Socket errors" not in result, result
                scale = 10000 / int(re.search(r"(\d+) requests in", result)[1])
                sample.seconds *= scale
                sample.cpu_seconds *= scale
                return sample
            return contender

        report.compare("Gateway, 10,000 small files over 64 connections", {"": load(ours)}, {"wrk": load(kubo)}, 4, runs=3)
    remove(path)
