# Programs to profile on the host, built as distributions build QEMU: dynamic, with no frame pointers.
known_chain_options = ['b_sanitize=none', 'optimization=2']
known_chain_args = ['-fomit-frame-pointer', '-fno-optimize-sibling-calls', '-fno-builtin']

executable(
  'known-chain',
  'known-chain.c',
  c_args: known_chain_args,
  dependencies: dependency('threads'),
  override_options: known_chain_options,
)
