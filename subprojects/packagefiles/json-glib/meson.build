# For the tarball: Debian has no static json-glib, and its own build needs a newer Meson than Debian 12's.
project('json-glib', 'c', default_options: ['warning_level=0', 'werror=false'])

top_inc = include_directories('.', is_system: true)
subdir('json-glib')
