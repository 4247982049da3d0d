"""From findings to one incident for each subject, and the queue of those."""
