"""The sources that a site file names."""

from feditd.config import Site
from feditd.service.roles.pull.microsoft_365 import Microsoft365
from feditd.service.roles.pull.okta import Okta
from feditd.service.roles.pull.progress import Source
from feditd.service.roles.pull.s3 import FollowedBucket


def api_sources(site: Site) -> list[Source]:
    sources: list[Source] = []
    for name, settings in site.pull.items():
        if settings.kind == "okta":
            sources.append(Okta(name, settings))
        else:
            sources += [Microsoft365(name, settings, content) for content in dict.fromkeys(settings.content)]
    return sources


def bucket_sources(site: Site) -> list[Source]:
    return [FollowedBucket(url, site.s3) for url in dict.fromkeys(site.follow) if isinstance(url, str)]
