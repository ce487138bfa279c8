"""Content that stays in the user's files."""

from fetching import our_fetch
from harness import GIB, Blockfetch, Kubo, check_same, measure, random_file, remove, sh
from report import median


def repository_share(node, size):
    return 100 * int(sh(f"du -sB1 {node.repo}").split()[0]) / size


def nocopy_1_gib(report, size=GIB):
    path = random_file(size)
    with Kubo() as kubo:
        cid = sh(f"{kubo.cli} add -Q --only-hash --raw-leaves {path}")

    def contender(make, command, daemon):
        def run():
            with make() as node:
                if daemon:
                    node.start()
                sample = measure(f"{node.cli} {command} --nocopy --raw-leaves $PWD/{path} >cid", [node])
            sh(f"grep -qx {cid} cid")
            return sample
        return run

    def filestore():
        node = Kubo({"Experimental.FilestoreEnabled": True})
        node.cli += f" --repo-dir {sh('pwd')}/{node.repo}"
        return node

    report.compare("`put --nocopy` of 1 GiB",
                   {"daemon": contender(Blockfetch, "put", True), "no daemon": contender(Blockfetch, "put", False)},
                   {"its daemon": contender(filestore, "add -Q", True), "offline": contender(filestore, "add -Q", False)},
                   2, runs=3)
    remove(path)


def serve_references(report, size=GIB):
    path = random_file(size)
    with Blockfetch() as referring, Blockfetch() as copying, Blockfetch() as receiver:
        cid = sh(f"{referring.cli} put --nocopy {path}")
        assert copying.add(path) == cid
        report.figure("The repository after `put --nocopy` of 1 GiB, against the content",
                      repository_share(referring, size), "%", at_most=1)
        samples = report.alternate({node: our_fetch(node, node.start().address, cid, path, False)
                                    for node in (referring, copying)}, 3)
        sh(f"{receiver.cli} get {cid} --peer {referring.address} -o out")
        report.figure("The same after `get`", repository_share(receiver, size), "%", at_most=1)
    check_same(path, "out")
    report.figure("Serving 1 GiB from references, speed against segments",
                  median(samples[copying]) / median(samples[referring]), "x", at_least=0.5)
    remove(path)
