"""The site file's keys for federation."""

from feditd.site.section import Section


class FederationKeys(Section):
    pass
