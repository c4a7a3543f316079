core_sources = []
core_deps = [math_dep, glib_dep, json_deps, file_type_deps, compression_deps, elfutils_deps, capstone_dep, demangler_dep, unwind_dep]

subdir('base')

subdir('analysis')
subdir('arch')
subdir('archive')
subdir('confine')
subdir('naming')
subdir('perfdata')
subdir('profile')
subdir('record')
subdir('report')
subdir('protocol')
subdir('symbols')
subdir('unwind')

core_lib = static_library('core', core_sources, include_directories: top_inc, dependencies: core_deps)
core_dep = declare_dependency(link_with: core_lib, include_directories: top_inc, dependencies: core_deps)
