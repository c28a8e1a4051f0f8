- id: smemcheck
  name: smemcheck
  description: Check the shared memory of Warp, Triton and CUDA kernels, with no GPU.
  # It imports the project's code, so it runs in the project's environment.
  language: system
  entry: smemcheck check
  # An edit to one file can break a kernel in another, so every run covers the project; the cache keeps that quick.
  pass_filenames: false
  always_run: true
