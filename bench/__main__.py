"""Measure paw beside the installed peers, and hold it against its speed targets.

Each product runs in a scratch home against a scripted model, in a network namespace that has only
loopback. Every reply is checked. Wall times are noisy: compare within one run only.

Peers live in bench/peers/NAME, or under $BENCH_PEERS. Raw results and daemon logs go to
bench/results. The exit status is 1 if a product did not start; a missed target does not change it.
"""

import argparse
import asyncio
import importlib
import json
import math
import os
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path

from bench import namespace
from bench.faults.scenarios import SCENARIOS
from bench.install import PINS, InstallError, executable, install
from bench.measures import LONG, MEASURES, TAKEN_BY
from bench.model import Json
from bench.products import PRODUCTS
from bench.report import report
from bench.rig import Step
from bench.runner import Record, Settings, run
from bench.targets import TARGETS

RESULTS = Path(__file__).parent / "results"
IN_PROCESS = {  # modules of this package that import paw, and start no daemon
    "kernel": "Ref.send and Ref.ask against a bare trio memory channel.",
    "verdict": "One verdict of the policy engine, with 1,000 rules.",
    "driver": "An MCP call through paw's driver, against the bare SDK.",
    "floor": "One command's CPU: bare bash, bare bubblewrap, and the whole warden.",
}


def results_folder() -> Path:
    return RESULTS / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"


def prepare(args: argparse.Namespace, products: list[str]) -> Settings:
    """Check that the products are there, and move into the namespace."""
    for name in products:
        if not executable(name).exists():
            hint = f" Try `python -m bench install {name}`." if name in PINS else ""
            raise SystemExit(f"{name} is not installed: there is no {executable(name)}.{hint}")
    namespace.enter()
    namespace.raise_descriptor_limit()
    # Daemons have sessions of their own, so they must be stopped on the way out.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    return Settings(args.limits, args.budget, args.timeout, dict(args.env), args.keep_home)


def measures_for(product: str, args: argparse.Namespace) -> dict[str, Step]:
    names = args.only or [name for name in MEASURES if args.all or name not in LONG]
    insisted = args.only and args.products
    return {
        name: MEASURES[name]
        for name in names
        if name in MEASURES and (insisted or product in TAKEN_BY.get(name, PRODUCTS))
        if "-" not in product or name in ("short", "stream")  # the rest know one protocol
    }


def run_in_process(name: str, limits: str, path: Path) -> Json:
    record = Record("paw", limits, path)
    try:
        record.add(name, importlib.import_module(f"bench.{name}").measure())
    except Exception as error:  # the other results are still wanted
        record.fail(name, error)
    return record.data


def compare_command(args: argparse.Namespace) -> bool:
    found = [name for name in PRODUCTS if "-" not in name and executable(name).exists()]
    products = list(dict.fromkeys(args.products or found))
    settings, folder, results = prepare(args, products), results_folder(), list[Json]()
    for repeat in range(1, args.repeat + 1):
        for name in products:
            if steps := measures_for(name, args):
                path = folder / f"{repeat}-{name}.json"
                results.append(asyncio.run(run(name, steps, settings, path)))
        for name in IN_PROCESS:
            if name in (args.only or IN_PROCESS) and "paw" in products:
                results.append(run_in_process(name, args.limits, folder / f"{repeat}-{name}.json"))
    if not results:
        raise SystemExit("None of these measures applies to these products.")
    print(report(results, [t for t in TARGETS if not args.only or t.measure in args.only]))
    print(f"\nRaw results: {folder}", file=sys.stderr)
    return not any("start" in result["failed"] for result in results)


def kernel_command(_: argparse.Namespace) -> bool:
    result = run_in_process("kernel", "raised", results_folder() / "1-kernel.json")
    print(report([result], [target for target in TARGETS if target.measure == "kernel"]))
    return not result["failed"]


def faults_command(args: argparse.Namespace) -> bool:
    def labelled(name: str) -> Step:
        async def step(rig):
            return {name: await SCENARIOS[name](rig)}

        return step

    settings = prepare(args, [args.product])
    steps = {name: labelled(name) for name in args.only or SCENARIOS}
    path = results_folder() / f"faults-{args.product}.json"
    result = asyncio.run(run(args.product, steps, settings, path))
    failed = {name: f"failed: {why}" for name, why in result["failed"].items()}
    seen = result["figures"] | dict.fromkeys(result["skipped"], "skipped") | failed
    print(json.dumps(seen, indent=1))
    print(f"\nRaw results: {path}", file=sys.stderr)
    return "start" not in failed


def install_command(args: argparse.Namespace) -> bool:
    complete = True
    for name in args.names:
        try:
            install(name)
        except InstallError as error:
            print(f"Could not install {name}: {error}.", file=sys.stderr)
            complete = False
    return complete


def report_command(args: argparse.Namespace) -> bool:
    files = [f for p in args.paths for f in (sorted(p.glob("*.json")) if p.is_dir() else [p])]
    results = []
    for file in files:
        try:
            results.append(json.loads(file.read_text()))
        except (OSError, ValueError) as error:
            raise SystemExit(f"Cannot read {file}: {error}") from None
    if not results or any(file.name.startswith("faults-") for file in files):
        raise SystemExit("Name the results of measures; the fault drill has no table.")
    print(report(sorted(results, key=lambda result: list(PRODUCTS).index(result["product"]))))
    return True


def positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 < (value := kind(text)) < math.inf:
            raise argparse.ArgumentTypeError("must be above zero")
        return value

    return number


def variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError("must be NAME=VALUE")
    return name, value


def listing(steps: dict[str, Step]) -> str:
    lines = []
    for name, step in steps.items():
        lines.append(f"  {name:13}{(step.__doc__ or '').partition(chr(10))[0]}")
        if name in TAKEN_BY:
            long = "; long, so only with --all or --only" if name in LONG else ""
            lines.append(f"{'':15}({' and '.join(TAKEN_BY[name])}{long})")
    return "\n".join(lines)


def add_rig_options(parser: argparse.ArgumentParser) -> None:
    add, seconds = parser.add_argument, {"type": positive(float), "metavar": "SECONDS"}
    add("--budget", **seconds, default=8, help="per batch of turns (default 8)")
    add("--timeout", **seconds, default=120, help="per turn (default 120)")
    add(
        "--limits",
        choices=("raised", "default"),
        default="raised",
        help="the peers' rate limits (default raised); paw always runs on its defaults",
    )
    add(
        "--env",
        type=variable,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="add to each product's environment",
    )
    add("--keep-home", action="store_true", help="keep each product's home with the results")


def build_parser() -> argparse.ArgumentParser:
    raw = argparse.RawDescriptionHelpFormatter
    in_process = "".join(f"  {name:13}{text}\n" for name, text in IN_PROCESS.items())
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description=__doc__,
        epilog=f"measures:\n{listing(MEASURES)}\n{in_process}\n"
        "To run a measure on a product not listed with it, give both --only and --products.",
        formatter_class=raw,
    )
    parser.set_defaults(command=compare_command)
    add, which = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    which(
        "--only",
        nargs="+",
        choices=[*MEASURES, *IN_PROCESS],
        metavar="MEASURE",
        help="these measures, in this order",
    )
    which("--all", action="store_true", help="the long measures too")
    add(
        "--products",
        nargs="+",
        choices=PRODUCTS,
        metavar="NAME",
        help=f"of {', '.join(PRODUCTS)} (default: paw and the installed peers)",
    )
    add(
        "--repeat",
        type=positive(int),
        default=1,
        metavar="N",
        help="take the products in turn N times, and show medians",
    )
    add_rig_options(parser)
    commands = parser.add_subparsers(title="other commands", metavar="[COMMAND]", prog=parser.prog)

    def command(name: str, action: Callable, text: str, epilog: str | None = None):
        sub = commands.add_parser(
            name, help=text, description=text, epilog=epilog, formatter_class=raw
        )
        sub.set_defaults(command=action)
        return sub

    command("kernel", kernel_command, "measure the actor kernel alone")
    sub = command(
        "faults",
        faults_command,
        "see how a product copes with faults",
        f"scenarios:\n{listing(SCENARIOS)}",
    )
    sub.add_argument("product", choices=PRODUCTS)
    sub.add_argument(
        "--only",
        nargs="+",
        choices=SCENARIOS,
        metavar="SCENARIO",
        help="these scenarios, in this order",
    )
    add_rig_options(sub)
    sub = command(
        "install",
        install_command,
        "install peers at their pinned versions",
        "\n".join(f"  {name:10}{pin}" for name, pin in PINS.items()),
    )
    sub.add_argument("names", nargs="+", choices=PINS, metavar="NAME")
    sub = command("report", report_command, "print the tables again from raw results")
    sub.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a folder or JSON file")
    return parser


def main() -> int:
    args = build_parser().parse_args()
    try:
        return 0 if args.command(args) else 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
