subdir('loop')
subdir('rdma')
subdir('host')
subdir('driver')
subdir('provider')
subdir('daemon')
subdir('ctl')
subdir('check')
subdir('systemd')
subdir('monitoring')

# A cache hit crosses many small functions, which cost less once they are optimized as a whole.
# That compiles the engine again, so builds with tests, which are linted too, go without.
whole_program = []
whole_program_args = []
if (not get_option('tests') and cc.get_id() == 'gcc'
    and get_option('optimization') in ['2', '3', 'plain'])
  whole_program = [engine_sources, files('loop/log.c', 'loop/loop.c', 'loop/workers.c')]
  whole_program_args = ['-flto=auto', '-DIBWAY_VERSION="@0@"'.format(meson.project_version())]
endif

ibwayd = executable('ibwayd', daemon_sources, daemon_shared_sources, driver_sources,
  provider_sources, whole_program,
  c_args: whole_program_args,
  link_args: whole_program_args,
  dependencies: [engine, hw_loop, hw_rdma, hw_host, hw_provider, jansson,
                 dependency('libsystemd', include_type: 'system')],
  install: true,
  install_dir: get_option('sbindir'))

ibwayctl = executable('ibwayctl', ctl_sources, daemon_shared_sources,
  dependencies: [engine, hw_loop, jansson],
  install: true)
subdir('connect')
