"""PNG requests to an imported ResNet-50, at full and at checked lower precision."""

from contextlib import ExitStack
from dataclasses import replace

from benchmarks import floor, microtome
from benchmarks.endpoint import CLOSE, EXACT
from benchmarks.paths import CHECKPOINT, KATHER, RESNET
from benchmarks.peers import launch
from benchmarks.peers.catalog import png_body
from benchmarks.race import race, typical
from benchmarks.report import Findings, Target, standings
from benchmarks.workloads import image_workload


def run() -> Findings:
    workload = image_workload()
    with ExitStack() as stack:
        peers = launch.start_tuned(workload, stack)
        service = stack.enter_context(microtome.start())
        variants = {
            "full": ({}, EXACT, 1.5),
            "checked": ({"dataset": service.upload(KATHER.name, KATHER.read_bytes())}, CLOSE, 2.7),
        }
        entries, reasons = [], []
        for variant, (fields, tolerance, goal) in variants.items():
            model = f"kather-{variant}"
            service.server.resume()
            arithmetic = service.import_weights(model, RESNET, workload.classes, **fields)
            checkpoint = service.call("GET", f"/v1/models/{model}/checkpoint").content
            precision = f"{variant} precision ({arithmetic['precision']})"
            served = service.contender(model, precision, workload, png_body, tolerance)
            served.measure(workload.warm_up_seconds)
            entries.append((served, floor.start_tuned(checkpoint, precision, workload, stack), goal))
            reasons.append(f"- Microtome on its {precision}: {arithmetic['reason']}")
        CHECKPOINT.parent.mkdir(exist_ok=True)
        CHECKPOINT.write_bytes(checkpoint)
        equals = launch.start_tuned(replace(workload, name="engine", model="engine"), stack)
        rounds = race([*(each for served, bare, _ in entries for each in (served, bare)), *peers, *equals], workload)

    rates = {contender: typical(results).rate for contender, results in rounds.items()}
    best_peer = max(rates[peer] for peer in peers)
    targets = []
    for served, bare, goal in entries:
        work = f"Images per second, {served.settings}, against"
        targets += [
            Target(f"{work} the best peer", rates[served] / best_peer, "at least", goal, "{:.2f}x"),
            Target(f"{work} no HTTP", rates[served] / rates[bare], "at least", 0.9, "{:.0%}"),
        ]
    lead = rates[served] / max(rates[peer] for peer in equals)
    targets.append(Target(f"{work} the best peer with our engine", lead, "at least", 1, "{:.2f}x"))
    return Findings([standings(workload, rounds), "\n".join(reasons)], targets)
