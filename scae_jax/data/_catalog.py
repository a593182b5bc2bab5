"""Where the official files are served, and their checksums."""

from scae_jax.data._files import OfficialFile

_MNIST = ("https://storage.googleapis.com/cvdf-datasets/mnist/",)
_FASHION = ("http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",)
_SVHN = ("http://ufldl.stanford.edu/housenumbers/",)
_CIFAR = ("https://www.cs.toronto.edu/~kriz/",)
_NORB = tuple(f"https://cs.nyu.edu/~{user}/data/norb-v1.0-small/" for user in ("ylclab", "yann"))

OFFICIAL_FILES: dict[str, tuple[OfficialFile, ...]] = {
    "mnist": (
        OfficialFile(
            "train-images-idx3-ubyte.gz",
            _MNIST,
            "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
            "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
        ),
        OfficialFile(
            "train-labels-idx1-ubyte.gz",
            _MNIST,
            "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
            "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
        ),
        OfficialFile(
            "t10k-images-idx3-ubyte.gz",
            _MNIST,
            "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
            "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
        ),
        OfficialFile(
            "t10k-labels-idx1-ubyte.gz",
            _MNIST,
            "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
            "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
        ),
    ),
    "fashion_mnist": (
        OfficialFile(
            "train-images-idx3-ubyte.gz",
            _FASHION,
            "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
            "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
        ),
        OfficialFile(
            "train-labels-idx1-ubyte.gz",
            _FASHION,
            "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
            "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
        ),
        OfficialFile(
            "t10k-images-idx3-ubyte.gz",
            _FASHION,
            "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
            "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
        ),
        OfficialFile(
            "t10k-labels-idx1-ubyte.gz",
            _FASHION,
            "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
            "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
        ),
    ),
    "svhn": (
        OfficialFile(
            "train_32x32.mat",
            _SVHN,
            "435e94d69a87fde4fd4d7f3dd208dfc32cb6ae8af2240d066de1df7508d083b8",
        ),
        OfficialFile(
            "test_32x32.mat",
            _SVHN,
            "cdce80dfb2a2c4c6160906d0bd7c68ec5a99d7ca4831afa54f09182025b6a75b",
        ),
    ),
    "cifar10": (
        OfficialFile(
            "cifar-10-binary.tar.gz",
            _CIFAR,
            "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
        ),
    ),
    "smallnorb": (
        OfficialFile(
            "smallnorb-5x46789x9x18x6x2x96x96-training-dat.mat.gz",
            _NORB,
            "5ffd6272a07d32695ee1082a26a41a93a37aab8c28da047f8c34ed348d214873",
        ),
        OfficialFile(
            "smallnorb-5x46789x9x18x6x2x96x96-training-cat.mat.gz",
            _NORB,
            "2784e542c1922060691090952b6cd6278879a216c90f81476f0f00256d42cdaa",
            "591ed90c090cb6724593e8de28180bd602095ee8ec82bd1a5ca30b488cd1d06e",
        ),
        OfficialFile(
            "smallnorb-5x46789x9x18x6x2x96x96-training-info.mat.gz",
            _NORB,
            "de7eb932ebe7a4ee16217fead60660d0eb3d23632c2f4d1c51f88c501c17bf32",
            "6b4075d3800ba0c6fa8c46a02f672572abe7b93f7ed82fb7668354a99ef03306",
        ),
        OfficialFile(
            "smallnorb-5x01235x9x18x6x2x96x96-testing-dat.mat.gz",
            _NORB,
            "cf7104eed3e51174d2f65b66d1e5878b9da233b886f161b0d88f4510ba2c7474",
        ),
        OfficialFile(
            "smallnorb-5x01235x9x18x6x2x96x96-testing-cat.mat.gz",
            _NORB,
            "ecaf6d5bb8c3bc5eab9cf0258f6d2198dd474e016e374836fc097f2e5ff509ff",
            "591ed90c090cb6724593e8de28180bd602095ee8ec82bd1a5ca30b488cd1d06e",
        ),
        OfficialFile(
            "smallnorb-5x01235x9x18x6x2x96x96-testing-info.mat.gz",
            _NORB,
            "16adf314226327ee006d1a44db8cfef52773c06c829951d5653a9f6f310248a2",
            "318f817236b7c97af03cd90e07a9cbb4346e20ef83a1118a61eeb50e3b96db7e",
        ),
    ),
}
