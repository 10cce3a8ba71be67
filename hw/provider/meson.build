provider_sources = files(
  'library.c',
  'lookups.c',
  'opened.c',
  'providers.c',
  'sa.c',
  'services.c',
  'threads.c',
)

# ibacm's plug-ins are the distribution's, so they are under /usr whatever our own prefix is.
hw_provider = declare_dependency(
  compile_args: '-DPROVIDER_FOLDER="@0@"'.format('/usr' / get_option('libdir') / 'ibacm'),
  link_args: '-Wl,--dynamic-list=' + meson.current_source_dir() / 'exports.list',
  dependencies: [ibverbs, cc.find_library('dl', required: false)])
