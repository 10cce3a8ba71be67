subdir('loop')
subdir('verbs')
subdir('host')
subdir('daemon')
subdir('ctl')
subdir('check')
subdir('systemd')

ibwayd = executable('ibwayd', daemon_sources, daemon_shared_sources,
  dependencies: [engine, hw_loop, hw_verbs, hw_host, jansson,
                 dependency('libsystemd', include_type: 'system')],
  install: true,
  install_dir: get_option('sbindir'))

ibwayctl = executable('ibwayctl', ctl_sources, daemon_shared_sources,
  dependencies: [engine, hw_loop, jansson],
  install: true)
subdir('connect')
