# From the checkout's top folder: conda env create -f environment.yml
name: privlab
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  # Installed here so that pip does not fetch the CUDA build. With a GPU, use pytorch-gpu.
  - pytorch-cpu=2.13
  - pip:
      - -e .[dev]
