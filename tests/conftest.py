import os

import factorflow as ff
import numpy as np
import pytest
from hypothesis import settings

os.environ["MPLBACKEND"] = "Agg"
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("FACTORFLOW_EXAMPLES", 60)),
)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture(params=[False, True], ids=["real", "complex"])
def is_complex(request):
    return request.param


@pytest.fixture
def problem(is_complex):
    return ff.synthetic.phase_retrieval(60, 480, complex=is_complex, rng=3)


@pytest.fixture
def planted():
    def make(rows, cols, rank, **options):
        U, V = ff.synthetic.low_rank(rows, cols, rank, **options)
        return U @ V.conj().T

    return make
