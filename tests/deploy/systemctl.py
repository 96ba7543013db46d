#!/usr/bin/python3
"""Stands in for `systemctl enable --quiet --now UNIT` on the tests' hosts, which run no systemd.

It starts the unit's own command as the unit's own user, under the unit's filter of system calls.
Where the unit would only fail a call, this kills the process, so that none goes unnoticed."""

import os
import pwd
import re
import subprocess
import sys
from pathlib import Path

import seccomp

unit = Path(f"/lib/systemd/system/{sys.argv[4]}.service").read_text()
log = Path(f"/var/lib/nephele/{sys.argv[4]}.log")
listing = subprocess.check_output(["systemd-analyze", "syscall-filter"], text=True,
                                  stderr=subprocess.DEVNULL)


def settings(name):
    return re.findall(rf"^{name}=(.*)", unit, re.M)


def calls(name):
    if not name.startswith("@"):
        return {name}
    members = re.search(rf"^{name}\n((?: .*\n)+)", listing, re.M)[1]
    return set().union(*map(calls, re.findall(r"^ +([@\w-]+)$", members, re.M)))


allowed = set()
for rule in settings("SystemCallFilter"):
    allowed = allowed - calls(rule[1:]) if rule.startswith("~") else allowed | calls(rule)
sandbox = seccomp.SyscallFilter(seccomp.KILL_PROCESS)
for call in allowed:
    if (number := seccomp.resolve_syscall(seccomp.Arch.NATIVE, call)) >= 0:
        sandbox.add_rule(seccomp.ALLOW, number)

if not log.exists():
    user = pwd.getpwnam(settings("User")[0])
    subprocess.Popen(settings("ExecStart")[0].split(), user=user.pw_uid, group=user.pw_gid,
                     extra_groups=[], preexec_fn=sandbox.load, start_new_session=True,
                     stdin=subprocess.DEVNULL, stdout=os.open(log, os.O_WRONLY | os.O_CREAT, 0o644),
                     stderr=subprocess.STDOUT)
