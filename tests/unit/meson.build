# Each name is a GLib test program, built from test-NAME.c.
core_tests = [
  'cursor',
  'kallsyms',
  'text',
]

foreach name : core_tests
  test(name, executable('test-' + name, 'test-@0@.c'.format(name), dependencies: core_dep), protocol: 'tap')
endforeach
