"""Who works at a simulated company, and which habits go with each role."""

from dataclasses import dataclass, field

from feditd.simulator import activities as do
from feditd.simulator.activities import Activity


@dataclass(frozen=True)
class Habit:
    """How many people have a habit, on what share of their days (a range), and how often on such a day."""

    people: float
    days: tuple[float, float]
    count: float


HABITS = {
    do.BROWSE: Habit(0.97, (0.8, 1), 22),
    do.MAIL: Habit(0.95, (0.6, 1), 4),
    do.MAIL_FILES: Habit(0.8, (0.2, 0.9), 1.5),
    do.MAIL_OUT: Habit(0.7, (0.2, 1), 2),
    do.MAIL_FILES_OUT: Habit(0.5, (0.05, 0.7), 1.4),
    do.MAIL_HOME: Habit(0.5, (0.05, 0.95), 1.8),
    do.MAIL_FILES_HOME: Habit(0.35, (0.02, 0.5), 1.2),
    do.MAIL_RIVAL: Habit(0.2, (0.02, 0.4), 1.2),
    do.MAIL_WITH_RIVAL: Habit(0.25, (0.02, 0.6), 1.3),
    do.MAIL_FILES_RIVAL: Habit(0.12, (0.01, 0.25), 1.1),
    do.MASS_MAIL: Habit(0.1, (0.01, 0.2), 1.1),
    do.READ_MAIL: Habit(0.95, (0.8, 1), 6),
    do.MAILBOX_RULE: Habit(0.3, (0.003, 0.02), 1),
    do.JOB_SITE: Habit(0.3, (0.03, 0.9), 2.5),
    do.RIVAL_SITE: Habit(0.2, (0.03, 0.8), 2),
    do.CLOUD_SITE: Habit(0.25, (0.03, 0.9), 2.5),
    do.WEBMAIL: Habit(0.35, (0.1, 1), 3),
    do.LEAK_SITE: Habit(0.01, (0.02, 0.3), 1.5),
    do.HACKING_SITE: Habit(0.01, (0.02, 0.3), 2),
    do.DRIVE: Habit(0.25, (0.05, 1), 2),
    do.READ: Habit(0.9, (0.6, 1), 8),
    do.WRITE: Habit(0.85, (0.4, 1), 3),
    do.DELETE: Habit(0.6, (0.05, 0.6), 2),
    do.ARCHIVE: Habit(0.35, (0.02, 0.4), 1.3),
    do.EXECUTABLE: Habit(0.1, (0.01, 0.3), 1.5),
    do.DOWNLOAD: Habit(0.7, (0.2, 0.9), 3),
    do.UPLOAD: Habit(0.3, (0.05, 0.6), 2),
    do.CLOUD_UPLOAD: Habit(0.1, (0.03, 0.5), 2),
    do.SHARE: Habit(0.5, (0.05, 0.6), 1.5),
    do.EXTERNAL_SHARE: Habit(0.2, (0.02, 0.4), 1.3),
    do.ANONYMOUS_SHARE: Habit(0.06, (0.01, 0.2), 1.1),
    do.PROGRAM: Habit(1, (0.95, 1), 8),
    do.ODD_PROGRAM: Habit(0.4, (0.01, 0.2), 1.3),
    do.FAILED_LOGON: Habit(0.8, (0.02, 0.25), 1.3),
    do.DENIED_MFA: Habit(0.4, (0.005, 0.05), 1.1),
    do.PRIVILEGE: Habit(0.05, (0.1, 1), 4),
    do.ACCOUNT_CHANGE: Habit(0.3, (0.005, 0.03), 1),
    do.PERMISSION_CHANGE: Habit(0.1, (0.01, 0.1), 1.5),
    do.TAMPER: Habit(0.002, (0.02, 0.2), 1.2),
}


@dataclass(frozen=True)
class JobRole:
    share: float
    habits: dict[Activity, Habit] = field(default_factory=dict)
    shifts: bool = False
    roaming: float = 0.08  # how many work at other machines as a habit
    nights: float = 0.12  # how many come back outside their hours as a habit


ROLES = {
    "engineer": JobRole(
        0.26,
        {
            do.EXECUTABLE: Habit(0.6, (0.05, 0.8), 2),
            do.PRIVILEGE: Habit(0.5, (0.1, 0.9), 3),
            do.LEAK_SITE: Habit(0.06, (0.02, 0.3), 1.5),
            do.HACKING_SITE: Habit(0.05, (0.02, 0.4), 2),
        },
        nights=0.25,
    ),
    "research": JobRole(0.1, {do.DRIVE: Habit(0.5, (0.2, 1), 2.5), do.DOWNLOAD: Habit(0.9, (0.5, 1), 8)}, nights=0.25),
    "sales": JobRole(
        0.16,
        {
            do.MAIL_OUT: Habit(1, (0.8, 1), 6),
            do.MAIL_FILES_OUT: Habit(0.9, (0.4, 1), 2.5),
            do.RIVAL_SITE: Habit(0.6, (0.1, 0.9), 3),
            do.EXTERNAL_SHARE: Habit(0.6, (0.1, 0.7), 2),
        },
    ),
    "finance": JobRole(0.09, {do.READ: Habit(1, (0.9, 1), 16), do.ARCHIVE: Habit(0.6, (0.05, 0.5), 1.5)}),
    "hr": JobRole(0.05, {do.JOB_SITE: Habit(0.9, (0.5, 1), 8), do.MASS_MAIL: Habit(0.7, (0.03, 0.3), 1.2)}),
    "admin": JobRole(
        0.07,
        {
            do.PRIVILEGE: Habit(1, (0.7, 1), 6),
            do.ACCOUNT_CHANGE: Habit(0.9, (0.2, 0.9), 3),
            do.PERMISSION_CHANGE: Habit(0.9, (0.2, 0.9), 3),
            do.TAMPER: Habit(0.4, (0.02, 0.2), 1.3),
            do.EXECUTABLE: Habit(0.8, (0.1, 0.8), 2),
            do.DRIVE: Habit(0.5, (0.1, 1), 2),
            do.HACKING_SITE: Habit(0.15, (0.02, 0.4), 2),
        },
        roaming=0.85,
        nights=0.7,
    ),
    "manager": JobRole(0.09, {do.MAIL: Habit(1, (0.9, 1), 9), do.MASS_MAIL: Habit(0.5, (0.03, 0.3), 1.2)}, nights=0.2),
    "support": JobRole(0.09, {do.MAIL_OUT: Habit(1, (0.9, 1), 8)}, shifts=True, roaming=0.3),
    "plant": JobRole(0.09, {do.BROWSE: Habit(0.7, (0.4, 1), 6), do.MAIL: Habit(0.8, (0.2, 0.8), 1.5)}, True, 0.5, 0.03),
}
