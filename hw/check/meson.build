# For ci/check-hardware. It is not installed.
executable('ibway-check', 'main.c', 'report.c', 'run.c',
  '../ctl/targets.c', '../daemon/failure.c', '../daemon/settings.c',
  dependencies: [hw_verbs, hw_host, jansson])
