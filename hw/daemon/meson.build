# What ibwayctl shares with the daemon.
daemon_shared_sources = files('failure.c', 'sockets.c')

daemon_sources = files(
  'clients.c',
  'control.c',
  'daemon.c',
  'describe.c',
  'ledger.c',
  'listener.c',
  'main.c',
  'names.c',
  'preload.c',
  'requests.c',
  'ring.c',
  'rounds.c',
  'run_dir.c',
  'settings.c',
  'systemd.c',
  'users.c',
)
