"""Write what this version stores into tests/stored/VERSION, which every later version must open.

Run it once for each release: python -m scripts.write_fixtures
"""
