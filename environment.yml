# conda env create -f environment.yml, from this folder. It includes a C compiler, and PoCL for OpenCL on the processor.
name: netkiln
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - anywidget>=0.9.21,<0.12
  - bokeh>=3.8.2,<3.10
  - c-compiler
  - cloudpickle>=3
  - h5py>=3.12.1
  - ipywidgets>=7.7.1,<8.2
  - jupyterlab>=4.4,<5
  - loky>=3.5
  - numpy>=2.0.2
  - pandas>=2.2.2
  - pillow>=11
  - pip
  - pocl
  - psutil>=5.9.5
  - pyarrow>=17
  - pygments>=2.15
  - pyopencl>=2024.2.7
  - pip:
      - --editable .
