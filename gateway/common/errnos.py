"""The true remedy for each error of the operating system that does not depend on the task."""

import errno
import os

_CHECK_DISK = "Check the disk and the kernel's log"
_REMEDIES = {
    errno.EMFILE: "Raise the gateway's limit of open files: LimitNOFILE in its unit, or ulimit -n",
    errno.ENFILE: "This computer is out of open files. Raise fs.file-max, or stop a program",
    errno.ENOMEM: "Free some memory, or raise the service's memory limit",
    errno.ENOBUFS: (
        "This computer has no network buffers left. Free some memory, or, with many devices on "
        "one network, raise net.ipv4.neigh.default.gc_thresh3"
    ),
    errno.EAGAIN: "Raise the limit of processes and threads: TasksMax in the unit, or ulimit -u",
    errno.ENOSPC: "Free some space on that disk",
    errno.EDQUOT: "Free some space, or raise this user's disk quota",
    errno.EFBIG: "Raise the limit on a file's size: LimitFSIZE in the unit, or ulimit -f",
    errno.EROFS: "Mount the disk for writing; under systemd, add the folder to ReadWritePaths",
    errno.EIO: _CHECK_DISK,
    errno.ESTALE: _CHECK_DISK,
}


def explained(error: Exception, usual_remedy: str = "See the kernel's log") -> str:
    """The cause and the remedy. `usual_remedy` is for the errors that belong to the task."""
    if not isinstance(error, OSError):
        return f"{error}. {usual_remedy}."
    # A resolver's error has a negative number, and a text of its own.
    number = error.errno or 0
    cause = os.strerror(number) if number > 0 else error.strerror or str(error)
    return f"{cause}. {_REMEDIES.get(number, usual_remedy)}."
