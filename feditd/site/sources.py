"""The site file's keys for log sources and the directory."""

from feditd.site.section import Section


class SourceKeys(Section):
    pass
