project('ibway', 'c',
  version: '0.1.0',
  license: 'BSD-2-Clause',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu11', 'cpp_std=c++17', 'warning_level=2',
                    'buildtype=debugoptimized', 'b_lundef=false'])

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', language: 'c')
add_project_arguments(
  cc.get_supported_arguments('-Wshadow', '-Wformat=2', '-Wstrict-prototypes',
                             '-Wmissing-prototypes', '-Wvla', '-Wundef', '-Wwrite-strings',
                             '-Wimplicit-fallthrough', '-Wno-missing-field-initializers'),
  language: 'c')

glib = dependency('glib-2.0', version: '>= 2.68', include_type: 'system')
jansson = dependency('jansson', include_type: 'system')
ibverbs = dependency('libibverbs', include_type: 'system')
ibumad = dependency('libibumad', include_type: 'system')

public_headers = include_directories('include')
# Private headers are included by their path from the top, as in "sim/fabric/fabric.h".
private_headers = include_directories('.')

install_subdir('include/ibway', install_dir: get_option('includedir'))

subdir('engine')
subdir('hw')
subdir('sim')
subdir('docs')
if get_option('tests')
  subdir('tests')
endif
