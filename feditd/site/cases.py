"""The site file's keys for incidents, rules, responses, privacy and access."""

from feditd.site.section import Section


class CaseKeys(Section):
    pass
