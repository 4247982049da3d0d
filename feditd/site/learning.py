"""The site file's keys for learning from labels."""

from feditd.site.section import Section


class LearningKeys(Section):
    pass
