"""What several test modules share. A test module imports from here, and never from another."""

import pytest

pytest.register_assert_rewrite("support.billing_checks", "support.billing_site")
