connect_library = shared_library('ibway-connect',
  'addresses.c', 'agent.c', 'lookups.c', 'port.c', 'queue_pair.c', 'transport.c',
  dependencies: hw_rdma,
  link_args: ['-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
              '-Wl,--undefined=ibway_version'],
  link_depends: 'exports.map',
  version: meson.project_version(),
  install: true)

import('pkgconfig').generate(
  name: 'ibway-connect',
  description: 'Connects RDMA queue pairs, with a connection manager in user space',
  libraries: ['-L${libdir}', '-l' + connect_library.name()],
  requires: 'libibverbs')

hw_connect = declare_dependency(link_with: connect_library,
  include_directories: [public_headers, private_headers],
  dependencies: ibverbs)

executable('ibway-ping', 'ping.c',
  dependencies: [hw_connect, glib],
  install_rpath: '$ORIGIN/..' / get_option('libdir'),
  install: true)
