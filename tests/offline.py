"""Keeps a test process off the network."""

import os
import shutil
import socket
import subprocess
import sys

import pytest


def forbid_other_hosts():
    def refuse(event, arguments):
        if event == "socket.getaddrinfo":
            host = arguments[0]
        elif event == "socket.connect" and isinstance(arguments[1], tuple):
            host = arguments[1][0]
        else:
            return
        if host not in (None, "127.0.0.1", "::1", "localhost"):
            raise socket.gaierror(f"Tests may not contact {host}.")

    sys.addaudithook(refuse)
    os.environ["no_proxy"] = "*"


def without_network():
    """A launcher for cloud-aware libraries, whose native code an audit hook cannot see."""
    launcher = ["unshare", "--net"] + ["--map-root-user"] * (os.geteuid() != 0)
    if not shutil.which("unshare") or subprocess.run([*launcher, "true"]).returncode:
        pytest.skip("needs `unshare --net`, to keep a library off the network")
    return launcher
