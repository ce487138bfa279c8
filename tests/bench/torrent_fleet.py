"""usage: torrent_fleet.py FILE COUNT RATE SUPER_SEEDING

The same fleet in libtorrent, at its best: every client is connected to all the others from the
start, and none is ever choked. Needs the Python for which python3-libtorrent is installed."""

import json
import os
import sys
import tempfile
import time

import libtorrent


def start_client(number, count, info, directory, rate, flags):
    ip = f"127.0.1.{number + 1}"
    session = libtorrent.session({
        "listen_interfaces": f"{ip}:0", "outgoing_interfaces": ip, "unchoke_slots_limit": -1,
        "connections_limit": 4 * count + 20, "enable_dht": False, "enable_lsd": False, "enable_upnp": False,
        "enable_natpmp": False, "enable_incoming_utp": False, "enable_outgoing_utp": False,
        "close_redundant_connections": False, "aio_threads": 1})
    torrent = session.add_torrent({"ti": info, "save_path": directory, "flags": flags})
    torrent.set_upload_limit(rate)
    return session, torrent, ip


def main():
    path, count, rate, super_seeding = os.path.abspath(sys.argv[1]), *map(int, sys.argv[2:])
    files = libtorrent.file_storage()
    libtorrent.add_files(files, path)
    description = libtorrent.create_torrent(files, 256 << 10, libtorrent.create_torrent.v1_only)
    libtorrent.set_piece_hashes(description, os.path.dirname(path))
    info = libtorrent.torrent_info(description.generate())
    seeding = libtorrent.torrent_flags.seed_mode | (libtorrent.torrent_flags.super_seeding if super_seeding else 0)

    with tempfile.TemporaryDirectory(dir=".") as outputs:
        clients = [start_client(0, count, info, os.path.dirname(path), rate, seeding)]
        clients += [start_client(i, count, info, f"{outputs}/{i}", rate, 0) for i in range(1, count + 1)]
        ready = (libtorrent.torrent_status.downloading, libtorrent.torrent_status.seeding)
        while not all(torrent.status().state in ready and session.listen_port() for session, torrent, _ in clients):
            time.sleep(0.02)
        started = time.monotonic()
        for i, (_, torrent, _) in enumerate(clients):
            for session, _, ip in clients[:i]:
                torrent.connect_peer((ip, session.listen_port()))
        while not all(torrent.status().is_seeding for _, torrent, _ in clients):
            if time.monotonic() - started > 300:
                sys.exit("libtorrent's fleet did not finish")
            time.sleep(0.05)
        print(json.dumps({"seconds": time.monotonic() - started,
                          "copies": clients[0][1].status().total_payload_upload / os.path.getsize(path)}))


main()
