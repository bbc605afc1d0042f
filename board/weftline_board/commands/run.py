from pathlib import Path

import click

from weftline import options


@click.command()
@click.argument("config", type=options.PATH, metavar="CONFIG.toml")
@click.option("--console", metavar="PORT", help="Serve the console on this serial port, even if the config is broken.")
def command(config: Path, console: str | None) -> None:
    """Run a station, until it is stopped or its capture ends."""
    import logging
    import os
    import signal
    import threading

    # Blocked before any thread exists, and taken by one thread: a handler could interrupt a holder of a lock.
    endings = {signal.SIGINT, signal.SIGTERM}
    signal.pthread_sigmask(signal.SIG_BLOCK, endings)

    from weftline_board.host import Host

    def stop_on_signal() -> None:
        signal.sigwait(endings)
        host.stop()
        os._exit(128 + signal.sigwait(endings))  # asked twice

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    host = Host(config, console)
    threading.Thread(target=stop_on_signal, name="signals", daemon=True).start()
    host.run()
