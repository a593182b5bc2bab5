import jax
import pytest

from scae_jax import InputError
from scae_jax.tasks import Step
from tests.helpers import task_of, tiny_config

RISING = "steps=100 loss.posterior_within=50 curriculum.within_from=0.2 curriculum.within_until=0.6"


@pytest.mark.slow
def test_the_weight_of_posterior_within_rises_evenly_between_its_shares_of_the_steps():
    task = task_of(tiny_config("scae", RISING))
    key, batch = jax.random.key(0), {"image": task.examples["image"][:4]}
    params, loss = jax.jit(task.init)(key), jax.jit(task.loss)

    def at(number):
        return loss(params, batch, Step(jax.random.split(key, 4), number))

    first, terms = at(0)
    weights = [(at(n)[0] - first) / terms["posterior_within"] for n in (20, 30, 50, 60, 99)]
    assert weights == pytest.approx([0, 12.5, 37.5, 50, 50], abs=0.01)


def test_scores_at_chance_are_no_fault_until_it_has_risen():
    task = task_of(tiny_config("scae", f"{RISING} evaluation.max_examples=0"))
    score = {f"eval/lin_match_{task.config.evaluation.presence}": 0.1}
    assert ["chance" in task.diagnose(score | {"step": n}) for n in (59, 60)] == [False, True]


def test_it_cannot_end_before_it_starts():
    with pytest.raises(InputError, match=r"curriculum\.within_until is 0\.0\. Raise it"):
        task_of(tiny_config("scae", "curriculum.within_from=0.2"))
