executable('ibway-check', 'main.c', 'report.c', 'run.c', driver_sources,
  '../ctl/targets.c', '../daemon/failure.c', '../daemon/settings.c',
  dependencies: [hw_rdma, hw_host, jansson],
  install: true,
  install_dir: get_option('sbindir'))
