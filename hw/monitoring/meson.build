configure_file(input: 'ibway-metrics.service.in', output: 'ibway-metrics.service',
  configuration: {'bindir': get_option('prefix') / get_option('bindir')},
  install_dir: unit_dir)

install_data('ibway-metrics.timer', install_dir: unit_dir)
install_data('ibway-alerts.yml', install_dir: get_option('datadir') / 'ibway')
