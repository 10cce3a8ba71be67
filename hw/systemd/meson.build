# Under the prefix, not where systemd's pkg-config file points: it reads /usr and /usr/local alike.
unit_dir = 'lib/systemd/system'

configure_file(input: 'ibwayd.service.in', output: 'ibwayd.service',
  configuration: {
    'bindir': get_option('prefix') / get_option('bindir'),
    'sbindir': get_option('prefix') / get_option('sbindir'),
  },
  install_dir: unit_dir)

install_data('ibwayd.socket', install_dir: unit_dir)
