# SPDX-License-Identifier: BSD-2-Clause
"""Settings, names and users, in the forms that the library takes."""

import grp
import pwd

from memtug._types import Settings


def setting_texts(settings: Settings | None) -> list[bytes]:
    texts = [f"{setting}={value}".encode() for setting, value in (settings or {}).items()]
    if any(b"\0" in text for text in texts):
        raise ValueError("a setting holds a null byte")
    return texts


def name_bytes(name: str) -> bytes:
    if not isinstance(name, str):
        raise TypeError(f"a name is a str, not a {type(name).__name__}")
    if "\0" in name:
        raise ValueError("the name has a control character")
    return name.encode()


def user_id(user: int | str | None) -> int | None:
    try:
        return pwd.getpwnam(user).pw_uid if isinstance(user, str) else user
    except KeyError:
        raise ValueError(f"there is no user {user!r}") from None


def group_id(group: int | str | None) -> int | None:
    try:
        return grp.getgrnam(group).gr_gid if isinstance(group, str) else group
    except KeyError:
        raise ValueError(f"there is no group {group!r}") from None
