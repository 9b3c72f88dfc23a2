"""Thread pool settings of the numerical libraries."""

import os


def use_one_thread() -> None:
    """Give OpenMP and OpenCV one thread, unless the user has set their variables. Call before importing them.

    On small arrays a thread pool gives no speed-up, and its spinning threads take CPU time from the other nodes.
    """
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")


def disable_spin_waiting() -> None:
    """Make idle pool threads sleep. Call before NumPy or torch is imported; the user's own variables take precedence.

    On a busy computer, a thread that spins at a barrier uses the time slice that the thread it waits for needs.
    """
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's pool, which has no such policy


def get_thread_count() -> int:
    """Return OMP_NUM_THREADS, or else the number of processors that this process may use."""
    setting = os.environ.get("OMP_NUM_THREADS", "")
    if setting.isdecimal() and int(setting) > 0:
        return int(setting)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
