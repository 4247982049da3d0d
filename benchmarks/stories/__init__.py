"""A company that logs in its vendors' own formats, with attacks and their innocent twins."""
