"""Runs a command, and writes every packet on loopback to a file. It needs a network namespace of its own."""

import fcntl
import socket
import struct
import subprocess
import sys

SET_FLAGS, UP_LOOPBACK_RUNNING = 0x8914, 0x49
ALL_PROTOCOLS = socket.htons(3)

output, *command = sys.argv[1:]
tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, ALL_PROTOCOLS)
fcntl.ioctl(tap, SET_FLAGS, struct.pack("16sH14x", b"lo", UP_LOOPBACK_RUNNING))
tap.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 26)
tap.settimeout(0.2)
child = subprocess.Popen(command)
with open(output, "wb") as packets:
    while True:
        try:
            packets.write(tap.recv(1 << 17))
        except TimeoutError:
            if child.poll() is not None:
                sys.exit(child.returncode)
