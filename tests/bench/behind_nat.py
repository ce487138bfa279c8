"""The first byte from one home network to another, on an internet of namespaces that leads nowhere
else. Four public Kubos are its DHT and relays; nothing is forced on the two at home."""

import contextlib
import json
import subprocess
import time
from pathlib import Path

from harness import BUILD, KIB, Blockfetch, Kubo, Process, Sample, random_file, remove, sh, wait_until

PUBLICS = [f"public{number}" for number in range(1, 5)]


class Lab(Process):
    def __init__(self):
        hosts = " ".join(f"{name}=public" for name in PUBLICS)
        self.spawn(f"unshare --net --mount {BUILD.parent}/tests/support/nat_lab.py --delay 10 {hosts}"
                   " holder=home reader=home", stdout=subprocess.PIPE, text=True)
        if self.process.stdout.readline() != "ready\n":
            raise RuntimeError("the NAT lab needs root, nftables and /dev/net/tun")
        self.publics = []

    def place(self, node, host):
        node.cli = f"nsenter -t {self.process.pid} -n -m -w ip netns exec {host} {node.cli}"
        return node

    def kubo(self, host, settings=None):
        return self.place(Kubo({"Addresses.Swarm": ["/ip4/0.0.0.0/tcp/4001"], "Routing.Type": "dht",
                                **(settings or {})}), host)

    def join(self, kubo):
        """Kubo may dial a bootstrap peer before it listens, and then never punches."""
        kubo.start()
        if self.publics:
            kubo.connect(" ".join(self.publics))
        return kubo

    def blockfetch(self, host):
        node = Blockfetch(f"--mdns false --bootstrap {self.publics[0]}")
        node.cli = node.cli.replace("--network private", "--network public")
        return self.place(node, host)


def provide(kubo, cid):
    wait_until(lambda: "p2p-circuit" in sh(f"{kubo.cli} id"), 300)
    sh(f"{kubo.cli} routing provide {cid}")


def time_to_read(started, command, path):
    content = subprocess.run(command, shell=True, check=True, capture_output=True, timeout=300).stdout
    assert content == Path(path).read_bytes()
    remove(path)
    return Sample(time.monotonic() - started)


def first_byte_behind_nat(report):
    with contextlib.ExitStack() as stack:
        lab = stack.enter_context(Lab())
        for number, name in enumerate(PUBLICS):
            kubo = stack.enter_context(lab.kubo(name, {"Internal.Libp2pForceReachability": "public"}))
            peer_id = lab.join(kubo).address.split("/")[-1]
            lab.publics.append(f"/ip4/11.{number + 1}.0.2/tcp/4001/p2p/{peer_id}")

        def both_ours():
            with lab.blockfetch("holder") as holder, lab.blockfetch("reader") as reader:
                cid = holder.add(path := random_file(KIB))
                started = time.monotonic()
                holder.spawn(f"{holder.cli} daemon --log-level warn")
                wait_until(lambda: json.loads(sh(f"{holder.cli} status --wait --json"))["announced"])
                return time_to_read(started, f"{reader.cli} cat {cid}", path)

        def both_kubo():
            with lab.kubo("holder") as holder, lab.kubo("reader") as reader:
                cid = holder.add(path := random_file(KIB))
                started = time.monotonic()
                lab.join(holder)
                lab.join(reader)
                provide(holder, cid)
                return time_to_read(started, f"{reader.cli} cat {cid}", path)

        report.compare("First byte between two home routers, both ends from cold", {"": both_ours},
                       {"`cat`": both_kubo}, 3, 3)
