"""A small Django project, which the tests use in their own process and under real servers."""
