from types import SimpleNamespace


def enable_statistics():
    pass


def push_statistics():
    pass


def pop_statistics():
    return SimpleNamespace(peak_bytes=7 * 2**20)
