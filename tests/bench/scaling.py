"""What ten times the input costs."""

from fetching import our_fetch
from harness import KIB, MIB, Blockfetch, measure, random_file, random_tree, remove
from report import median, spread
from swarm import fetch_together


def fetch_of(report, path):
    with Blockfetch() as seeder:
        cid = seeder.add(path)
        samples = report.alternate({"": our_fetch(seeder, seeder.start().address, cid, path, False)}, 3)
    remove(path)
    return samples[""]


def put_blocks(report, count, size):
    def contender():
        with Blockfetch() as node:
            return measure(f"{node.cli} put {path} --raw-leaves --chunker size-{size}")

    path = random_file(size * count)
    samples = report.alternate({"": contender}, 3)
    remove(path)
    return samples[""]


def tenfold(report):
    jobs = {
        "`get` of 100 and 1,000 MiB": lambda n: fetch_of(report, random_file(n * 100 * MIB)),
        "`get` of 5,000 and 50,000 files": lambda n: fetch_of(report, random_tree(n * 5000)),
        "`get` of 5,000 and 50,000 entries in one directory":
            lambda n: fetch_of(report, random_tree(n * 5000, 16, n * 5000)),
        "`put` of 20,000 and 200,000 blocks of 64 bytes": lambda n: put_blocks(report, n * 20000, 64),
        "`put` of 20,000 and 200,000 blocks of 16 KiB": lambda n: put_blocks(report, n * 20000, 16 * KIB),
        "Serving 20 and 200 peers": lambda n: [fetch_together(n * 20)[0] for _ in range(min(report.runs, 3))],
    }
    for name, job in jobs.items():
        small, large = job(1), job(10)
        memory, anonymous = (" and ".join(f"{median(side, field) / MIB:.0f}" for side in (small, large))
                             for field in ("peak_bytes", "anonymous_bytes"))
        report.figure(f"{name} ({spread(small)} and {spread(large)} s, peak {memory} MiB, "
                      f"anonymous {anonymous} MiB), time",
                      median(large) / median(small), "x", at_most=11)
