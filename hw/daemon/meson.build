# What ibwayctl shares with the daemon.
daemon_shared_sources = files('failure.c', 'sockets.c')

daemon_sources = files(
  'cache_file.c',
  'check.c',
  'clients.c',
  'commands.c',
  'control.c',
  'describe.c',
  'ledger.c',
  'listener.c',
  'main.c',
  'names.c',
  'preload.c',
  'recorder.c',
  'reload.c',
  'requests.c',
  'rounds.c',
  'run_dir.c',
  'service.c',
  'settings.c',
  'systemd.c',
  'users.c',
)
