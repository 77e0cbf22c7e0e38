"""Lists the targets that programs can run on here."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from lamina.extensions import added, present
from lamina.runtime.arguments import count
from lamina.runtime.processors import default_threads
from lamina.tools import options


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "Give one of them as --target. `cpu:NAME`, with an LLVM CPU name such as haswell, works too."
    options.add_plugin_option(parser)


def main(given: Namespace) -> None:
    from lamina.runtime import native

    host, threads = native.host(), count(default_threads(), "thread")
    print(f"cpu         {host.cpu} ({host.triple}), {8 * host.vector_bytes}-bit vectors, {threads}")
    print("cpu:scalar  the same, with no vectorization")
    print("reference   the slow NumPy evaluator, which defines what a program means")
    print(*_opencl_lines(), sep="\n")
    if present.packages():
        from lamina.plugin import loading

        loading.load()
    for plugin in added.loaded.values():
        for name in plugin.targets:
            print(f"{name:11} from the plugin `{plugin.name}`")


def _opencl_lines() -> Iterator[str]:
    from lamina.runtime.opencl import devices

    if not devices.listed():
        yield f"{'opencl':11} no driver with a device was found: {devices.GET_A_DRIVER}"
    for device in devices.listed():
        device.fault, limits = device.tried(), device.limits
        verdict = f"does not work: {device.fault}" if device.fault else "works"
        yield f"{device.target:11} {device.name} ({device.handle.platform.name.strip()}), {verdict}"
        kind, units = "GPU" if limits.is_gpu else "CPU", count(device.compute_units, "compute unit")
        memory = f"{device.memory_bytes / 2**30:.1f} GiB of {'shared' if device.shares_memory else 'its own'} memory"
        yield f"{'':11} a {kind} with {units} and {memory}"
        offers = [f"{limits.work_items} work-items in a group", f"{limits.local_bytes >> 10} KiB of local memory"]
        features = {"f64": limits.has_f64, "64-bit atomics": limits.has_wide_atomics}
        yield f"{'':11} {', '.join([*offers, *(name if has else f'no {name}' for name, has in features.items())])}"
    if any(not device.fault for device in devices.listed()):
        yield f"{'opencl':11} the same as {devices.chosen('opencl').target}"
