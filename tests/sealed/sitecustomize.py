"""On PYTHONPATH, this has every Python process log and refuse what a run must never do."""

import os
import sys

LOOPBACK = (None, "", "localhost", "127.0.0.1", "::1")


def guard(event, args):
    if event in ("socket.connect", "socket.sendto"):
        allowed = not isinstance(args[1], tuple) or args[1][0] in LOOPBACK
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        allowed = args[0] in LOOPBACK
    else:
        allowed = event != "pickle.find_class"
    if not allowed:
        # Logged as well, because telemetry swallows its errors.
        with open(os.environ["SEALED_LOG"], "a", encoding="utf-8") as log:
            print(event, args, file=log)
        raise PermissionError(event)


sys.addaudithook(guard)
