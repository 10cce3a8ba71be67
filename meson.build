project('ibway', 'c',
  version: '0.2.0',
  license: 'BSD-2-Clause',
  meson_version: '>= 0.61',
  default_options: ['c_std=gnu11', 'cpp_std=c++17', 'warning_level=2',
                    'buildtype=debugoptimized', 'b_lundef=false'])

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', language: 'c')
add_project_arguments(
  cc.get_supported_arguments('-Wshadow', '-Wformat=2', '-Wstrict-prototypes',
                             '-Wmissing-prototypes', '-Wvla', '-Wundef', '-Wwrite-strings',
                             '-Wimplicit-fallthrough', '-Wno-missing-field-initializers'),
  language: 'c')

# The oldest versions are Rocky 9's or Ubuntu 22.04's. A call that a later GLib added is a warning.
add_project_arguments('-DGLIB_VERSION_MIN_REQUIRED=GLIB_VERSION_2_68',
  '-DGLIB_VERSION_MAX_ALLOWED=GLIB_VERSION_2_68', language: ['c', 'cpp'])
glib = dependency('glib-2.0', version: '>= 2.68', include_type: 'system')
jansson = dependency('jansson', include_type: 'system')
ibverbs = dependency('libibverbs', include_type: 'system')
ibumad = dependency('libibumad', include_type: 'system')

public_headers = include_directories('include')
# Private headers are included by their path from the top, as in "sim/fabric/fabric.h".
private_headers = include_directories('.')

install_subdir('include/ibway', install_dir: get_option('includedir'))

install_subdir('scenarios/what-if', install_dir: get_option('datadir') / 'ibway/scenarios')
install_data('scenarios/first.scn', install_dir: get_option('datadir') / 'ibway/scenarios')

subdir('engine')
subdir('hw')
subdir('sim')
subdir('docs')
if get_option('tests')
  subdir('tests')
endif
