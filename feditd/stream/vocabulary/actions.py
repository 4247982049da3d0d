"""The actions: what an event can say that someone did.

Stored fingerprints hold an action's number, so the list only grows: a new action goes last, with the next number and a
`since` above that of the last release.
"""

from typing import NamedTuple


class ActionType(NamedTuple):
    number: int
    name: str
    since: int  # the version of the vocabulary that added it


ACTION_TYPES = (
    ActionType(0, "logon", since=1),
    ActionType(1, "logoff", since=1),
    ActionType(2, "mfa", since=1),
    ActionType(3, "privilege_use", since=1),
    ActionType(4, "account_change", since=1),
    ActionType(5, "permission_change", since=1),
    ActionType(6, "tamper", since=1),
    ActionType(7, "process_start", since=1),
    ActionType(8, "drive_connect", since=1),
    ActionType(9, "drive_disconnect", since=1),
    ActionType(10, "file_read", since=1),
    ActionType(11, "file_write", since=1),
    ActionType(12, "file_delete", since=1),
    ActionType(13, "file_copy", since=1),
    ActionType(14, "download", since=1),
    ActionType(15, "upload", since=1),
    ActionType(16, "share", since=1),
    ActionType(17, "mail_send", since=1),
    ActionType(18, "mail_read", since=1),
    ActionType(19, "mailbox_rule", since=1),
    ActionType(20, "web_visit", since=1),
    ActionType(21, "config_change", since=2),
    ActionType(22, "label_change", since=2),
    ActionType(23, "print", since=2),
    ActionType(24, "paste", since=2),
    ActionType(25, "sync", since=2),
    ActionType(26, "search", since=2),
)
_NAMES = {action.number: action.name for action in ACTION_TYPES}
# Indexed by number. A number that is skipped or used twice fails here, on import.
ACTIONS = tuple(_NAMES[number] for number in range(len(ACTION_TYPES)))
