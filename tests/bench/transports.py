"""Fetching over the transports other than TCP, against Kubo on the same one."""

from fetching import kubo_ways, our_fetch
from harness import MIB, Blockfetch, Kubo, random_file, remove

ADDRESSES = {"WebSocket": "/ip4/127.0.0.1/tcp/0/ws", "QUIC": "/ip4/127.0.0.1/udp/0/quic-v1"}


def fetch_over(report, name):
    path, options = random_file(256 * MIB), "--quic true"
    with Blockfetch(options) as ours, Kubo({"Addresses.Swarm": [ADDRESSES[name]]}) as kubo:
        cid = ours.add(path)
        assert kubo.add(path) == cid
        ours.start(listen=ADDRESSES[name]), kubo.start()
        report.compare(f"256 MiB over {name}",
                       {"no daemon": our_fetch(ours, ours.address, cid, path, False, options)},
                       kubo_ways(kubo, kubo.address, cid, path), 2, runs=3)
    remove(path)


def over_websocket(report):
    fetch_over(report, "WebSocket")


def over_quic(report):
    fetch_over(report, "QUIC")
