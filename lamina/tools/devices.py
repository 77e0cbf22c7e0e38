"""Lists the targets that programs can run on here."""

from argparse import ArgumentParser, Namespace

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
    if present.packages():
        from lamina.plugin import loading

        loading.load()
    for plugin in added.loaded.values():
        for name in plugin.targets:
            print(f"{name:11} from the plugin `{plugin.name}`")
