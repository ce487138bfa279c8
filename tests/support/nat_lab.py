#!/usr/bin/env python3
"""A small internet of network namespaces, for the tests and the benchmark.

    nat_lab.py [--delay MS] [--ipv6] NAME=KIND...

Run it in network and mount namespaces of its own, which become the internet; it refuses any that
has a link. The Nth host is reached at 11.N.0.2, since libp2p takes no documentation range for
public, and `ip netns exec NAME` runs a command on it. Unless its kind is "public", that address is
its router's, NAME-router, and the host is 192.168.N.2.

With --ipv6 a public host is also 2a11:N::2, and any other 2a11:N:1::2, with no translation. Its
router lets in only replies, unless its kind is "open" or "open6".

With --delay, each packet takes that long to cross the internet. The script prints "ready", and then
stays to carry them.
"""
import argparse
import collections
import fcntl
import json
import os
import select
import struct
import subprocess
import sys
import time

TO_HOST = 'iifname "wan" meta l4proto {{ tcp, udp }} dnat ip to {host}'

# What each kind of router does with packets that leave, and with new ones from outside.
ROUTERS = {
    "home": ("masquerade", ""),  # keeps the port, and lets in only replies
    "symmetric": ("masquerade fully-random", ""),
    "open": ("masquerade", TO_HOST),  # a full cone
    "restricted": ("masquerade", "ip saddr @contacted " + TO_HOST),  # an address-restricted one
    "bare": ("masquerade", ""),  # as "home", but the router has no firewall for itself
    "open6": ("masquerade", ""),
}

# The router drops what is addressed to itself. Otherwise the peer's first packet would be tracked
# as a flow of its own, and take the port that the punch needs. The empty chains are for miniupnpd.
RULES = """table inet filter {{
    set contacted {{ type ipv4_addr; flags dynamic; }}
    chain miniupnpd {{ }}
    chain prerouting_miniupnpd {{ }}
    chain postrouting_miniupnpd {{ }}
    chain arriving {{ type nat hook prerouting priority dstnat; jump prerouting_miniupnpd; {arriving}
    }}
    chain leaving {{ type nat hook postrouting priority srcnat; oifname "wan" meta nfproto ipv4 {leaving}; }}
    chain own {{ type filter hook input priority filter; iifname "wan" meta nfproto ipv4 {own}; }}
    chain passing {{ type filter hook forward priority filter
        iifname "lan" add @contacted {{ ip daddr }}
        iifname "wan" meta nfproto ipv6 ct state new {ipv6}
    }}
}}
"""


def run(namespace, *command, text=None):
    inside = ["ip", "netns", "exec", namespace] if namespace else []
    subprocess.run([*inside, *command], input=text, text=True, check=True)


def configure(namespace, *lines, family="-4"):
    run(namespace, "ip", family, "-batch", "-", text="\n".join(lines) + "\n")


def forward(namespace):
    run(namespace, "sh", "-c", "cd /proc/sys/net/ipv4; echo 1 >ip_forward; "
        "for filter in conf/*/rp_filter; do echo 0 >$filter; done")


def plug(name, upstream, link, network):
    configure(upstream, f"link add {link} type veth peer name wan netns {name}",
              f"address add {network}.1/24 dev {link}", f"link set {link} up")
    configure(name, "link set lo up", f"address add {network}.2/24 dev wan", "link set wan up",
              f"route add default via {network}.1")


def add_host(number, name, kind):
    configure(None, f"netns add {name}")
    if kind == "public":
        plug(name, None, f"link{number}", f"11.{number}.0")
        return
    router = f"{name}-router"
    configure(None, f"netns add {router}")
    plug(router, None, f"link{number}", f"11.{number}.0")
    plug(name, router, "lan", f"192.168.{number}")
    forward(router)
    leaving, arriving = ROUTERS[kind]
    run(router, "nft", "-f", "-", text=RULES.format(
        leaving=leaving, arriving=arriving.format(host=f"192.168.{number}.2"),
        own="accept" if kind == "bare" else "drop", ipv6="accept" if "open" in kind else "drop"))


def plug_ipv6(name, upstream, link, network):
    """The link-local addresses are given too, as the kernel's own take a second to be usable."""
    for namespace, device, end in ((upstream, link, 1), (name, "wan", 2)):
        configure(namespace, f"address add {network}::{end}/64 dev {device} nodad",
                  f"address add fe80::{end}/64 dev {device} nodad", family="-6")
    configure(name, f"route add default via {network}::1", family="-6")
    run(upstream, "sh", "-c", "echo 1 >/proc/sys/net/ipv6/conf/all/forwarding")


def add_ipv6(number, name, kind):
    network, router = f"2a11:{number}", f"{name}-router"
    plug_ipv6(name if kind == "public" else router, None, f"link{number}", network)
    if kind != "public":
        plug_ipv6(name, router, "lan", f"{network}:1")
        configure(None, f"route add {network}:1::/64 via {network}::2", family="-6")


def divert(link_count, families):
    """Routes what the hosts send into a tunnel device, as not every kernel has netem."""
    set_interface, tun_without_header = 0x400454CA, 0x1001
    tunnel = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(tunnel, set_interface, struct.pack("16sH22x", b"slow", tun_without_header))
    rules = [f"rule add iif link{number + 1} table 7" for number in range(link_count)]
    for family in families:
        configure(None, "link set slow up txqueuelen 10000", "route add default dev slow table 7",
                  *rules, family=family)
    return tunnel


def carry(tunnel, delay_s):
    queue = collections.deque()
    while True:
        wait_s = max(queue[0][0] - time.monotonic(), 0) if queue else None
        if select.select([tunnel], [], [], wait_s)[0]:
            queue.append((time.monotonic() + delay_s, os.read(tunnel, 65536)))
        while queue and queue[0][0] <= time.monotonic():
            os.write(tunnel, queue.popleft()[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--delay", type=float, default=0, metavar="MS")
    parser.add_argument("--ipv6", action="store_true")
    parser.add_argument("hosts", nargs="+", metavar="NAME=KIND")
    options = parser.parse_args()
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    links = json.loads(subprocess.check_output(["ip", "-json", "link"]))
    if any("UP" in link["flags"] and link["ifname"] != "lo" for link in links):
        sys.exit("this network namespace has links already")
    run(None, "mount", "-t", "tmpfs", "names", "/run")  # keeps the namespaces' names to ourselves
    for number, host in enumerate(options.hosts):
        add_host(number + 1, *host.split("="))
        if options.ipv6:
            add_ipv6(number + 1, *host.split("="))
    families = ["-4", "-6"] if options.ipv6 else ["-4"]
    tunnel = divert(len(options.hosts), families) if options.delay else None
    forward(None)
    print("ready", flush=True)
    if tunnel is not None:
        carry(tunnel, options.delay / 1000)


if __name__ == "__main__":
    main()
