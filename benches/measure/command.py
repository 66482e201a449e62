"""Measures a release build of metergate ($METERGATE, else target/release/metergate), on loopback.

The main figure is CPU time a request, the gateway's plus its stores', because on a small machine the load
generator caps throughput. The gateway has one core and everything else another. Needs Linux and two idle cores.
The exit status is 1 if a bar is missed, and 2 if something could not be measured.
"""

import argparse
import os
import resource
import signal
import sys
from pathlib import Path

from . import chart, data, limits, peers, scale, webhooks, wide
from .gateway import BINARY
from .lab import CORES, Failure
from .load import Pace

GROUPS = {"peers": list(peers.WORKLOADS), "wide": list(wide.CASES), "scale": list(scale.TRIALS), "limits": limits.NAMES}
GROUPS["webhooks"] = webhooks.NAMES
GROUPS["data"] = data.NAMES


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="names:\n" + "\n".join(f"  {group}: {' '.join(names)}" for group, names in GROUPS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="a group or one of its members (default: all)")
    parser.add_argument("--rounds", type=positive, metavar="N", help="default: 5 for peers, 3 for wide and limits")
    parser.add_argument("--seconds", type=positive, default=2, metavar="S", help="of a round; default: 2")
    parser.add_argument("--counters", type=positive, default=10**6, metavar="N", help="in a flood; default: a million")
    parser.add_argument("--deliveries", type=positive, default=10_000, metavar="N", help="a minute; default: 10,000")
    parser.add_argument("--duration", type=positive, default=60, metavar="S", help="of webhooks; default: 60")
    parser.add_argument("--accounts", type=positive, default=100_000, metavar="N", help="for data; default: 100,000")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="draw the results of peers")
    options = parser.parse_args()
    asked = set(options.names or GROUPS)
    if unknown := asked.difference(GROUPS, *GROUPS.values()):
        parser.error(f"nothing is named {', '.join(sorted(unknown))}; --help lists the names")
    options.chosen = {group: [name for name in names if {group, name} & asked] for group, names in GROUPS.items()}
    if options.chart and not options.chosen["peers"]:
        parser.error("--chart draws the workloads of peers, and none is named")
    if options.chart and not options.chart.parent.is_dir():
        parser.error(f"there is no folder {options.chart.parent}")
    return options


def prepare() -> None:
    if not BINARY.is_file():
        raise Failure(f"there is no {BINARY}: run `cargo build --release`, or set METERGATE")
    if len(CORES) < 2:
        raise Failure("two cores are needed")
    # Inherited by all that is started, except what is given the gateway's core.
    os.sched_setaffinity(0, {CORES[1]})
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)


def main() -> int:
    options = read_options()
    passed = True
    try:
        prepare()
        if names := options.chosen["peers"]:
            contests = peers.run(names, Pace(options.rounds or 5, options.seconds))
            passed &= all(contest.ratio >= contest.workload.bar for contest in contests)
            if options.chart:
                options.chart.write_text(chart.draw(contests), encoding="utf-8")
        if names := options.chosen["wide"]:
            wide.run(names, Pace(options.rounds or 3, options.seconds))
        if names := options.chosen["scale"]:
            passed &= scale.run(names)
        if names := options.chosen["limits"]:
            passed &= limits.run(names, Pace(options.rounds or 3, options.seconds), options.counters)
        if options.chosen["webhooks"]:
            passed &= webhooks.run(options.deliveries, options.duration)
        if names := options.chosen["data"]:
            data.run(names, options.accounts)
    except Failure as failure:
        print(f"benches/run: {failure}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0 if passed else 1
