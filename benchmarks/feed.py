"""Times how many examples a second the host reads and hands to the devices, without training.

Set any field as in --config.data.path=PATH. For one core, begin with taskset -c 0.
"""

from time import perf_counter

from scae_jax.cli import make_parser, run_command


def main(arguments: list[str]) -> None:
    parser = make_parser("benchmarks.feed", __doc__)
    parser.add_argument("--config", default="configs/em_imagenet.py", help="default: %(default)s")
    parser.add_argument("--batches", type=int, default=3)
    flags, overrides = parser.parse_known_args(arguments)

    # Imported late, so that --help answers at once.
    import jax

    from scae_jax.cli._overrides import read_config
    from scae_jax.runs._tasks import make_task
    from scae_jax.training import Devices
    from scae_jax.training._feed import Feed

    config, devices, start = read_config(flags.config, overrides), Devices(), perf_counter()
    examples, size = make_task(config, None, devices).examples, config.batch_size
    print(f"Listing and checking the data took {perf_counter() - start:.1f} s.")
    feed = Feed(examples, devices, config.with_fields({"resident_megabytes": 0}), capacity=1)
    start = perf_counter()
    for step in range(flags.batches):
        jax.block_until_ready(feed.inputs(step))
    print(f"Fed {flags.batches * size / (perf_counter() - start):,.0f} examples a second.")


if __name__ == "__main__":
    run_command(main)
