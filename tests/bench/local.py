"""Commands that need no peer. Kubo is timed with and without its daemon."""

from harness import GIB, MIB, Blockfetch, Kubo, check_same, measure, random_file, random_tree, remove, sh


def compare_command(report, job, commands, target, stored=None, check=lambda: None, runs=3, repeat=1):
    """`commands` are ours and Kubo's, with {cli} and {cid}. `stored` is put beforehand."""
    def contender(kind, command, daemon):
        def run():
            with kind() as node:
                cid = node.add(stored) if stored else ""
                if daemon:
                    node.start()
                sample = measure(command.format(cli=node.cli, cid=cid), [node], repeat)
            check()
            return sample
        return run

    ours, kubo = commands
    report.compare(job, {"daemon": contender(Blockfetch, ours, True), "no daemon": contender(Blockfetch, ours, False)},
                   {"its daemon": contender(Kubo, kubo, True), "offline": contender(Kubo, kubo, False)}, target, runs)


def compare_put(report, job, path, target, runs=3):
    with Kubo() as kubo:
        cid = sh(f"{kubo.cli} add -rQ --only-hash {path}")
    compare_command(report, f"`put` of {job}", (f"{{cli}} put {path} >cid", f"{{cli}} add -rQ {path} >cid"), target,
                    check=lambda: sh(f"grep -qx {cid} cid"), runs=runs)


def compare_upkeep(report, name, path):
    for job, ours, kubo in (("`fsck`", "fsck", "repo verify"),
                            ("`pin rm` and `gc`", "pin rm {cid}; {cli} gc", "pin rm {cid}; {cli} repo gc")):
        compare_command(report, f"{job} of {name}", ("{cli} " + ours, "{cli} " + kubo), 2, path)


def local_file(report, size, name):
    path = random_file(size)
    compare_put(report, name, path, 2)

    def compare(job, ours, kubo, check=lambda: None):
        compare_command(report, f"{job} of {name}", (ours, kubo), 2, path, check)

    compare("local `get`", "{cli} get {cid} -o out", "{cli} get --progress=false {cid} -o out",
            lambda: check_same(path, "out"))
    compare("local `cat`", "{cli} cat {cid} >out", "{cli} cat --progress=false {cid} >out",
            lambda: check_same(path, "out"))
    compare("`verify`", f"{{cli}} verify {{cid}} {path}", f"{{cli}} add -Q --only-hash {path}")
    with Kubo() as kubo:
        cid = kubo.add(path)
        sh(f"{kubo.cli} dag export --progress=false {cid} >car")
    compare("`car export`", "{cli} car export {cid} >out", "{cli} dag export --progress=false {cid} >out",
            lambda: check_same("car", "out"))
    compare_command(report, f"`car import` of {name}", ("{cli} car import car >cid", "{cli} dag import car >cid"), 2,
                    check=lambda: sh(f"grep -q {cid} cid"))
    compare_upkeep(report, name, path)
    remove(path, "car")


def put_77_mib(report):
    path = random_file(77 * MIB)
    compare_put(report, "77 MiB", path, 2)
    remove(path)


def put_with_options(report):
    path = random_file(256 * MIB)
    for option in ("--chunker=buzhash", "--chunker=rabin", "--trickle", "--hash=blake3"):
        compare_put(report, f"256 MiB with `{option}`", f"{option} {path}", 2)
    remove(path)


def local_1_gib(report):
    local_file(report, GIB, "1 GiB")
    put_with_options(report)


def put_20000_files(report):
    path = random_tree(20000)
    compare_put(report, "20,000 small files", path, 5)
    compare_upkeep(report, "20,000 small files", path)
    remove(path)


def small_command(report):
    path = random_file(1000)
    with Blockfetch() as ours, Blockfetch() as alone, Kubo() as kubo:
        cid = ours.add(path)
        assert alone.add(path) == kubo.add(path) == cid
        ours.start(), kubo.start()
        report.figure("Idle resident memory against Kubo's", ours.memory("VmRSS") / kubo.memory("VmRSS"), "x", at_most=0.25)

        def cat(node):
            return lambda: measure(f"{node.cli} cat {cid} >out", [node], repeat=20)

        report.compare("`cat` of 1 KB", {"daemon": cat(ours), "no daemon": cat(alone)}, {"its daemon": cat(kubo)}, 3)
    check_same(path, "out")


def other_small_commands(report):
    tree, path = random_tree(10), random_file(1000)
    with Blockfetch() as ours, Blockfetch() as alone, Kubo() as kubo:
        cid = ours.add(tree)
        assert alone.add(tree) == kubo.add(tree) == cid
        ours.start(), kubo.start()
        commands = {  # ours, Kubo's
            "id": ("id", "id"),
            "status": ("status", "repo stat"),
            "ls": (f"ls {cid}", f"ls {cid}"),
            "stat": (f"stat {cid}/f1", f"files stat /ipfs/{cid}/f1"),
            "resolve": (f"resolve {cid}/f1", f"resolve /ipfs/{cid}/f1"),
            "block get": (f"block get {cid}", f"block get {cid}"),
            "block put": (f"block put {path}", f"block put {path}"),
            "pin add": (f"pin add {cid}", f"pin add {cid}"),
            "pin ls": ("pin ls", "pin ls --type recursive"),
        }

        def way(node, command):
            return lambda: measure(f"{node.cli} {command}", [node], repeat=20)

        for name, (our_command, kubo_command) in commands.items():
            samples = report.alternate({"daemon": way(ours, our_command), "no daemon": way(alone, our_command),
                                        "Kubo": way(kubo, kubo_command)}, 3)
            for ours_way, target in (("daemon", 3), ("no daemon", None)):
                report.add_row(f"A small `{name}`, {ours_way}", samples[ours_way], "its daemon", samples["Kubo"], target)


def million_entries(report):
    count = 1000000
    wide = random_tree(count, 16, count)
    with Blockfetch() as seeder, Blockfetch() as node:
        samples = {"put": measure(f"{seeder.cli} put {wide} >cid")}
        remote = f"$(cat cid) --peer {seeder.start().address}"
        samples["ls"] = measure(f"{node.cli} ls {remote} | wc -l | grep -x {count}", [seeder])
        samples["get"] = measure(f"{node.cli} get {remote} -o out", [seeder])
    check_same(wide, "out")
    remove(wide)
    for command, sample in samples.items():
        report.figure(f"`{command}` of a directory of 1,000,000 entries ({sample.seconds:.3g} s, "
                      f"{sample.peak_bytes / MIB:.0f} MiB resident), anonymous memory",
                      sample.anonymous_bytes / MIB, " MiB", at_most=256)
