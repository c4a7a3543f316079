configure_file(output: 'config.h', configuration: {'GETTEXT_PACKAGE': '"json-glib"', 'JSON_LOCALEDIR': '""'})
configure_file(
  input: 'json-version.h.in',
  output: '@BASENAME@',
  configuration: {'JSON_MAJOR_VERSION': 1, 'JSON_MINOR_VERSION': 10, 'JSON_MICRO_VERSION': 6, 'JSON_VERSION': '1.10.6'},
)
enums = import('gnome').mkenums_simple('json-enum-types', sources: ['json-parser.h', 'json-types.h'])

sources = []
foreach name : ['array', 'builder', 'debug', 'generator', 'node', 'object', 'parser', 'scanner', 'utils', 'value']
  sources += 'json-@0@.c'.format(name)
endforeach

# json-c has functions of these names too. kvmprof calls none of them.
renames = []
foreach name : ['equal', 'get_type', 'iter_next']
  renames += '-Djson_object_@0@=json_glib_object_@0@'.format(name)
endforeach

gio_dep = dependency('gio-2.0')
json_glib_dep = declare_dependency(
  link_with: static_library(
    'json-glib',
    [sources, enums],
    c_args: ['-DJSON_COMPILATION', renames],
    include_directories: top_inc,
    dependencies: gio_dep,
  ),
  sources: enums[1],
  include_directories: top_inc,
  dependencies: gio_dep,
)
