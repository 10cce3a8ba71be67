# It enters programs that have no sanitizer, so it never has one itself.
shared_module('ibway-live',
  'preload/completions.c',
  'preload/devices.c',
  'preload/domains.c',
  'preload/extensions.c',
  'preload/link.c',
  'preload/mailbox.c',
  'preload/pairs.c',
  'preload/refusals.c',
  'preload/umad.c',
  'preload/work.c',
  c_args: '-fno-sanitize=all',
  override_options: ['b_sanitize=none', 'b_coverage=false'],
  gnu_symbol_visibility: 'hidden',
  include_directories: [public_headers, private_headers],
  dependencies: [dependency('threads'),
                 ibverbs.partial_dependency(compile_args: true),
                 ibumad.partial_dependency(compile_args: true)],
  install: true,
  install_dir: get_option('libdir') / 'ibway')

places = []
foreach option : ['prefix', 'bindir', 'sbindir', 'libdir']
  places += '-D@0@="@1@"'.format(option.to_upper(), get_option(option))
endforeach

sim_program_sources += files(
  'adapters.c',
  'client.c',
  'connections.c',
  'daemons.c',
  'datagrams.c',
  'files.c',
  'mads.c',
  'namespaces.c',
  'network.c',
  'orders.c',
  'outside_sa.c',
  'server.c',
  'statements.c',
  'status.c',
  'system.c',
  'with.c',
)

sim_program_dependencies += declare_dependency(
  compile_args: places,
  dependencies: [dependency('libnl-route-3.0', include_type: 'system'),
                 ibverbs.partial_dependency(compile_args: true),
                 ibumad.partial_dependency(compile_args: true)])
