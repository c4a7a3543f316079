project('zycore', 'c')

# Zydis's decoder calls none of its functions.
zycore_dep = declare_dependency(
  compile_args: '-DZYCORE_STATIC_BUILD',
  include_directories: include_directories('include', is_system: true),
)
