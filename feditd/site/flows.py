"""The site file's keys for network flows."""

from feditd.site.section import Section


class FlowKeys(Section):
    pass
