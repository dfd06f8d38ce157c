from hypothesis import settings

pytest_plugins = [
    "tests.support.timing",
    "tests.support.kubernetes",
    "tests.support.world",
    "tests.support.shop",
]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
