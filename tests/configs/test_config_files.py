import dataclasses
import operator
from pathlib import Path

import pytest

from experiments import train
from scae_jax import InputError, cli, configs, models
from scae_jax.runs._tasks import parse_config
from tests.helpers import ROOT, finish, flags, read_config, start

VARIANTS = [
    "mnist.py:paper",
    "custom.py:plain",
    "constellation.py:baseline",
    "em_smallnorb.py:small",
    "em_mnist.py:small",
    "em_smallnorb.py:authors",
    "em_smallnorb_fast.py:one_iteration",
    "em_mnist_fast.py:cnn",
    "em_mnist_fast.py:plain",
    "constellation.py:small_baseline",
    "svhn.py:control",
    "svhn.py:authors",
    "mnist.py:ours_poses",
    "em_cifar10.py:small_cnn",
    "em_two_digits.py:plain",
]


@pytest.mark.parametrize("name", [f"{name}.py" for name in configs.names()] + VARIANTS)
def test_shipped_configs_load_from_anywhere_and_survive_storage(name):
    config = read_config(f"configs/{name}")
    stored = dataclasses.asdict(config)
    assert {"steps", "batch_size", "seed", "log_every", "eval_every", "checkpoint_every"} <= set(
        stored
    )
    assert parse_config(stored) == config


def test_controls_differ_from_their_recipes_only_in_the_capsules():
    recipe, unrouted, cnn = (
        read_config(f"configs/em_smallnorb_fast.py{x}") for x in ("", ":one_iteration", ":cnn")
    )
    assert unrouted == recipe.with_fields({"model.routing.iterations": 1})
    assert (cnn.task, cnn.steps, cnn.batch_size) == ("cnn", recipe.steps, recipe.batch_size)
    assert (cnn.data, cnn.evaluation) == (recipe.data, recipe.evaluation)


def test_overrides_in_every_spelling():
    arguments = [
        "--config.seed",
        "3",
        "--config.model.parts.similarity",
        "--noconfig.model.objects.deformations",
    ]
    config = read_config(
        "configs/mnist.py", arguments + flags("steps=1e3 model.parts.strides=(2,1)")
    )
    assert (config.seed, config.steps, config.model.parts.strides) == (3, 1000, (2, 1))
    assert config.model.parts.similarity
    assert not config.model.objects.deformations


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("stpes=5", "Did you mean 'steps'"),
        ("learning_rate=1", "Did you mean 'optimizer.learning_rate'"),
        ("model.part.count=3", "Did you mean 'model.parts.count'"),
        ("model.parts.strides[4]=1", "has 4 values"),
        ("steps[0]=1", "takes no index"),
        ("eval_every=off", "eval_every needs a value like 5000"),
        ("model.parts.strides=x", "must be a tuple"),
        ("steps=0", "steps must be a whole number of at least 1"),
        ("steps=many", "steps needs a value like 300000"),
        ("optimizer.name=sgd", "optimizer.name must be one of 'rmsprop', 'adam'"),
        ("model.parts.similarity=maybe", "needs a value like False"),
    ],
)
def test_a_bad_override_is_explained(setting, message):
    with pytest.raises(InputError, match=message):
        read_config("configs/mnist.py", flags(setting))


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("configs/mnst.py", "shipped ones are .*configs/mnist.py"),
        ("configs/mnist.py:papr", "only 'ours', 'paper'"),
        ("configs/mnist.py:ours_paper", "both name its method"),
        ("configs/mnist.py:poses", "goes with our objects"),
        ("configs/mnist.yaml", "There is no config file"),
        ("configs/cifar10.py:paper", "no variants"),
    ],
)
def test_a_bad_config_name_is_explained(reference, message):
    with pytest.raises(InputError, match=message):
        read_config(reference)


def test_a_users_file_comes_before_a_shipped_one():
    source = "from scae_jax.configs import svhn\n"
    source += "def get_config():\n c = svhn.get_config()\n c.{} = 7\n return c"
    Path("mnist.py").write_text(source.format("steps"))
    assert read_config("mnist.py").steps == 7
    Path("mnist.py").write_text(source.format("step"))
    with pytest.raises(InputError, match=r'(?s)mnist\.py.*Did you mean "steps"'):
        read_config("mnist.py")


@pytest.mark.parametrize(
    ("settings", "name", "value"),
    [
        ("model.parts.strides[0]=1", "model.parts.strides", (1, 2, 1, 1)),
        ("model.parts.strides=3,3 model.parts.strides[1]=1", "model.parts.strides", (3, 1)),
        ("model.parts.strides=3,3 model.parts.strides=2", "model.parts.strides", (2,)),
        ("model.parts.standardize=true", "task", "extended_scae"),
        ("optimizer.learning_rate=1", "optimizer.learning_rate", 1),
        ("data.label_column=none", "data.label_column", "none"),
        ("data.label_column=3", "data.label_column", "3"),
        ("freeze=part_encoder,part_decoder", "freeze", ("part_encoder", "part_decoder")),
        ("freeze=part_encoder freeze=", "freeze", ()),
        (
            "model.part_encoder=scae_jax.models:PartEncoder",
            "model.part_encoder.target",
            models.PartEncoder,
        ),
    ],
)
def test_an_override_gives_its_value(settings, name, value):
    assert operator.attrgetter(name)(read_config("mnist", flags(settings))) == value


def test_a_papers_config_runs_the_papers_task():
    tasks = {"mnist": "scae", "svhn:paper": "scae", "cifar10": "scae", "custom:plain": "scae"}
    tasks |= {"em_smallnorb:paper": "em_capsules", "em_custom:plain": "em_capsules"}
    tasks |= {"constellation": "constellation", "cnn_smallnorb": "cnn"}
    assert {name: configs.get(name).task for name in tasks} == tasks
    assert not configs.get("em_custom:plain").model.routing.normalize_poses


def test_variants_combine_in_any_order():
    both = read_config("configs/em_smallnorb.py:small_one_iteration")
    assert both == read_config("configs/em_smallnorb.py:one_iteration,small")
    assert both == read_config("configs/em_smallnorb.py:small", flags("model.routing.iterations=1"))


def test_a_checkout_shows_the_folder_that_commands_name():
    assert (ROOT / "configs/svhn.py").samefile(ROOT / "scae_jax/configs/svhn.py")


def test_a_derived_field_follows_an_override_in_a_config_that_is_not_whole():
    Path("mine.py").write_text(
        "from ml_collections import ConfigDict\ndef get_config():\n"
        " c = ConfigDict({'task': 'cnn', 'steps': 1000, 'optimizer': {'learning_rate': 1}})\n"
        " c.optimizer.warmup_steps = c.get_ref('steps') // 10\n return c"
    )
    config = cli.load_config("mine.py", flags("steps=50 seed=2 optimizer.learning_rate=0.5"))
    assert (config.optimizer.warmup_steps, config.optimizer.learning_rate) == (5, 0.5)
    assert config.seed == 2
    config = cli.load_config("mine.py", flags("optimizer.warmup_steps=1 steps=50"))
    assert config.optimizer.warmup_steps == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_flagfile(encoding):
    lines = ["--config=configs/mnist.py", "# A comment", "", "--config.stpes=5 "]
    Path("run.flags").write_bytes("\r\n".join(lines).encode(encoding))
    message = "Did you mean 'steps'" if encoding == "utf-8" else "as plain UTF-8"
    with pytest.raises(InputError, match=message):
        train.main(["--flagfile=run.flags"])
    with pytest.raises(InputError, match=r"flagfile.*absent"):
        train.main(["--flagfile=absent"])


def test_absls_help_and_logging_flags():
    assert "--[no]alsologtostderr" in finish(start("-m", "experiments.train", "--helpfull"))
    program = (
        "import logging; from scae_jax import cli\n"
        "def main(x):\n cli.make_parser('x', '').parse_args(x)\n"
        " logging.getLogger('scae_jax').info('Hi')\n"
        "cli.run_command(main)"
    )
    assert "Hi" not in finish(start("-c", program, "--log_dir=logs"))
    assert all("Hi" in path.read_text() for path in Path("logs").iterdir())
    assert finish(start("-c", program, "--log_dir=logs", "--alsologtostderr")).count("Hi") == 1
