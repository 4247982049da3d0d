from feditd.retry import Backoff


def test_pauses_double_up_to_the_longest_and_start_over_after_a_reset():
    backoff = Backoff(0.5, 3)

    assert [backoff.next_pause_s() for _ in range(5)] == [0.5, 1, 2, 3, 3]
    backoff.reset()
    assert backoff.next_pause_s() == 0.5


def test_no_pause_exceeds_the_longest_however_long_the_failures_last():
    backoff = Backoff(300, 60, factor=1.2)

    assert {backoff.next_pause_s() for _ in range(10_000)} == {60}
