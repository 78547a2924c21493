from glob import glob

from setuptools import find_packages, setup

NAME = "part_completion"

setup(
    name=NAME,
    version="0.1.0",
    description="Completes objects and assemblies from RGB-D, and publishes their parts as TF frames.",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    package_data={NAME: ["py.typed", "evaluation/page.*", "ros/*.xml", "weights/*", "demo/kits/**/*.*"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"share/{NAME}/launch", glob("launch/*.launch.py")),
        (f"share/{NAME}/config", glob("config/*")),
    ],
    # With numpy 1 or 2, as the ROS beside it needs. requirements/ holds the versions that `make` installs.
    install_requires=[
        "cascadio",
        "lxml",  # trimesh reads 3MF with it
        "lz4",
        "numba>=0.60",
        "numpy>=1.26",
        "open3d-cpu>=0.19; platform_system == 'Linux' and platform_machine == 'x86_64'",
        "open3d>=0.19; platform_system != 'Linux' or platform_machine != 'x86_64'",
        "opencv-python-headless>=4.8",
        "pillow>=10.1",
        "pydantic>=2.5",
        "pyyaml",
        "rich",
        "rosbags>=0.11",
        "safetensors",
        "scipy>=1.15",  # 1.13 cannot align opposite vectors
        "torch>=2.3",
        "trimesh>=5.2.6",  # earlier ones refuse some glTF, or misread the units of 3MF
        "typer>=0.16",
    ],
    extras_require={
        # gpu_launch.py takes the compiled kernel from numba-cuda by a way that later versions may change.
        "cuda": ["cupy-cuda13x>=14", "numba-cuda[cu13]~=0.30.0"],
        "test": ["psutil", "pytest"],
        "lint": ["mypy", "ruff", "types-PyYAML"],
    },
    entry_points={"console_scripts": ["part-completion = part_completion.cli.main:main"]},
    zip_safe=False,
)
