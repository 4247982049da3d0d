"""The site file's keys for the SOC's feeds."""

from feditd.site.section import Section


class FeedKeys(Section):
    pass
