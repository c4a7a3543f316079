project(
  'kvmprof',
  'c',
  version: '0.1.0',
  license: 'GPL-2.0-or-later',
  meson_version: '>= 0.56',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')

# RHEL 9 sets the floors: GLib 2.68, to which these hold the code, and glibc 2.34, which the lint checks.
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DGLIB_VERSION_MIN_REQUIRED=GLIB_VERSION_2_68',
  '-DGLIB_VERSION_MAX_ALLOWED=GLIB_VERSION_2_68',
  '-DKP_VERSION="@0@"'.format(meson.project_version()),
  '-DKP_SANITIZED=@0@'.format(get_option('b_sanitize') == 'none' ? 0 : 1),
  cc.get_supported_arguments(
    '-Wformat=2',
    '-Wmissing-prototypes',
    '-Wshadow',
    '-Wvla',
    # Callbacks rarely need every argument, and tables leave their tails zero on purpose.
    '-Wno-unused-parameter',
    '-Wno-missing-field-initializers',
  ),
  language: 'c',
)

# Every include names its folder from the top, so that its direction can be seen and checked.
top_inc = include_directories('.')

math_dep = cc.find_library('m')
glib_dep = dependency('glib-2.0', version: '>= 2.68')
is_tarball = get_option('tarball')
json_glib_dep = is_tarball ? subproject('json-glib').get_variable('json_glib_dep') : dependency('json-glib-1.0')
# The two share a few names, such as json_object_get_type(), which this order gives to json-glib.
json_deps = [json_glib_dep, dependency('json-c')]
file_type_deps = [cc.find_library('magic', has_headers: 'magic.h'), dependency('icu-uc')]
zstd_dep = dependency('libzstd')
zlib_dep = dependency('zlib')
compression_deps = [zstd_dep, zlib_dep, dependency('libarchive'), dependency('gio-2.0')]
elfutils_deps = [dependency('libelf'), dependency('libdw')]
# The library itself is loaded at run time, if the host has it.
elfutils_deps += dependency('libdebuginfod', static: false).partial_dependency(compile_args: true)
capstone_dep = dependency('capstone', include_type: 'system')
if not is_tarball and cc.has_header_symbol('Zydis/Zydis.h', 'ZydisDecoderDecodeFull')
  zydis_dep = cc.find_library('Zydis')
else
  zydis_dep = subproject('zydis').get_variable('zydis_dep')
endif
demangler_dep = cc.find_library('iberty')
unwind_dep = dependency('libunwind-generic')

tarball_dep = []
if is_tarball
  subdir('packaging')
endif

subdir('src')
subdir('kvm')
subdir('host')
subdir('guest-agent')
if get_option('tests') and host_machine.cpu_family() == 'x86_64'
  subdir('tests')
endif

install_man('docs/man/kvmprof.1', 'docs/man/kvmprof-agent.8')
