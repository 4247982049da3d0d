from pathlib import Path

import pytest

from feditd.config import load_site
from feditd.errors import InputError
from feditd.stream.vocabulary.behaviours import BEHAVIOURS, NUMBER, SINCE, WITH_LEAD_UP


def test_behaviours_are_declared_in_the_order_of_their_numbers_and_versions():
    assert list(NUMBER.values()) == list(range(len(BEHAVIOURS)))
    assert len(BEHAVIOURS) <= 256
    assert list(SINCE) == sorted(SINCE)
    assert [one.since for one in WITH_LEAD_UP] == sorted(one.since for one in BEHAVIOURS if one.lead_up)


def test_released_behaviours_keep_their_numbers():
    released = """logon logoff failed_logon remote_logon mfa denied_mfa privilege_use account_change permission_change
    tampering process_start removable_drive drive_removed file_read file_write file_delete copy_to_removable executable
    archive download upload share external_share anonymous_share mail_internal mail_outside mail_personal
    mail_competitor mail_competitor_alone mail_attachment mail_attachment_out mail_mass mail_read mailbox_rule web_visit
    web_job_search web_competitor web_leak web_cloud_storage web_webmail web_hacking"""

    assert [one.name for one in BEHAVIOURS if one.since == 1] == released.split()


def test_the_manual_names_every_behaviour():
    manual = (Path(__file__).parents[2] / "docs" / "model.md").read_text()

    assert [name for name in NUMBER if f"`{name}`" not in manual] == []


def test_the_site_file_adds_domains_only_to_a_declared_category(tmp_path):
    (tmp_path / "site.toml").write_text('domains.jobs = ["talent.example"]')

    with pytest.raises(InputError, match=r"domains\.jobs: 'jobs' is none of job_search, leak, cloud_storage"):
        load_site(tmp_path / "site.toml")
