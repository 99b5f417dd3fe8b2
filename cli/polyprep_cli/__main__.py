"""The entry point. It imports almost nothing before it is ready for Ctrl-C."""

import os
import signal
import sys
from types import FrameType

_INTERRUPTED = 130
_IMPORT_SECONDS = 4


def run() -> None:
    interrupted = False

    def interrupt(number: int, frame: FrameType | None) -> None:
        nonlocal interrupted
        interrupted = True
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, interrupt)
    try:
        _prepare_process()
        from polyprep_cli.main import app

        app(prog_name="polyprep")
    except BaseException as error:
        # A library that is being imported may turn the interrupt into an error of its own.
        if not interrupted or (isinstance(error, SystemExit) and not error.code):
            raise
        try:
            os.write(2, b"Interrupted. Run the same command to carry on.\n")
        finally:
            # Threads of a cluster that was half started would hold up an ordinary exit.
            os._exit(_INTERRUPTED)


def _prepare_process() -> None:
    import atexit
    import gc
    import logging
    import threading

    # A closed standard stream's number would go to the next file opened, which may be data.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)
    sys.stdout = sys.stdout or open(1, "w")  # noqa: SIM115
    sys.stderr = sys.stderr or open(2, "w")  # noqa: SIM115
    # Importing Dask, numba or torch makes many objects that stay, and that the collector would
    # search again and again, and once more at exit. So it rests until most of them are loaded.
    gc.set_threshold(100_000)
    gc.disable()
    resuming = threading.Timer(_IMPORT_SECONDS, gc.enable)
    resuming.daemon = True
    resuming.start()
    atexit.register(gc.freeze)
    # Dask, tornado and botocore log tracebacks for failures that the command reports itself.
    logging.disable()


if __name__ == "__main__":
    run()
