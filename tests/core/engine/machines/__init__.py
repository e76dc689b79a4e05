import pytest

pytest.register_assert_rewrite(
    *(f"{__name__}.{each}" for each in ("attempts", "base", "questions", "reviews", "stages"))
)
